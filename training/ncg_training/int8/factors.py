"""Cheaper convolutions: each becomes one along the rows and one down the columns, with few channels between them.

This is Jaderberg, Vedaldi and Zisserman's second scheme, solved in closed form. With a 1x1 kernel it is a low-rank one.
"""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnxscript import ir
from scipy import linalg

from ncg_sdk.arrays import Floats, Pixels
from ncg_training.int8.editing import Before, array, constant, is_convolution, load, save
from ncg_training.int8.moments import measure_inputs, row_correlations

_VARIANCE_LOST = 0.006  # Of each convolution's output.
_MOST_COST = 0.85  # A smaller saving is not worth its error.
_OUTPUT_COST = 64  # Rounding and writing an output takes about as long as so many products.
_CHANNEL_BLOCK = 16  # What onnxruntime's integer kernels compute at once.


def factorise(encoder: Path, images: Iterable[Pixels], output: Path) -> None:
    """What `images` make of each input decides which errors matter. The encoder's tensors keep their names."""
    model = load(encoder)
    convolutions = [node for node in model.graph if is_convolution(node) and _can_split(node)]
    for node, inputs in zip(convolutions, measure_inputs(convolutions, encoder, images), strict=True):
        if not inputs.has_covariance:
            continue
        along, down = _factors(array(node.inputs[1]), inputs.covariance())
        if _cost(node, along, down) <= _MOST_COST:
            _replace(model.graph, node, along, down, inputs.mean())
    save(model, output)


def _can_split(node: ir.Node) -> bool:
    """The first convolution cannot: it has too few inputs to lose any of what they say."""
    attributes = node.attributes
    if array(node.inputs[1]).shape[1] < _CHANNEL_BLOCK:
        return False
    dense = attributes.get_int("group", 1) == 1 and set(attributes.get_ints("dilations", [1])) == {1}
    return dense and attributes.get_string("auto_pad", "NOTSET") == "NOTSET"


def _factors(kernel: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """From `[out, in, height, width]` to `[rank, in, 1, width]` and `[out, rank, height, 1]`."""
    outputs, inputs, height, width = kernel.shape
    rows = np.linalg.cholesky(row_correlations(height))
    matrix = (kernel.transpose(1, 3, 0, 2) @ rows).reshape(inputs * width, outputs * height)
    _, spreads, axes = linalg.svd(linalg.cholesky(covariance) @ matrix, full_matrices=False)
    needed = 1 + np.searchsorted(np.cumsum(spreads**2), (1 - _VARIANCE_LOST) * np.sum(spreads**2))
    rank = _CHANNEL_BLOCK * math.ceil(needed / _CHANNEL_BLOCK)
    # The square root shares the channels' unevenness between the activations and the weights, which are both rounded.
    axes, scales = axes[:rank], spreads[:rank, None].clip(min=spreads[0] / 100 + 1e-12) ** 0.5
    along = (axes / scales) @ matrix.T
    down = (axes * scales).reshape(-1, outputs, height) @ np.linalg.inv(rows)
    return along.reshape(-1, inputs, 1, width), down.transpose(1, 0, 2)[..., None]


def _cost(node: ir.Node, along: Floats, down: Floats) -> float:
    """Time, as a share of the original's."""
    first, second, whole = (kernel.size + _OUTPUT_COST * len(kernel) for kernel in (along, down, array(node.inputs[1])))
    return (first * _late_stride(node) + second) / whole


def _late_stride(node: ir.Node) -> int:
    """Rows can be skipped only by the second convolution, unless it reads one row at a time."""
    return 1 if array(node.inputs[1]).shape[2] == 1 else node.attributes.get_ints("strides", [1, 1])[0]


def _replace(graph: ir.Graph, node: ir.Node, along: Floats, down: Floats, mean: Floats) -> None:
    kernel, *bias = map(array, node.inputs[1:])
    lost = kernel.sum(2) - np.tensordot(down.sum((2, 3)), along[:, :, 0], 1)
    top, left, bottom, right = node.attributes.get_ints("pads", [0] * 4)
    (rows, columns), late = node.attributes.get_ints("strides", [1, 1]), _late_stride(node)
    op = Before(node)
    between = op.Conv(node.inputs[0], constant(op, along), pads=[0, left, 0, right], strides=[rows // late, columns])
    offsets = constant(op, sum(bias) + lost.reshape(len(lost), -1) @ mean)
    output = op.Conv(between, constant(op, down), offsets, pads=[top, 0, bottom, 0], strides=[late, 1])
    between.dtype = output.dtype = ir.DataType.FLOAT
    ir.convenience.replace_nodes_and_values(graph, node, [node], [], node.outputs, [output])
