"""Evening out the channels that LayerNorms give (after SmoothQuant), so that one fixed range suits them all."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnxscript import ir

from ncg_sdk.arrays import Floats, Pixels
from ncg_training.int8.editing import array, assign, bias_of, is_linear, observe

_STRENGTH = 0.75  # At 1 the channels are even, and the weights bear all of their unevenness.
_HEADROOM = 1.5  # For images that go further than those that were seen.


def smooth_norms(graph: ir.Graph, encoder: Path, images: Iterable[Pixels]) -> dict[ir.Value, float]:
    """Returns the peak of each smoothed tensor. `encoder` is the graph's file. In fp32 the features do not change."""
    if not (norms := list(filter(_can_smooth, graph))):
        return {}
    names = [str(norm.outputs[0].name) for norm in norms]
    by_image = [[_extremes(tensor) for tensor in tensors] for tensors in observe(encoder, names, images)]
    return {
        norm.outputs[0]: _HEADROOM * _smooth(norm, *_extremes(np.array(extremes)))
        for norm, *extremes in zip(norms, *by_image, strict=True)
    }


def _can_smooth(node: ir.Node) -> bool:
    if node.op_type != "LayerNormalization" or len(node.inputs) < 3 or node.outputs[0].is_graph_output():
        return False
    # A pooled token differs too much between images for a few of them to show its range.
    pooled = (shape := node.outputs[0].shape) is None or len(shape) < 3 or shape[1] == 1
    return not pooled and all(is_linear(user) and bias_of(user) for user in node.successors())


def _extremes(tensor: Floats) -> tuple[Floats, Floats]:
    channels = tensor.reshape(-1, tensor.shape[-1])
    return channels.min(0), channels.max(0)


def _smooth(norm: ir.Node, low: Floats, high: Floats) -> float:
    """Centres and scales each channel in the norm, and undoes that in the layers after it. Returns the new peak."""
    products = norm.successors()
    centre, reach = (high + low) / 2, (high - low) / 2
    reach = reach.clip(min=np.median(reach) / 2)  # A channel that these images leave quiet may be loud in a photo.
    sway = np.linalg.norm(np.hstack([array(product.inputs[1]) for product in products]), axis=1)
    scale = reach**_STRENGTH / sway.clip(min=np.median(sway) / 100) ** (1 - _STRENGTH)
    assign(norm, 1, array(norm.inputs[1]) / scale)
    assign(norm, 2, (array(norm.inputs[2]) - centre) / scale)
    for product in products:
        weight, add = array(product.inputs[1]), bias_of(product)
        assert add is not None
        assign(product, 1, weight * scale[:, None])
        assign(add, 1, array(add.inputs[1]) + centre @ weight)
    return float((reach / scale).max())
