"""The GELUs and SiLUs between a transformer's linear layers."""

from typing import Any

from onnxscript import ir
from onnxscript.rewriter.pattern import RewriteRule

from ncg_training.int8.editing import Builder, array, constant, only_x_varies


def fold_gate_slopes(model: ir.Model) -> None:
    """Makes CLIP's QuickGELU a SiLU, which onnxruntime computes three times as fast.

    `x * sigmoid(slope * x)` is `silu(slope * x) / slope`, and the layers on either side can take the slope.
    """
    RewriteRule(_quick_gelu, _silu, only_x_varies).apply_to_model(model)


def floor_of(x: ir.Value) -> float | None:
    """The least that `x` can be, if it comes straight from a gate."""
    match x.producer():
        case ir.Node(op_type="Gelu"):
            return -0.1701
        case ir.Node(op_type="Mul", inputs=[gated, gate]) if gate and (sigmoid := gate.producer()):
            return -0.2785 if (sigmoid.op_type, *sigmoid.inputs) == ("Sigmoid", gated) else None
    return None


def _quick_gelu(op: Builder, x: Any, up: Any, bias: Any, slope: Any, down: Any) -> Any:
    hidden = op.Add(op.MatMul(x, up), bias)
    return op.MatMul(op.Mul(hidden, op.Sigmoid(op.Mul(hidden, slope))), down)


def _silu(op: Builder, x: Any, up: Any, bias: Any, slope: Any, down: Any) -> Any:
    factor = array(slope).item()
    hidden = op.Add(op.MatMul(x, constant(op, array(up) * factor)), constant(op, array(bias) * factor))
    return op.MatMul(op.Mul(hidden, op.Sigmoid(hidden)), constant(op, array(down) / factor))
