"""The first convolution on squares of four pixels, as they are: normalised, they would have to be rounded again.

onnxruntime's fast integer convolution takes channels in fours, and for three it first copies out every window.
"""

from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.rewriter.pattern import RewriteRule

from ncg_sdk.arrays import Floats, Indices
from ncg_training.int8.editing import Builder, array, constant, integers, is_convolution, normalised

PIXELS = "stem/pixels"  # What the folded convolution reads: whole numbers from 0 to 255.

# A square's two rows take turns by two bytes, which onnxruntime moves seven times as fast as six.
_INTERLEAVED = np.arange(12).reshape(2, 3, 2).transpose(1, 0, 2).ravel()


def fold_stem(model: ir.Model) -> None:
    RewriteRule(_by_pixels, _by_squares, _halves_the_image).apply_to_model(model)


def _by_pixels(op: Builder, image: Any, mean: Any, std: Any) -> Any:
    return op.Conv(normalised(op, image, mean, std), _allow_other_inputs=True, _outputs=["maps"])


def _halves_the_image(_: object, image: Any, maps: Any, **__: Any) -> bool:
    node = maps.producer()
    strides, dilations = (tuple(node.attributes.get_ints(name, (1, 1))) for name in ("strides", "dilations"))
    plain = is_convolution(node) and dilations == (1, 1) and node.attributes.get_int("group", 1) == 1
    return plain and strides == (2, 2) and list(image.shape[1:3]) == [2 * side for side in maps.shape[2:]]


def _by_squares(op: Builder, image: Any, mean: Any, std: Any, maps: Any) -> Any:
    node, (height, width) = maps.producer(), maps.shape[2:]
    kernel, *bias = map(array, node.inputs[1:])
    kernel, colour = kernel / array(std), array(mean).ravel()
    offsets = sum(bias) - kernel.sum((2, 3)) @ colour
    kernel, before = _for_squares(kernel, np.array(node.attributes.get_ints("pads", [0] * 4)[:2]))
    after = kernel.shape[2:] - before - 1

    pairs = op.Transpose(op.Reshape(image, integers(op, -1, 2, 3 * width, 2)), perm=[0, 2, 1, 3])
    padded = op.Pad(op.Reshape(pairs, integers(op, -1, height, width, 12)), integers(op, 0, *before, 0, 0, *after, 0))
    # Normalised, the padding was of the mean colour. Here that is rounded to whole levels.
    border = np.pad(np.zeros((height, width)), [*zip(before, after, strict=True)], constant_values=1)
    squares = op.Add(padded, constant(op, border[..., None] * colour.round()[_INTERLEAVED % 3], np.uint8))
    pixels = op.Cast(op.Transpose(squares, perm=[0, 3, 1, 2]), to=ir.DataType.FLOAT)
    pixels.name = PIXELS
    return op.Conv(pixels, constant(op, kernel), constant(op, offsets))


def _for_squares(kernel: Floats, before: Indices) -> tuple[Floats, Indices]:
    """The kernel, and the padding before each axis. Taps of zero make each window begin and end at a square's edge."""
    lead = before % 2
    kernel = np.pad(kernel, [(0, 0), (0, 0), *zip(lead, (kernel.shape[2:] + lead) % 2, strict=True)])
    rows, columns = np.array(kernel.shape[2:]) // 2
    kernel = kernel.reshape(-1, 3, rows, 2, columns, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, rows, columns)
    return kernel[:, _INTERLEAVED], (before + lead) // 2
