"""Evening out the channels that LayerNorms and attention give (after SmoothQuant), so that one range suits them all."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnxscript import ir

from ncg_sdk.arrays import Floats, Pixels
from ncg_training.int8.attention import ATTENTION
from ncg_training.int8.editing import array, assign, bias_of, is_linear, observe

_STRENGTH = 0.75  # At 1 the channels are even, and the weights bear all of their unevenness.
_HEADROOM = 1.5  # For images that go further than those that were seen.

Input = tuple[ir.Node, int]  # A node, and a place among its inputs.


def smooth(graph: ir.Graph, encoder: Path, images: Iterable[Pixels]) -> dict[ir.Value, float]:
    """Returns the peak of each smoothed tensor. `encoder` is the graph's file. In fp32 the features do not change."""
    sources = {node.outputs[0]: found for node in graph if _feeds_layers(node) and (found := _gain_and_bias(node))}
    if not sources:
        return {}
    # For attention these are its values, beyond whose range no average of them can go.
    names = [str(shifted.outputs[0].name) for _, (shifted, _) in sources.values()]
    by_image = [[_extremes(tensor) for tensor in tensors] for tensors in observe(encoder, names, images)]
    return {
        tensor: _HEADROOM * _smooth(tensor, *sources[tensor], *_extremes(np.array(extremes)))
        for tensor, *extremes in zip(sources, *by_image, strict=True)
    }


def _feeds_layers(node: ir.Node) -> bool:
    output = node.outputs[0]
    return not output.is_graph_output() and all(is_linear(user) and bias_of(user) for user in node.successors())


def _gain_and_bias(node: ir.Node) -> tuple[Input, Input] | None:
    """The constants that scale and shift each channel of the node's output. Attention only averages its values."""
    if node.op_type == "LayerNormalization" and len(node.inputs) == 3:
        # A pooled token differs too much between images for a few of them to show its range.
        pooled = (shape := node.outputs[0].shape) is None or len(shape) < 3 or shape[1] == 1
        return None if pooled else ((node, 1), (node, 2))
    if node.op_type == ATTENTION and (values := node.inputs[2]) and (add := values.producer()):
        for product in filter(is_linear, add.predecessors()):
            return ((product, 1), (add, 1)) if bias_of(product) is add and len(values.uses()) == 1 else None
    return None


def _extremes(tensor: Floats) -> tuple[Floats, Floats]:
    channels = tensor.reshape(-1, tensor.shape[-1])
    return channels.min(0), channels.max(0)


def _smooth(tensor: ir.Value, gain: Input, bias: Input, low: Floats, high: Floats) -> float:
    """Centres and scales each channel at its source, and undoes that in the layers after it. Returns the new peak."""
    products = tensor.consumers()
    centre, reach = (high + low) / 2, (high - low) / 2
    reach = reach.clip(min=np.median(reach) / 2)  # A channel that these images leave quiet may be loud in a photo.
    sway = np.linalg.norm(np.hstack([array(product.inputs[1]) for product in products]), axis=1)
    scale = reach**_STRENGTH / sway.clip(min=np.median(sway) / 100) ** (1 - _STRENGTH)
    for (node, index), shift in ((gain, 0), (bias, centre)):
        assign(node, index, (array(node.inputs[index]) - shift) / scale)
    for product in products:
        weight, add = array(product.inputs[1]), bias_of(product)
        assert add is not None
        assign(product, 1, weight * scale[:, None])
        assign(add, 1, array(add.inputs[1]) + centre @ weight)
    return float((reach / scale).max())
