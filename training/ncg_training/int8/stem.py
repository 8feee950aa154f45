"""The first convolution on squares of four pixels. In fp32 the features do not change.

onnxruntime's fast integer convolution takes channels in fours, and for three it first copies out every window.
"""

from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.rewriter.pattern import RewriteRule

from ncg_training.int8.editing import Builder, array, constant, integers, is_convolution, normalised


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
    kernel, before = array(node.inputs[1]), np.array(node.attributes.get_ints("pads", [0] * 4)[:2])
    # Taps of zero make each window begin and end at the edge of a square.
    lead = before % 2
    kernel = np.pad(kernel, [(0, 0), (0, 0), *zip(lead, (kernel.shape[2:] + lead) % 2, strict=True)])
    (rows, columns), before = np.array(kernel.shape[2:]) // 2, (before + lead) // 2
    kernel = kernel.reshape(-1, 3, rows, 2, columns, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, rows, columns)

    pairs = op.Transpose(op.Reshape(image, integers(op, -1, 2, width, 6)), perm=[0, 2, 1, 3])
    squares = op.Reshape(pairs, integers(op, -1, height, width, 12))
    mean, std = (constant(op, np.tile(array(each).reshape(3, 1, 1), (4, 1, width))) for each in (mean, std))
    pads = [*before.tolist(), *([rows, columns] - before - 1).tolist()]
    return op.Conv(normalised(op, squares, mean, std), constant(op, kernel), *node.inputs[2:], pads=pads)
