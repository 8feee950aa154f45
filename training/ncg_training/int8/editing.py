"""Reading and extending an ONNX graph."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import ArrayLike
from onnx_ir.passes import common as passes
from onnxscript import ir

from ncg_sdk.arrays import Floats, Pixels

ONNXRUNTIME = "com.microsoft"
TINY = 1e-20  # The least step, which keeps a division by it finite.
SMALL_MAP = 256  # Pixels, at most.

Builder = Any  # Makes a node of whichever operator is called as a method, and returns its output.


class Before:
    """A builder like that of onnxscript's rewriter, whose nodes go into the graph just before `node`."""

    def __init__(self, node: ir.Node) -> None:
        self._node = node

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: ir.Value | None, _domain: str = "", _outputs: int = 1, **attributes: Any) -> Any:
            node = ir.node(operator, inputs, attributes, domain=_domain, num_outputs=_outputs)
            self._node.prepend(node)
            return node.outputs[0] if _outputs == 1 else node.outputs

        return add


def constant(op: Builder, values: ArrayLike, dtype: type = np.float32) -> ir.Value:
    value: ir.Value = op.Constant(value=ir.tensor(np.asarray(values, dtype)))
    return value


def assign(node: ir.Node, index: int, values: ArrayLike) -> ir.Value:
    """Gives `node` a new constant as that input, since the exporter lets nodes share equal ones."""
    node.resize_inputs(max(index + 1, len(node.inputs)))
    node.replace_input_with(index, value := constant(Before(node), values))
    return value


def integers(op: Builder, *values: int) -> ir.Value:
    return constant(op, values, np.int64)


def normalised(op: Builder, image: Any, mean: Any, std: Any) -> Any:
    """How every exported encoder begins."""
    return op.Div(op.Sub(op.Cast(op.Transpose(image, perm=[0, 3, 1, 2]), to=ir.DataType.FLOAT), mean), std)


def is_constant(value: ir.Value | None) -> bool:
    return value is not None and ir.convenience.get_const_tensor(value) is not None


def only_x_varies(_: object, x: ir.Value, **others: ir.Value) -> bool:
    """A condition for a rewrite rule."""
    return all(map(is_constant, others.values()))


def array(value: ir.Value | None) -> Floats:
    tensor = ir.convenience.get_const_tensor(value) if value else None
    assert tensor is not None
    return tensor.numpy()


def rank(value: ir.Value | None) -> int | None:
    return None if value is None or value.shape is None else len(value.shape)


def is_linear(node: ir.Node) -> bool:
    """Whether it is a product with a matrix of weights."""
    return node.op_type == "MatMul" and is_constant(node.inputs[1]) and array(node.inputs[1]).ndim == 2


def is_convolution(node: ir.Node) -> bool:
    """Whether it is one over two dimensions, with fixed weights."""
    return node.op_type == "Conv" and all(map(is_constant, node.inputs[1:])) and array(node.inputs[1]).ndim == 4


def bias_of(product: ir.Node) -> ir.Node | None:
    """The Add that completes a linear layer."""
    match product.successors():
        case [add] if add.op_type == "Add" and is_constant(add.inputs[1]):
            return add if array(add.inputs[1]).shape == array(product.inputs[1]).shape[1:] else None
    return None


def input_names(nodes: Iterable[ir.Node]) -> list[str]:
    """Of the first input of each."""
    return [str(value.name) for node in nodes if (value := node.inputs[0])]


def load(path: Path) -> ir.Model:
    model = ir.load(path)
    ir.external_data.load_to_model(model)
    return model


def save(model: ir.Model, output: Path) -> None:
    passes.RemoveUnusedNodesPass()(model)
    passes.NameFixPass()(model)
    passes.LiftConstantsToInitializersPass()(model)
    ir.save(model, output)


def observe(encoder: Path, names: list[str], images: Iterable[Pixels]) -> Iterator[list[Floats]]:
    """For each image, the tensors of those names."""
    model = onnx.load(encoder)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return (session.run(names, {"image": image[None]}) if names else [] for image in images)
