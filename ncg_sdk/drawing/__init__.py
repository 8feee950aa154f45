"""Pictures of a prediction: the part of the graph that bears on the answer, as SVG, PNG or HTML.

>>> prediction = model.predict("img.jpg", {"grouse": 1}, trace="all")
>>> save(model.graph, prediction, "why.svg")
"""

from ncg_sdk.drawing.files import check_destination, default_destination, save

__all__ = ["check_destination", "default_destination", "save"]
