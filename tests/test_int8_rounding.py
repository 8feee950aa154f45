"""Rounding weights to eight bits."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ncg_training.int8.rounding import round_together, weight_steps


def layer(rows, seed):
    """Weights in steps, and inputs that mostly vary together."""
    rng = np.random.default_rng(seed)
    weight = rng.normal(size=(rows, 20)).astype(np.float32)
    inputs = rng.normal(size=(2000, 4)) @ rng.normal(size=(4, rows)) + rng.normal(0, 0.05, (2000, rows))
    return weight / weight_steps(weight), inputs.astype(np.float32)


@given(st.integers(1, 300), st.integers(0, 99))
def test_no_two_neighbours_can_saturate_however_far_errors_push_them(rows, seed):
    wanted, inputs = layer(rows, seed)
    levels = round_together(2 * wanted, inputs.T @ inputs)
    pairs = np.pad(levels, [(0, rows % 2), (0, 0)]).reshape(-1, 2, levels.shape[1])
    assert np.array_equal(levels, levels.astype(np.int8))
    assert 255 * np.abs(pairs.sum(1)).max() < 2**15


def test_errors_cancel_where_inputs_vary_together():
    wanted, inputs = layer(300, seed=0)
    together, alone = round_together(wanted, inputs.T @ inputs), np.rint(wanted)
    assert np.linalg.norm(inputs @ (together - wanted)) < 0.2 * np.linalg.norm(inputs @ (alone - wanted))
    assert np.array_equal(round_together(wanted, np.eye(300, dtype=np.float32)), alone)
