"""Propensity score matching: each edge's effect on the treated."""

import numpy as np
import torch
from numpy.typing import NDArray

from ncg_sdk.arrays import Flags, Indices
from ncg_training.effects.estimates import Effects
from ncg_training.effects.logistic import MODELS_AT_ONCE, Features, LogisticSolver

Doubles = NDArray[np.float64]


def psm(features: Features, concepts: Flags, edges: Indices, seed: int = 0, device: str = "cpu") -> Effects:
    """The effect of each edge's parent on its child, among the rows where the parent is true.

    `features` is `[rows, width]`, `concepts` is `[rows, concepts]` and `edges` is `[edges, 2]` of parent
    and child. With no controls, the child counts as false without its parent. With no treated, the effect
    is NaN.
    """
    truth = np.ascontiguousarray(concepts.T, dtype=bool)
    values, errors = np.full((2, len(edges)), np.nan, np.float32)
    to_match: dict[int, list[int]] = {}
    for edge, (parent, child) in enumerate(edges.tolist()):
        treated, controls = truth[child, truth[parent]], truth[child, ~truth[parent]]
        if not treated.size:
            continue
        if controls.any() and not controls.all():
            to_match.setdefault(parent, []).append(edge)
        else:  # Every match would give the same outcome.
            values[edge] = treated.mean() - controls.any()
            errors[edge] = treated.std() / treated.size**0.5

    solver = LogisticSolver(features, device)
    # Rows with equal features would otherwise all be matched to the same control.
    tie_breaks = 1e-9 * np.random.default_rng(seed).random(len(features))
    for start in range(0, len(to_match), MODELS_AT_ONCE):
        parents = list(to_match)[start : start + MODELS_AT_ONCE]
        targets = torch.tensor(truth[parents], dtype=torch.float32, device=device)
        logits = solver.fit(targets, torch.ones_like(targets)) @ solver.design.T
        for parent, propensity in zip(parents, logits.cpu().double().sigmoid().numpy(), strict=True):
            own = to_match[parent]
            values[own], errors[own] = _match(propensity + tie_breaks, truth[parent], truth[edges[own, 1]])
    return Effects(values, errors, "Each treated row was matched to the control of nearest propensity.")


def _match(propensity: Doubles, treated: Flags, outcomes: Flags) -> tuple[Doubles, Doubles]:
    """The effects of one treatment on `outcomes`, which are `[children, rows]`, and their errors."""
    controls = np.flatnonzero(~treated)[propensity[~treated].argsort()]
    midpoints = (propensity[controls[1:]] + propensity[controls[:-1]]) / 2
    nearest = np.searchsorted(midpoints, propensity[treated])
    control_outcomes = outcomes[:, controls].astype(np.float64)
    differences = outcomes[:, treated] - control_outcomes[:, nearest]

    # A control that is used again repeats its noise. Its neighbours in propensity show how much that is.
    uses = np.bincount(nearest, minlength=len(controls))
    steps = np.pad(np.diff(control_outcomes) ** 2, [(0, 0), (1, 1)], mode="edge")
    noise = (steps[:, 1:] + steps[:, :-1]) / 4
    variance = len(nearest) * differences.var(1) + (noise * uses * (uses - 1)).sum(1)
    return differences.mean(1), np.sqrt(variance) / len(nearest)
