"""Changes to an exported reasoner that leave its equation alone and suit it to onnxruntime."""

from typing import Any

from onnx_ir.passes import common as passes
from onnxscript import ir
from onnxscript.rewriter.pattern import RewriteRule, RewriteRuleSet

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Where", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def tune(model: ir.Model) -> None:
    _give_scalars_full_rank(model.graph)
    _steady_logarithms(model)
    passes.RemoveUnusedNodesPass()(model)


def _give_scalars_full_rank(graph: ir.Graph) -> None:
    """onnxruntime combines a bare scalar with a lone column one number at a time, which is ten times slower."""
    for node in graph:
        if node.op_type in _BROADCASTING and (shape := node.outputs[0].shape):
            for index, value in enumerate(node.inputs):
                if value and value.const_value is not None and not value.const_value.shape:
                    widened = ir.tensor(value.const_value.numpy().reshape([1] * len(shape)))
                    graph.register_initializer(scalar := ir.val(f"{node.name}/{index}", const_value=widened))
                    node.replace_input_with(index, scalar)


def _steady_logarithms(model: ir.Model) -> None:
    """onnxruntime rounds a tensor's last few logarithms differently, so an answer would depend on its place in a batch.

    Taken in double precision, they round to the same single.
    """

    def log(op: Any, x: ir.Value) -> Any:
        return op.Cast(op.Log(op.Cast(x, to=ir.DataType.DOUBLE)), to=ir.DataType.FLOAT)

    def softplus(op: Any, x: ir.Value) -> Any:
        """torch exports it behind a guard that passes large inputs by."""
        return log(op, op.Add(op.Exp(x), op.initializer(ir.tensor([[1.0]], ir.DataType.FLOAT), f"{x.name}/one")))

    logs = RewriteRule(lambda op, x: op.Log(x), log, lambda _, x: x.dtype == ir.DataType.FLOAT)
    RewriteRuleSet([logs, RewriteRule(lambda op, x: op.Softplus(x), softplus)]).apply_to_model(model)
