"""How a layer's inputs vary together, which decides which of its errors matter."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnxscript import ir

from ncg_sdk.arrays import Floats, Pixels
from ncg_training.int8.editing import array, input_names, observe

_MOST_INPUTS = 8192
_DOUBT = 0.3  # Variance added to every input, for what a few images do not show.
_ROW_CORRELATION = 0.75  # Between the inputs of one row of a map and of the next.


class Moments:
    """Of the inputs of a linear layer, or of those that one row of a kernel reads: `channels * width` of them."""

    def __init__(self, width: int | None, with_covariance: bool) -> None:
        self._width, self.has_covariance = width, with_covariance
        self._count = 0
        self._sum = self._products = np.zeros((), np.float32)
        self._pending: list[Floats] = []  # While samples are few, they take less room and time than their products.

    def add(self, tensor: Floats) -> None:
        samples = _windows(tensor[0], self._width) if self._width else tensor.reshape(-1, tensor.shape[-1]).T
        self._count, self._sum = self._count + samples.shape[1], self._sum + samples.sum(1)
        if self.has_covariance:
            self._pending.append(samples)
        if len(self._pending) * samples.shape[1] > len(samples):
            self._products, self._pending = self._all_products(), []

    def mean(self) -> Floats:
        return self._sum / np.float32(self._count)

    def covariance(self) -> Floats:
        seen = self._all_products() / self._count - np.outer(self.mean(), self.mean())
        variances = seen.diagonal()
        rounding = 1e-3 * self.mean() ** 2 + 1e-12  # Which can make a constant input's variance negative.
        return np.asarray(seen + np.diag(_DOUBT * (variances + variances.mean() / 5) + rounding), np.float32)

    def _all_products(self) -> Floats:
        if not self._pending:
            return self._products
        samples = np.hstack(self._pending)
        products: Floats = self._products + samples @ samples.T
        return products


def measure_inputs(layers: Sequence[ir.Node], encoder: Path, images: Iterable[Pixels]) -> list[Moments]:
    """`encoder` is the file of the layers' graph. Layers that read one tensor in one way share their moments."""
    readings = [(name, *_way_of_reading(layer)) for name, layer in zip(input_names(layers), layers, strict=True)]
    moments = {reading: Moments(*reading[1:]) for reading in readings}
    for tensors in observe(encoder, [name for name, *_ in moments], images):
        for each, tensor in zip(moments.values(), tensors, strict=True):
            each.add(tensor)
    return [moments[reading] for reading in readings]


def _way_of_reading(layer: ir.Node) -> tuple[int | None, bool]:
    """A kernel's width, and whether a covariance is worth its cost, which grows with the square of the inputs."""
    weight = array(layer.inputs[1])
    if layer.op_type != "Conv":
        return None, True
    return weight.shape[3], layer.attributes.get_int("group", 1) == 1 and weight[0].size <= _MOST_INPUTS


def row_correlations(rows: int) -> Floats:
    """These are assumed, since measuring them would take as many times longer as a kernel has rows."""
    return np.asarray(_ROW_CORRELATION ** np.abs(np.subtract.outer(*[np.arange(rows)] * 2)), np.float32)


def _windows(maps: Floats, width: int) -> Floats:
    padded = np.pad(maps, [(0, 0), (0, 0), (width // 2,) * 2])
    return sliding_window_view(padded, width, axis=2).transpose(0, 3, 1, 2).reshape(len(maps) * width, -1)
