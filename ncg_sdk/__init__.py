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
    AccessError,
    BundleError,
    BusyError,
    ConceptError,
    ConflictError,
    DeadlineError,
    DeviceError,
    GraphError,
    ImageError,
    InterventionError,
    NcgError,
    ServerError,
    UnavailableError,
)

if TYPE_CHECKING:
    from ncg_sdk.classifier import Classifier
    from ncg_sdk.dialogue import Dialogue
    from ncg_sdk.effects.average import AverageEffects, average_effects
    from ncg_sdk.graph import Concept, Graph
    from ncg_sdk.model import Model, load
    from ncg_sdk.options import Options
    from ncg_sdk.prediction import (
        BackedOff,
        Counterfactual,
        Effect,
        Effects,
        Label,
        Message,
        Prediction,
        Question,
        State,
        Step,
    )
    from ncg_sdk.service.async_client import AsyncClient, connect_async
    from ncg_sdk.service.client import Client, connect
    from ncg_sdk.service.connection import Tls

# These load on first use, so that a local prediction never imports gRPC, nor a client onnxruntime.
_LAZY = {
    "classifier": ["Classifier"],
    "dialogue": ["Dialogue"],
    "effects.average": ["AverageEffects", "average_effects"],
    "graph": ["Concept", "Graph"],
    "model": ["Model", "load"],
    "options": ["Options"],
    "prediction": [
        "BackedOff",
        "Counterfactual",
        "Effect",
        "Effects",
        "Label",
        "Message",
        "Prediction",
        "Question",
        "State",
        "Step",
    ],
    "service.async_client": ["AsyncClient", "connect_async"],
    "service.client": ["Client", "connect"],
    "service.connection": ["Tls"],
}

__all__ = [
    "AccessError",
    "AsyncClient",
    "AverageEffects",
    "BackedOff",
    "BundleError",
    "BusyError",
    "Classifier",
    "Client",
    "Concept",
    "ConceptError",
    "ConflictError",
    "Counterfactual",
    "DeadlineError",
    "DeviceError",
    "Dialogue",
    "Effect",
    "Effects",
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
    "ServerError",
    "State",
    "Step",
    "Tls",
    "UnavailableError",
    "average_effects",
    "connect",
    "connect_async",
    "load",
]


def __getattr__(name: str) -> object:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
