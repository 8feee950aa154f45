"""The reasoner as an ONNX file, with a shortcut for a batch in which nothing is stated."""

from collections.abc import Sequence
from pathlib import Path

import torch
from onnxscript import ir
from torch import Tensor, nn

from ncg_sdk.bundle import ANYTHING_STATED
from ncg_sdk.runtime import Reasoning
from ncg_training.network import Reasoner
from ncg_training.network.propagation import Flow
from ncg_training.onnx_files import export_module
from ncg_training.reasoner_tuning import tune

_OUTPUTS = Reasoning._fields


class _BothWays(nn.Module):
    """The outputs as told, and then, where the proposer allows the shortcut, as if told nothing."""

    def __init__(self, reasoner: Reasoner) -> None:
        super().__init__()
        self.reasoner = reasoner

    def forward(self, features: Tensor, do_mask: Tensor, do_value: Tensor) -> tuple[Tensor, ...]:
        proposed = self.reasoner.propose(features)
        untold = self.reasoner.untold(proposed) if isinstance(proposed, Flow) else ()
        return *self.reasoner.told(proposed, do_mask, do_value), *untold


def export_reasoner(reasoner: Reasoner, width: int, path: Path) -> None:
    concepts = len(reasoner.propagation.scale)
    widths = {"features": width, "do_mask": concepts, "do_value": concepts}
    export_module(_BothWays(reasoner), {name: torch.zeros(2, size) for name, size in widths.items()}, _OUTPUTS, path)
    model = ir.load(path)
    tune(model)
    if len(model.graph.outputs) > len(_OUTPUTS):
        _choose_a_way(model.graph)
    ir.save(model, path)


def _choose_a_way(graph: ir.Graph) -> None:
    """Moves what only one half of the outputs needs into a branch of an `If`."""
    told, untold = graph.outputs[: len(_OUTPUTS)], graph.outputs[len(_OUTPUTS) :]
    graph.outputs.clear()
    shared = _needed_for(told) & _needed_for(untold)
    branches = {
        "then_branch": _branch(graph, "told", told, shared),
        "else_branch": _branch(graph, "untold", untold, shared),
    }
    count = ir.node("ReduceL1", [graph.inputs[1]], {"keepdims": 0}, outputs=[ir.val(f"{ANYTHING_STATED}/count")])
    test = ir.node("Cast", count.outputs, {"to": ir.DataType.BOOL}, outputs=[ir.val(ANYTHING_STATED)])
    chosen = [ir.Value(name=name, type=like.type, shape=like.shape) for name, like in zip(_OUTPUTS, told, strict=True)]
    graph.extend([count, test, ir.node("If", test.outputs, branches, outputs=chosen)])
    graph.outputs.extend(chosen)


def _branch(graph: ir.Graph, name: str, outputs: Sequence[ir.Value], shared: set[ir.Node]) -> ir.Graph:
    own = _needed_for(outputs) - shared
    graph.remove(nodes := [node for node in graph if node in own])
    for value, output in zip(outputs, _OUTPUTS, strict=True):
        value.name = f"{name}/{output}"
    return ir.Graph([], outputs, nodes=nodes, name=name)


def _needed_for(outputs: Sequence[ir.Value]) -> set[ir.Node]:
    needed: set[ir.Node] = set()
    frontier = {node for value in outputs if (node := value.producer())}
    while frontier:
        needed |= frontier
        frontier = {earlier for node in frontier for earlier in node.predecessors()} - needed
    return needed
