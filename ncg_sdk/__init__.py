"""Image classifiers that can be told things.

>>> model = ncg_sdk.load("out/")
>>> first = model.predict("img.jpg")
>>> model.intervene(first, {"grouse": 1}).labels[0].name
'black grouse'
"""

import importlib
import os
from typing import TYPE_CHECKING

# onnxruntime's official builds report usage to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from ncg_sdk.errors import (
    BundleError,
    ConceptError,
    ConflictError,
    DeviceError,
    GraphError,
    ImageError,
    InterventionError,
    NcgError,
)

if TYPE_CHECKING:
    from ncg_sdk.classifier import Classifier
    from ncg_sdk.dialogue import Dialogue
    from ncg_sdk.graph import Concept, Graph
    from ncg_sdk.model import Model, load
    from ncg_sdk.options import Options
    from ncg_sdk.prediction import BackedOff, Label, Message, Prediction, Question, State, Step

# These load on first use, so that a local prediction never imports gRPC, nor a client onnxruntime.
_LAZY = {
    "classifier": ["Classifier"],
    "dialogue": ["Dialogue"],
    "graph": ["Concept", "Graph"],
    "model": ["Model", "load"],
    "options": ["Options"],
    "prediction": ["BackedOff", "Label", "Message", "Prediction", "Question", "State", "Step"],
}

__all__ = [
    "BackedOff",
    "BundleError",
    "Classifier",
    "Concept",
    "ConceptError",
    "ConflictError",
    "DeviceError",
    "Dialogue",
    "Graph",
    "GraphError",
    "ImageError",
    "InterventionError",
    "Label",
    "Message",
    "Model",
    "NcgError",
    "Options",
    "Prediction",
    "Question",
    "State",
    "Step",
    "load",
]


def __getattr__(name: str) -> object:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
