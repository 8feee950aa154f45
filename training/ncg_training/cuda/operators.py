"""The ONNX operators that encoders and reasoners export to, in torch. Attributes arrive as keywords."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Ints = list[int]


class Operator(NamedTuple):
    """Inputs after the first `tensors` are shapes, axes and the like, and arrive as Python numbers or lists."""

    run: Callable[..., Any]
    tensors: int | None = None


def _padded(x: Tensor, pads: Ints, value: float = 0) -> tuple[Tensor, Ints]:
    """torch's windows pad both ends alike, so any other padding is done first."""
    if pads[:2] == pads[2:]:
        return x, pads[:2]
    return functional.pad(x, (pads[1], pads[3], pads[0], pads[2]), value=value), [0, 0]


def _conv(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, pads: Ints, strides: Ints, dilations: Ints, **rest: Any
) -> Tensor:
    x, padding = _padded(x, pads)
    return functional.conv2d(x, weight, bias, strides, padding, dilations, rest["group"])


def _conv_relu(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None = None, **conv: Any) -> Tensor:
    """Not ONNX's own: see `fusion`. The residual has the result's shape."""
    x, padding = _padded(x, conv["pads"])
    window = conv["strides"], padding, conv["dilations"], conv["group"]
    if not x.is_cuda:
        return torch.relu(functional.conv2d(x, weight, bias, *window) + (0 if residual is None else residual))
    if residual is None:
        return torch.cudnn_convolution_relu(x, weight, bias, *window)
    return torch.cudnn_convolution_add_relu(x, weight, residual, 1, bias, *window)


def _max_pool(x: Tensor, *, kernel_shape: Ints, pads: Ints, strides: Ints, dilations: Ints, **rest: Any) -> Any:
    x, padding = _padded(x, pads, -torch.inf)
    return functional.max_pool2d(x, kernel_shape, strides, padding, dilations, bool(rest["ceil_mode"]))


def _average_pool(x: Tensor, *, kernel_shape: Ints, pads: Ints, strides: Ints, **rest: Any) -> Tensor:
    x, padding = _padded(x, pads)
    return functional.avg_pool2d(
        x, kernel_shape, strides, padding, *map(bool, (rest["ceil_mode"], rest["count_include_pad"]))
    )


def _batch_norm(x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, **rest: Any) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, bias, eps=rest["epsilon"])


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, **rest: Any) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], scale, bias, rest.get("epsilon", 1e-5))


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float = 1, beta: float = 1, **rest: Any) -> Tensor:
    a, b = a.T if rest.get("transA") else a, b.T if rest.get("transB") else b
    return alpha * (a @ b) if c is None else torch.addmm(c, a, b, alpha=alpha, beta=beta)


def _running_total(x: Tensor, axis: int, **_: Any) -> Tensor:
    """Only along the last axis does a GPU share one total among its threads."""
    return x.movedim(axis, -1).cumsum(-1).movedim(-1, axis)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _reduce(how: Callable[..., Tensor], x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, **_: Any) -> Tensor:
    return how(x, dim=axes or tuple(range(x.ndim)), keepdim=bool(keepdims))


def _reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([side if side or allowzero else x.shape[axis] for axis, side in enumerate(shape)])


def _unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return reduce(torch.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes), x)


def _slice(x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Tensor:
    for position, (start, end) in enumerate(zip(starts, ends, strict=True)):
        x = torch.ops.aten.slice(x, axes[position] if axes else position, start, end, steps[position] if steps else 1)
    return x


def _split(x: Tensor, sizes: Ints | None = None, *, axis: int = 0, num_outputs: int = 1) -> Sequence[Tensor]:
    return x.split_with_sizes(sizes, axis) if sizes else x.chunk(num_outputs, axis)


def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis %= x.ndim
    chosen = x.index_select(axis, indices.flatten() % x.shape[axis])
    return chosen.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _pad(x: Tensor, pads: Ints, value: float | None = None, *, mode: str = "constant") -> Tensor:
    last_axis_first = [pad for axis in reversed(range(x.ndim)) for pad in pads[axis :: x.ndim]]
    return functional.pad(x, last_axis_first, mode, value)


def _scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    return {"none": x.scatter, "add": x.scatter_add}[reduction](axis, indices, updates)


OPERATORS = {
    "Add": Operator(operator.add),
    "And": Operator(operator.and_),
    "AveragePool": Operator(_average_pool),
    "BatchNormalization": Operator(_batch_norm),
    "Cast": Operator(lambda x, to, **_: x.to(to)),
    "Clip": Operator(torch.clamp, 1),
    "Concat": Operator(lambda *parts, axis: torch.cat(parts, axis)),
    "ConstantOfShape": Operator(torch.zeros, 0),
    "Conv": Operator(_conv),
    "ConvRelu": Operator(_conv_relu),
    "CumSum": Operator(_running_total, 1),
    "Div": Operator(_divide),
    "Equal": Operator(operator.eq),
    "Erf": Operator(torch.erf),
    "Exp": Operator(torch.exp),
    "Expand": Operator(lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)), 1),
    "Gather": Operator(_gather),
    "Gelu": Operator(functional.gelu),
    "Gemm": Operator(_gemm),
    "Greater": Operator(operator.gt),
    "GreaterOrEqual": Operator(operator.ge),
    "HardSigmoid": Operator(lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1)),
    "HardSwish": Operator(functional.hardswish),
    "Identity": Operator(lambda x: x),
    "LayerNormalization": Operator(_layer_norm),
    "LessOrEqual": Operator(operator.le),
    "Log": Operator(torch.log),
    "LogSoftmax": Operator(lambda x, axis=-1: x.log_softmax(axis)),
    "MatMul": Operator(torch.matmul),
    "Max": Operator(torch.maximum),
    "MaxPool": Operator(_max_pool),
    "Min": Operator(torch.minimum),
    "Mul": Operator(operator.mul),
    "Neg": Operator(operator.neg),
    "Not": Operator(torch.logical_not),
    "Or": Operator(operator.or_),
    "Pad": Operator(_pad, 1),
    "Pow": Operator(operator.pow),
    "Range": Operator(torch.arange, 0),
    "Reciprocal": Operator(torch.reciprocal),
    "ReduceL2": Operator(partial(_reduce, torch.linalg.vector_norm), 1),
    "ReduceMean": Operator(partial(_reduce, torch.mean), 1),
    "ReduceSum": Operator(partial(_reduce, torch.sum), 1),
    "Relu": Operator(torch.relu),
    "Reshape": Operator(_reshape, 1),
    "ScatterElements": Operator(_scatter_elements),
    "ScatterND": Operator(lambda x, indices, updates: x.index_put(indices.unbind(-1), updates)),
    "Shape": Operator(lambda x, start=0, end=None: torch.tensor(x.shape[start:end])),
    "Sigmoid": Operator(torch.sigmoid),
    "Slice": Operator(_slice, 1),
    "Softmax": Operator(lambda x, axis=-1: x.softmax(axis)),
    "Softplus": Operator(functional.softplus),
    "Split": Operator(_split, 1),
    "Sqrt": Operator(torch.sqrt),
    "Squeeze": Operator(lambda x, axes=None: x.squeeze(axes) if axes else x.squeeze(), 1),
    "Sub": Operator(operator.sub),
    "Tanh": Operator(torch.tanh),
    "Transpose": Operator(lambda x, perm: x.permute(perm)),
    "Unsqueeze": Operator(_unsqueeze, 1),
    "Where": Operator(torch.where),
}
