"""The patch embedding as an integer product of the pixels themselves, which have eight bits already."""

from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.rewriter.pattern import ANY_VALUE, RewriteRule

from ncg_sdk.arrays import Floats
from ncg_training.int8.editing import Builder, array, integers, normalised
from ncg_training.int8.products import integer_product
from ncg_training.int8.rounding import weight_steps


def quantise_patches(model: ir.Model) -> None:
    RewriteRule(_convolution, _product, _tiles_the_image).apply_to_model(model)


def _convolution(op: Builder, image: Any, mean: Any, std: Any) -> Any:
    grid = op.Conv(normalised(op, image, mean, std), _allow_other_inputs=True, _outputs=["grid"])
    return op.Transpose(op.Reshape(grid, ANY_VALUE), perm=[0, 2, 1])


def _tiles_the_image(_: object, image: Any, grid: Any, **__: Any) -> bool:
    convolution = grid.producer()
    patch = convolution.inputs[1].shape[-1]
    strides, pads = (list(convolution.attributes.get_ints(name, ())) for name in ("strides", "pads"))
    return strides == [patch, patch] and not any(pads) and image.shape[1] == patch * grid.shape[-1]


def _product(op: Builder, image: Any, mean: Any, std: Any, grid: Any) -> ir.Value:
    kernel, *bias = map(array, grid.producer().inputs[1:])
    (width, _, _, patch), side = kernel.shape, grid.shape[-1]
    kernel = (kernel / array(std)).transpose(2, 3, 1, 0)
    steps = weight_steps(kernel.reshape(-1, width), rounding_error=2)
    levels = _dithered(kernel / steps)
    offset = sum(bias) - array(mean).ravel() @ levels.sum((0, 1)) * steps
    strips = op.Reshape(image, integers(op, -1, patch, side, 3 * patch))
    patches = op.Reshape(op.Transpose(strips, perm=[0, 2, 1, 3]), integers(op, -1, side**2, 3 * patch**2))
    return integer_product(op, patches, levels.reshape(-1, width), steps, offset)


def _dithered(kernel: Floats) -> Floats:
    """Rounds its running sums, so that the errors of neighbouring pixels, which are alike in a photo, cancel."""
    sums = np.rint(kernel.cumsum(0).cumsum(1))
    return np.asarray(np.diff(np.diff(sums, axis=0, prepend=0), axis=1, prepend=0), np.float32)
