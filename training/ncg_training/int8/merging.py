"""Averaging the tokens that are most alike (after ToMe), in ONNX operators."""

from typing import Any

import numpy as np
from onnxscript import ir

from ncg_training.int8.editing import Builder, constant, integers

_FAR = 1e12


def merged(op: Builder, x: ir.Value, tokens: int, kept: int) -> tuple[ir.Value, ir.Value]:
    """From `tokens` to `kept`, and how many each of those stands for, `[images, kept, 1]`."""
    products = op.MatMul(x, _transposed(op, x))
    diagonal = constant(op, np.arange(tokens)[:, None] * (tokens + 1), np.int64)
    squares = op.Gather(op.Flatten(products), diagonal, axis=1)
    halves = op.Sub(squares, products)
    members = _members(op, op.Add(halves, _transposed(op, halves)), tokens, kept)
    sizes = _row_sums(op, members)
    shares = op.Div(members, sizes)

    # An average is shorter than its members, and what later layers add would count for too much beside it.
    wanted = _row_sums(op, op.Mul(shares, _transposed(op, op.Sqrt(squares))))
    means = op.MatMul(shares, x)
    length = op.Sqrt(op.Max(op.ReduceSumSquare(means, integers(op, 2)), constant(op, 1 / _FAR)))
    return op.Mul(means, op.Div(wanted, length)), sizes


def _members(op: Builder, distances: ir.Value, tokens: int, kept: int) -> Any:
    """`[images, kept, tokens]`. The tokens least like any before them lead, and each other joins its nearest."""
    rules = np.zeros((tokens, tokens))
    rules[0] = rules[:, 0] = _FAR  # The class token stays alone and first.
    np.fill_diagonal(rules, -_FAR)  # A leader joins itself, even if it has a twin.
    distances = op.Add(distances, constant(op, rules))
    novelty = op.ReduceMin(op.Add(distances, constant(op, np.tri(tokens).T * _FAR**2)), integers(op, 2))
    _, leaders = op.TopK(novelty, integers(op, kept), axis=1, _outputs=2)
    nearest = op.ArgMin(op.GatherND(distances, leaders, batch_dims=1), axis=1)
    return op.Cast(op.Equal(nearest, constant(op, np.arange(kept)[:, None], np.int64)), to=ir.DataType.FLOAT)


def _row_sums(op: Builder, x: ir.Value) -> Any:
    return op.ReduceSum(x, integers(op, 2))


def _transposed(op: Builder, x: ir.Value) -> Any:
    return op.Transpose(x, perm=[0, 2, 1])
