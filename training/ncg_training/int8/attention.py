"""Attention as one operator, which is faster than the exporter's fifteen and takes any number of tokens."""

from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.rewriter.pattern import ANY_VALUE, RewriteRule

from ncg_training.int8.editing import Before, Builder, array, constant, integers, is_constant, only_x_varies, rank

ATTENTION, ATTENTION_OPSET = "Attention", 23

_BIAS_INPUT = 3
_SWAP_TOKENS_AND_HEADS = [0, 2, 1, 3]


def fuse_attention(model: ir.Model) -> None:
    """Attention of any other form, such as one with a mask or rotated positions, is left as it is."""
    RewriteRule(_packed, _separate, only_x_varies, remove_nodes=False).apply_to_model(model)
    RewriteRule(_spelled_out, _fused, _is_plain, remove_nodes=False).apply_to_model(model)


def add_to_logits(attention: ir.Node, bias: ir.Value) -> None:
    """`bias` is `[images, 1, 1, keys]`."""
    op = Before(attention)
    for_each_query = op.Concat(op.Shape(attention.inputs[0], start=1, end=2), integers(op, 1), axis=0)
    attention.resize_inputs(_BIAS_INPUT + 1)
    attention.replace_input_with(_BIAS_INPUT, op.Expand(bias, for_each_query))


def _packed(op: Builder, x: Any, weight: Any, bias: Any, shape: Any, part: Any) -> Any:
    """timm slices queries, keys and values out of one product, where open_clip has three."""
    packed = op.Transpose(op.Reshape(op.Add(op.MatMul(x, weight), bias), shape), perm=[2, 0, 3, 1, 4])
    return op.Squeeze(op.Slice(packed, part, ANY_VALUE, [0]), [0])


def _separate(op: Builder, x: Any, weight: Any, bias: Any, shape: Any, part: Any) -> Any:
    batch, tokens, parts, heads, width = array(shape)
    weight, bias = (constant(op, np.split(array(whole), parts, -1)[array(part)[0]]) for whole in (weight, bias))
    return _heads(op, op.Add(op.MatMul(x, weight), bias), integers(op, batch, tokens, heads, width))


def _heads(op: Builder, x: Any, shape: Any = ANY_VALUE) -> Any:
    return op.Transpose(op.Reshape(x, shape), perm=_SWAP_TOKENS_AND_HEADS)


def _spelled_out(op: Builder, query: Any, key: Any, value: Any, shape: Any, scale: Any) -> Any:
    """The exporter scales both sides by the root of the scale."""
    keys = op.Reshape(op.Transpose(op.Reshape(_heads(op, key, shape), ANY_VALUE), perm=[0, 2, 1]), ANY_VALUE)
    weights = op.Softmax(op.MatMul(op.Mul(_heads(op, query), scale), op.Mul(keys, scale)), axis=-1)
    mixed = op.Transpose(op.MatMul(weights, _heads(op, value)), perm=_SWAP_TOKENS_AND_HEADS)
    return op.Reshape(mixed, ANY_VALUE, _outputs=["output"])


def _is_plain(_: object, output: ir.Value, shape: ir.Value, scale: ir.Value, **__: ir.Value) -> bool:
    return is_constant(shape) and is_constant(scale) and rank(output) == 3


def _fused(op: Builder, query: Any, key: Any, value: Any, shape: Any, scale: Any, **_: Any) -> Any:
    heads, scale = int(array(shape)[2]), array(scale).item() ** 2
    return op.Attention(query, key, value, q_num_heads=heads, kv_num_heads=heads, scale=scale)
