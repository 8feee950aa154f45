"""A transformer's linear layers in eight bits. No range is shared between images, so none depends on its batch."""

from collections.abc import Mapping

import numpy as np
from onnxscript import ir

from ncg_sdk.arrays import Floats
from ncg_training.int8.editing import ONNXRUNTIME, Before, Builder, array, bias_of, constant, integers, is_linear

_TINY = 1e-20


def quantise_products(graph: ir.Graph, peaks: Mapping[ir.Value, float]) -> None:
    """An input gets a fixed range if its peak is known, and otherwise a range for each token as it comes."""
    for node in list(filter(is_linear, graph)):
        x, weight, add = node.inputs[0], array(node.inputs[1]), bias_of(node)
        assert x is not None
        bias = array(add.inputs[1]) if add else np.zeros_like(weight[0])
        steps = weight_steps(weight, rounding_error=0.5)
        layer = np.rint(weight / steps), steps, bias
        op, output = Before(node), (add or node).outputs[0]
        result = _with_fixed_range(op, x, peaks[x], *layer) if x in peaks else _with_token_ranges(op, x, *layer)
        result.name = output.name
        ir.convenience.replace_all_uses_with(output, result, replace_graph_outputs=True)


def weight_steps(weight: Floats, rounding_error: float) -> Floats:
    """For each column, the finest step that cannot saturate, if rounding moves a weight by at most so many steps.

    A CPU without VNNI adds the products of two neighbouring rows in 16 bits, so their weights may sum to 128 at most.
    """
    pairs = np.pad(weight, [(0, len(weight) % 2), (0, 0)]).reshape(-1, 2, weight.shape[1])
    peaks = np.maximum(np.abs(pairs.sum(1)).max(0), np.abs(weight).max(0))
    return np.asarray(peaks.clip(min=_TINY) / (128 - 2 * rounding_error), np.float32)


def integer_product(
    op: Builder, x: ir.Value, levels: Floats, steps: Floats, bias: Floats | None = None, zero: ir.Value | None = None
) -> ir.Value:
    """`(x - zero) @ levels * steps + bias`, from uint8 to float."""
    inputs = x, constant(op, levels, np.int8), constant(op, 1), constant(op, steps), zero, None
    product: ir.Value = op.MatMulIntegerToFloat(
        *inputs, None if bias is None else constant(op, bias), _domain=ONNXRUNTIME
    )
    return product


def _with_fixed_range(op: Builder, x: ir.Value, peak: float, levels: Floats, steps: Floats, bias: Floats) -> ir.Value:
    step, zero = peak / 127, constant(op, 128, np.uint8)
    return integer_product(op, op.QuantizeLinear(x, constant(op, step), zero), levels, steps * step, bias, zero)


def _with_token_ranges(op: Builder, x: ir.Value, levels: Floats, steps: Floats, bias: Floats) -> ir.Value:
    rows, columns = op.Flatten(x, axis=-1), integers(op, 1)
    # Zero is always a level, since most of what a GELU gives is nearly that.
    low = op.Min(op.ReduceMin(rows, columns), constant(op, 0))
    high = op.Max(op.ReduceMax(rows, columns), constant(op, _TINY))
    step = op.Div(op.Sub(high, low), constant(op, 255))
    zero = op.Round(op.Neg(op.Div(low, step)))
    zero_byte = op.Cast(op.Squeeze(zero, columns), to=ir.DataType.UINT8)
    sums = integer_product(op, op.QuantizeLinear(rows, op.Squeeze(step, columns), zero_byte, axis=0), levels, steps)
    # onnxruntime's product takes one zero and one step for all rows, so each row's own are applied afterwards.
    centred = op.Sub(sums, op.Mul(zero, constant(op, levels.sum(0) * steps)))
    y = op.Add(op.Mul(centred, step), constant(op, bias))
    result: ir.Value = op.Reshape(y, op.Concat(op.Shape(x, end=-1), integers(op, len(bias)), axis=0))
    return result
