"""The GELUs and SiLUs between a transformer's linear layers."""

from typing import Any

import numpy as np
from onnxscript import ir
from onnxscript.rewriter.pattern import RewriteRule

from ncg_training.int8.editing import (
    Before,
    Builder,
    array,
    assign,
    bias_of,
    constant,
    is_constant,
    is_linear,
    only_x_varies,
)

_DITHER = 0.06  # A few steps of eight bits.


def fold_gate_slopes(model: ir.Model) -> None:
    """Makes CLIP's QuickGELU a SiLU, which onnxruntime computes three times as fast.

    `x * sigmoid(slope * x)` is `silu(slope * x) / slope`, and the layers on either side can take the slope.
    """
    RewriteRule(_quick_gelu, _silu, only_x_varies).apply_to_model(model)


def dither_first_gate(graph: ir.Graph) -> None:
    """Gives each of its outputs a small offset of its own, which the next layer's bias takes away again.

    Many of these neurons are nearly silent. All would round to zero, and their errors would add up.
    """
    for layer in filter(is_linear, graph):
        if floor_of(layer.inputs[0]) is not None and (add := bias_of(layer)):
            op, weight = Before(layer), array(layer.inputs[1])
            offsets = np.random.default_rng(0).uniform(0, _DITHER, len(weight))
            layer.replace_input_with(0, op.Add(layer.inputs[0], constant(op, offsets)))
            assign(add, 1, array(add.inputs[1]) - offsets @ weight)
            return


def floor_of(x: ir.Value | None) -> float | None:
    """The least that `x` can be, if it comes from a gate."""
    match x and x.producer():
        case ir.Node(op_type="Gelu"):
            return -0.1701
        case ir.Node(op_type="Mul", inputs=[gated, gate]) if gate and (sigmoid := gate.producer()):
            return -0.2785 if (sigmoid.op_type, *sigmoid.inputs) == ("Sigmoid", gated) else None
        case ir.Node(op_type="Add", inputs=[gate, offsets]) if is_constant(offsets) and array(offsets).min() >= 0:
            return floor_of(gate)
    return None


def _quick_gelu(op: Builder, x: Any, up: Any, bias: Any, slope: Any, down: Any) -> Any:
    hidden = op.Add(op.MatMul(x, up), bias)
    return op.MatMul(op.Mul(hidden, op.Sigmoid(op.Mul(hidden, slope))), down)


def _silu(op: Builder, x: Any, up: Any, bias: Any, slope: Any, down: Any) -> Any:
    factor = array(slope).item()
    hidden = op.Add(op.MatMul(x, constant(op, array(up) * factor)), constant(op, array(bias) * factor))
    return op.MatMul(op.Mul(hidden, op.Sigmoid(hidden)), constant(op, array(down) / factor))
