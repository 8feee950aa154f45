"""A batch of small maps as one tall map, for the integer convolutions that allow it. No feature changes.

onnxruntime convolves image by image, and on a small map spends much of its time fetching the weights again.
"""

from typing import Any

from onnx_ir.passes import common as passes
from onnxscript import ir
from onnxscript.rewriter.pattern import RewriteRule

from ncg_training.int8.editing import SMALL_MAP, Builder, integers


def stack_small_maps(model: ir.Model) -> None:
    """For a quantised model."""
    passes.ShapeInferencePass()(model)
    RewriteRule(_by_image, _stacked, _is_small_and_stays_apart, remove_nodes=False).apply_to_model(model)


def _by_image(op: Builder, levels: Any, step: Any, zero: Any, new_step: Any, new_zero: Any) -> Any:
    maps = op.Conv(op.DequantizeLinear(levels, step, zero), _allow_other_inputs=True, _outputs=["maps"])
    return op.QuantizeLinear(maps, new_step, new_zero)


def _is_small_and_stays_apart(_: object, levels: Any, maps: Any, **__: Any) -> bool:
    """Without padding above or below, and with no row left over, no window would reach into the next image."""
    shapes = [value.shape and value.shape[2:] for value in (levels, maps)]
    if not all(shape and len(shape) == 2 and all(isinstance(side, int) for side in shape) for shape in shapes):
        return False
    (rows_read, _), (rows, columns) = shapes
    attributes = maps.producer().attributes
    padded = any(attributes.get_ints("pads", [0] * 4)[::2]) or attributes.get_string("auto_pad", "NOTSET") != "NOTSET"
    stride = attributes.get_ints("strides", [1, 1])[0]
    return not padded and rows_read == stride * rows and rows * columns <= SMALL_MAP


def _stacked(op: Builder, levels: Any, step: Any, zero: Any, new_step: Any, new_zero: Any, maps: Any, **_: Any) -> Any:
    node = maps.producer()
    tall = op.DequantizeLinear(_regrouped(op, levels, 1, -1, levels.shape), step, zero)
    tall = op.QuantizeLinear(op.Conv(tall, *node.inputs[1:], **node.attributes), new_step, new_zero)
    return _regrouped(op, tall, -1, maps.shape[2], maps.shape)


def _regrouped(op: Builder, x: Any, images: int, rows: int, shape: Any) -> Any:
    """It costs nothing, since onnxruntime keeps the channels last and so cancels both transposes."""
    last = op.Reshape(op.Transpose(x, perm=[0, 2, 3, 1]), integers(op, images, rows, shape[3], shape[1]))
    return op.Transpose(last, perm=[0, 3, 1, 2])
