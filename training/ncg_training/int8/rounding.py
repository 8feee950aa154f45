"""Weights `[inputs, outputs]` in eight bits, as finely as every CPU allows.

A CPU without VNNI adds the products of two neighbouring rows in 16 bits, so their levels may sum to 128 at most.
"""

import numpy as np
from scipy import linalg

from ncg_sdk.arrays import Floats
from ncg_training.int8.editing import TINY

_MOST_FOR_A_PAIR, _MOST_FOR_ONE = 128, 127
_BLOCK = 128


def weight_steps(weight: Floats, rounding_error: float = 0.5) -> Floats:
    """For each column, the finest step that cannot saturate, if rounding moves a weight by at most so many steps."""
    pairs = np.pad(weight, [(0, len(weight) % 2), (0, 0)]).reshape(-1, 2, weight.shape[1])
    peaks = np.maximum(np.abs(pairs.sum(1)).max(0), np.abs(weight).max(0))
    return np.asarray(peaks.clip(min=TINY) / (_MOST_FOR_A_PAIR - 2 * rounding_error), np.float32)


def round_together(wanted: Floats, covariance: Floats) -> Floats:
    """To whole levels, last row first. Each makes up for the errors of those whose inputs vary with its own (GPTQ)."""
    root = linalg.cholesky(covariance, lower=True)
    sway = (root / root.diagonal()).T
    levels, errors = np.zeros((len(wanted) + 1, wanted.shape[1]), np.float32), np.zeros_like(wanted)
    for end in range(len(wanted), 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        aims = wanted[start:end] + sway[start:end, end:] @ errors[end:]
        for row in reversed(range(start, end)):
            aim = np.rint(aims[row - start] + sway[row, row:end] @ errors[row:end])
            partner = levels[row ^ 1]  # Still zero, if its turn has not come.
            pair = (aim + partner).clip(-_MOST_FOR_A_PAIR, _MOST_FOR_A_PAIR)
            levels[row] = (pair - partner).clip(-_MOST_FOR_ONE, _MOST_FOR_ONE)
            errors[row] = wanted[row] - levels[row]
    return levels[:-1]
