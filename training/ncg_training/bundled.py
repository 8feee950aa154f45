"""The parts of a finished bundle, as training's code takes them."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from ncg_sdk.bundle import ENCODER, WEIGHTS, Bundle
from ncg_sdk.errors import BundleError, first_line
from ncg_sdk.graph import Graph
from ncg_training.encoders import encoder_id
from ncg_training.network import DenseProposer, LabelProposer, Propagation, Reasoner


class BundledEncoder:
    """A bundle's encoder. In fp32 it has the id that it had in training, so the two share cached features."""

    def __init__(self, bundle: Bundle, precision: str = "fp32") -> None:
        manifest, weights = bundle.manifest, Path(ENCODER).with_suffix(".data").name
        hashes = {name: hash for name, hash in sorted(manifest.files.items()) if name in (ENCODER, weights)}
        self.id = encoder_id(hashes, manifest.preprocessing)
        self.width, self.preprocessing = manifest.encoder.width, manifest.preprocessing
        self.path = bundle.path / ENCODER
        self.variant: Path | None = None
        if precision != "fp32":
            file = next((variant.file for variant in manifest.encoder.variants if variant.precision == precision), None)
            if file is None:
                raise BundleError(f"The bundle {bundle.path} has no {precision} encoder. Use --precision fp32.")
            # One encoder can be quantised in many ways, under the same file name.
            self.id, self.variant = f"{self.id}-{manifest.files[file][:24]}", bundle.path / file


def load_reasoner(bundle: Bundle) -> Reasoner:
    """The torch model that the bundle's `reasoner.onnx` was exported from."""
    if WEIGHTS not in bundle.manifest.files:
        raise BundleError(f"The bundle {bundle.path} has no {WEIGHTS}. Make it again with `ncg train`.")
    try:
        return _rebuilt(bundle.graph, bundle.manifest.encoder.width, load_file(bundle.path / WEIGHTS))
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise BundleError(
            f"The bundle {bundle.path} is damaged: {WEIGHTS} does not fit its graph ({first_line(error)}). "
            "Make it again with `ncg train`."
        ) from error


def _rebuilt(graph: Graph, width: int, state: dict[str, Tensor]) -> Reasoner:
    concepts, heads = state["propagation.scale"].shape
    propagation = Propagation(graph, state["propagation.edge_weights"], heads, "propagation.update.0.weight" in state)
    proposer = (
        LabelProposer(graph, nn.Linear(width, len(graph.labels)))
        if "proposer.classifier.weight" in state
        else DenseProposer(torch.ones(1, width), concepts, heads, hidden="proposer.layers.2.weight" in state)
    )
    reasoner = Reasoner(graph, proposer, propagation)
    reasoner.load_state_dict(state)
    return reasoner.eval().requires_grad_(False)
