"""Rounding a convolution's weights as finely as every CPU allows. Its bias makes up for the mean error."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from onnxscript import ir

from ncg_sdk.arrays import Floats, Pixels
from ncg_training.int8.editing import array, assign, input_names, is_convolution, observe
from ncg_training.int8.products import weight_steps


def round_kernels(graph: ir.Graph, encoder: Path, images: Iterable[Pixels]) -> dict[ir.Value, Floats]:
    """The weights stay floats. Returns each kernel's step for each output. `encoder` is the graph's file."""
    convolutions = list(filter(is_convolution, graph))
    inputs = observe(encoder, input_names(convolutions), images)
    by_image = [[maps.mean((0, 2, 3)) for maps in tensors] for tensors in inputs]
    return dict(_round(node, np.mean(means, 0)) for node, *means in zip(convolutions, *by_image, strict=True))


def _round(node: ir.Node, input_means: Floats) -> tuple[ir.Value, Floats]:
    kernel, *bias = map(array, node.inputs[1:])
    taps = kernel.transpose(2, 3, 1, 0)  # In the order in which onnxruntime multiplies them.
    steps = weight_steps(taps.reshape(-1, len(kernel)), rounding_error=0.5)
    rounded = (np.rint(taps / steps) * steps).transpose(3, 2, 0, 1)
    groups = node.attributes.get_int("group", 1)
    means = input_means.reshape(groups, -1).repeat(len(kernel) // groups, 0)
    assign(node, 2, sum(bias) + ((kernel - rounded).sum((2, 3)) * means).sum(1))
    return assign(node, 1, rounded), steps
