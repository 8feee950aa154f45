"""A transformer's linear layers in eight bits. No range is shared between images, so none depends on its batch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnxscript import ir

from ncg_sdk.arrays import Floats
from ncg_training.int8.editing import ONNXRUNTIME, TINY, Before, Builder, array, bias_of, constant, integers
from ncg_training.int8.gates import floor_of
from ncg_training.int8.moments import Moments
from ncg_training.int8.rounding import round_together, weight_steps

_MIDDLE, _NEAR_BOTTOM = 128, 20  # The levels that stand for zero. A gate's output is never far below zero.


class _Rounded(NamedTuple):
    """It stands for `(levels - zero) * step`. A `step` for each token makes `levels` a matrix, a token to a row."""

    levels: ir.Value
    zero: ir.Value
    step: float | ir.Value


def quantise_products(layers: Mapping[ir.Node, Moments], peaks: Mapping[ir.Value, float]) -> None:
    """An input gets a fixed range if its peak is known, and otherwise a range for each token as it comes.

    The layer that gives the features is left alone: it takes no time, and nothing evens out its errors.
    """
    rounded: dict[ir.Value, _Rounded] = {}
    for node, inputs in layers.items():
        x, weight, add = node.inputs[0], array(node.inputs[1]), bias_of(node)
        op, output = Before(node), (add or node).outputs[0]
        if x is None or output.is_graph_output():
            continue
        if x not in rounded:
            rounded[x] = _to_fixed_range(op, x, peaks[x]) if x in peaks else _to_token_ranges(op, x)
        steps = weight_steps(weight)
        levels = round_together(weight / steps, inputs.covariance())
        bias = (array(add.inputs[1]) if add else 0) + inputs.mean() @ (weight - levels * steps)
        result = _layer(op, x, rounded[x], levels, steps, bias)
        result.name = output.name
        output.replace_all_uses_with(result)


def integer_product(
    op: Builder, x: ir.Value, levels: Floats, steps: Floats, bias: Floats | None = None, zero: ir.Value | None = None
) -> ir.Value:
    """`(x - zero) @ levels * steps + bias`, from uint8 to float."""
    inputs = x, constant(op, levels, np.int8), constant(op, 1), constant(op, steps), zero, None
    product: ir.Value = op.MatMulIntegerToFloat(
        *inputs, None if bias is None else constant(op, bias), _domain=ONNXRUNTIME
    )
    return product


def _to_fixed_range(op: Builder, x: ir.Value, peak: float) -> _Rounded:
    step, zero = peak / 127, constant(op, _MIDDLE, np.uint8)
    return _Rounded(_levels(op, x, constant(op, step), zero), zero, step)


def _to_token_ranges(op: Builder, x: ir.Value) -> _Rounded:
    """Only the step varies, since onnxruntime's product takes one zero for all rows."""
    rows, columns, floor = op.Flatten(x, axis=-1), integers(op, 1), floor_of(x)
    level, low = (_MIDDLE, op.ReduceMin(rows, columns)) if floor is None else (_NEAR_BOTTOM, constant(op, floor))
    to_reach_top = op.Div(op.ReduceMax(rows, columns), constant(op, 255 - level))
    step = op.Max(to_reach_top, op.Div(low, constant(op, -level)), constant(op, TINY))
    steps, zero = op.Squeeze(step, columns), constant(op, level, np.uint8)
    return _Rounded(_levels(op, rows, steps, op.Expand(zero, op.Shape(steps))), zero, step)


def _levels(op: Builder, x: ir.Value, step: ir.Value, zero: ir.Value) -> ir.Value:
    """onnxruntime 1.23 lacks the standard operator in the opset that attention needs."""
    levels: ir.Value = op.QuantizeLinear(x, step, zero, axis=0, _domain=ONNXRUNTIME)
    return levels


def _layer(op: Builder, x: ir.Value, rounded: _Rounded, levels: Floats, steps: Floats, bias: Floats) -> ir.Value:
    if not isinstance(rounded.step, ir.Value):
        return integer_product(op, rounded.levels, levels, steps * rounded.step, bias, rounded.zero)
    sums = integer_product(op, rounded.levels, levels, steps, zero=rounded.zero)
    rows = op.Add(op.Mul(sums, rounded.step), constant(op, bias))
    result: ir.Value = op.Reshape(rows, op.Concat(op.Shape(x, end=-1), integers(op, len(bias)), axis=0))
    return result
