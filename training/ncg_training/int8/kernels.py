"""Rounding a convolution's weights. Its bias makes up for the mean error."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnxscript import ir

from ncg_sdk.arrays import Floats, Pixels
from ncg_training.int8.editing import array, assign, is_convolution
from ncg_training.int8.moments import Moments, measure_inputs, row_correlations
from ncg_training.int8.rounding import round_together, weight_steps


def round_kernels(graph: ir.Graph, encoder: Path, images: Iterable[Pixels]) -> dict[ir.Value, Floats]:
    """The weights stay floats. Returns each kernel's step for each output. `encoder` is the graph's file."""
    convolutions = list(filter(is_convolution, graph))
    return dict(map(_round, convolutions, measure_inputs(convolutions, encoder, images), strict=True))


def _round(node: ir.Node, inputs: Moments) -> tuple[ir.Value, Floats]:
    kernel, *bias = map(array, node.inputs[1:])
    (outputs, channels, height, width), groups = kernel.shape, node.attributes.get_int("group", 1)
    taps = kernel.transpose(2, 3, 1, 0).reshape(-1, outputs)  # In the order in which onnxruntime multiplies them.
    steps = weight_steps(taps)
    if inputs.has_covariance:
        along = inputs.covariance().reshape(channels, width, channels, width).transpose(1, 0, 3, 2)
        levels = round_together(taps / steps, np.kron(row_correlations(height), along.reshape(channels * width, -1)))
    else:
        levels = np.rint(taps / steps)
    rounded = (levels * steps).reshape(height, width, channels, outputs).transpose(3, 2, 0, 1)
    means = inputs.mean().reshape(groups, channels, width).repeat(outputs // groups, 0)
    assign(node, 2, sum(bias) + ((kernel - rounded).sum(2) * means).sum((1, 2)))
    return assign(node, 1, rounded), steps
