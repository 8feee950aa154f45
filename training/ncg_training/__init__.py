"""Making bundles. Only the submodules that need torch import it, and only when they are used."""

import importlib
import os
from typing import TYPE_CHECKING

import ncg_sdk  # noqa: F401 (It turns onnxruntime's telemetry off, which must precede its import.)
from ncg_sdk.progress import Progress
from ncg_training.recipes import Recipe, make_recipe

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from ncg_training import attribution
    from ncg_training.pipeline import train

__all__ = ["Progress", "Recipe", "attribution", "make_recipe", "train"]


def __getattr__(name: str) -> object:
    if name == "train":
        from ncg_training.pipeline import train

        return train
    if name == "attribution":
        return importlib.import_module("ncg_training.attribution")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
