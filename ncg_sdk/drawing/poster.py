"""The diagram under a heading that gives the answer, so that it can stand alone in a file."""

from pathlib import PurePath
from xml.etree.ElementTree import Element

from ncg_sdk.drawing import svg
from ncg_sdk.drawing.diagram import Diagram, draw
from ncg_sdk.drawing.lettering import wrap
from ncg_sdk.drawing.wording import remarks, small_print, stated, warnings
from ncg_sdk.graph import Graph
from ncg_sdk.names import listing
from ncg_sdk.prediction import Prediction
from ncg_sdk.text import percent

WIDTH, MARGIN = 840, 28


def poster(graph: Graph, prediction: Prediction) -> Diagram:
    diagram = draw(graph, prediction, WIDTH)
    root, y = Element("g"), 0.0

    def paragraph(words: str, size: float, colour: str, bold: bool = False) -> None:
        nonlocal y
        for line in wrap(words, diagram.width, size, bold, most=3):
            svg.write(root, line, 0, y + size, size, colour, bold)
            y += 1.45 * size

    if subject := _subject(prediction):
        paragraph(subject, 13, svg.MUTED)
    best = prediction.labels[0]
    paragraph(f"{best.name}, {percent(best.probability)}", 26, svg.INK, bold=True)
    for warning in warnings(prediction):
        paragraph(warning, 14, svg.WARNING)
    for remark in remarks(prediction):
        paragraph(remark, 14, svg.INK)
    paragraph(small_print(prediction), 11.5, svg.MUTED)
    svg.group(root, 0, y + 22).append(diagram.element)
    return diagram._replace(element=root, height=y + 22 + diagram.height)


def _subject(prediction: Prediction) -> str:
    """The image's name, without its folder, which a shared picture should not give away."""
    facts = listing([f"{step.name} ({stated(step.do)})" for step in prediction.trace if step.do is not None])
    return ", ".join(filter(None, [PurePath(prediction.image or "").name, facts and f"given {facts}"]))
