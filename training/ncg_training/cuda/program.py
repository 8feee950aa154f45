"""A bundle's ONNX models as torch calls, so that the bundle alone is enough: no timm, no open_clip, no download."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor

from ncg_sdk.bundle import ANYTHING_STATED
from ncg_sdk.errors import DeviceError
from ncg_sdk.names import listing
from ncg_training.cuda.fusion import fused_nodes
from ncg_training.cuda.operators import OPERATORS

Tensors = dict[str, Tensor]


class _Step(NamedTuple):
    operator: str
    run: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]

    def apply(self, arguments: list[Any]) -> Tensors:
        result = self.run(*arguments)
        return dict(zip(self.outputs, [result] if isinstance(result, Tensor) else result, strict=True))


# Each step with the arguments that never change, and the names that no later step needs.
_Plan = list[tuple[_Step, list[Any], list[str]]]


class Program:
    """Every floating-point tensor in it is of `dtype`."""

    def __init__(self, model: Path, device: str, dtype: torch.dtype) -> None:
        graph = onnx.load(model, load_external_data=False).graph
        _leave_out_shortcut(graph)
        if unknown := sorted({node.op_type for node in graph.node} - OPERATORS.keys()):
            raise DeviceError(f"The torch runtime lacks {listing(unknown)}, which {model.name} needs.")
        self._device, self._dtype = device, dtype
        self._weights = {weight.name: self._tensor(_read(weight, model.parent)) for weight in graph.initializer}
        self._steps = [self._step(node) for node in fused_nodes(graph)]
        self._inputs = {value.name: value.type.tensor_type for value in graph.input}
        self._outputs = [value.name for value in graph.output]

    def blank_inputs(self, rows: int) -> Tensors:
        return {
            name: self._zeros((rows, *(axis.dim_value for axis in kind.shape.dim[1:])), kind.elem_type)
            for name, kind in self._inputs.items()
        }

    @torch.no_grad()
    def shaped_for(self, examples: Tensors) -> Callable[[Tensors], Tensors]:
        """For inputs of these shapes. What does not depend on their values is done now, so no call waits on the GPU."""
        known, varying = dict(self._weights), dict(examples)
        last_use = {name: step for step in self._steps for name in step.inputs}
        plan: _Plan = []
        for step in self._steps:
            tensors = len(step.inputs[: OPERATORS[step.operator].tensors])
            fixed: list[Any] = [known.get(name) for name in step.inputs[:tensors]]
            fixed += [known[name].tolist() if name else None for name in step.inputs[tensors:]]
            results = step.apply(_arguments(step, fixed, varying))
            spent = [name for name in set(step.inputs) & varying.keys() - {*self._outputs} if last_use[name] is step]
            if step.operator == "Shape" or varying.keys().isdisjoint(step.inputs):
                known |= {name: result.to(self._device) for name, result in results.items()}
            else:
                varying |= results
                plan.append((step, fixed, spent))
            for name in spent:
                del varying[name]
        outputs = {name: known.get(name) for name in self._outputs}
        return partial(_follow, plan, outputs)

    def _zeros(self, shape: tuple[int, ...], onnx_type: int) -> Tensor:
        return self._tensor(np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(onnx_type)))

    def _tensor(self, array: np.ndarray[Any, Any]) -> Tensor:
        tensor = torch.tensor(array, device=self._device)
        tensor = tensor.to(self._dtype) if tensor.is_floating_point() else tensor
        is_kernel = tensor.ndim == 4 and tensor.is_floating_point()
        return tensor.contiguous(memory_format=torch.channels_last) if is_kernel else tensor

    def _step(self, node: onnx.NodeProto) -> _Step:
        values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
        if node.op_type == "Cast":
            attributes["to"] = self._zeros((), values["to"]).dtype
        return _Step(node.op_type, partial(OPERATORS[node.op_type].run, **attributes), [*node.input], [*node.output])


def _leave_out_shortcut(graph: onnx.GraphProto) -> None:
    """A CUDA graph cannot branch."""
    nodes = []
    for node in graph.node:
        if node.op_type == "If" and node.input == [ANYTHING_STATED]:
            told = onnx.helper.get_node_attr_value(node, "then_branch")
            renamed = zip(told.output, node.output, strict=True)
            nodes += [*told.node, *(onnx.helper.make_node("Identity", [old.name], [new]) for old, new in renamed)]
        elif not node.output[0].startswith(ANYTHING_STATED):
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _read(weight: onnx.TensorProto, folder: Path) -> np.ndarray[Any, Any]:
    """onnx's own reader refuses a file with hard links, as a deduplicated bundle has."""
    if not (place := {entry.key: entry.value for entry in weight.external_data}):
        return onnx.numpy_helper.to_array(weight)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(weight.data_type)
    return np.memmap(folder / place["location"], dtype, "r", int(place.get("offset", 0)), tuple(weight.dims))


def _arguments(step: _Step, fixed: list[Any], varying: Tensors) -> list[Any]:
    return [varying.get(name, value) for name, value in zip(step.inputs, fixed, strict=True)]


def _follow(plan: _Plan, outputs: dict[str, Any], inputs: Tensors) -> Tensors:
    varying = dict(inputs)
    for step, fixed, spent in plan:
        varying |= step.apply(_arguments(step, fixed, varying))
        for name in spent:  # So that a later step can have its memory.
            del varying[name]
    return {name: varying.get(name, fixed).float().contiguous() for name, fixed in outputs.items()}
