"""Doubly robust learning: each edge's average effect over all rows."""

import numpy as np
import torch
from torch import Tensor

from ncg_sdk.arrays import Flags, Floats, Indices
from ncg_training.effects.estimates import Effects
from ncg_training.effects.logistic import MODELS_AT_ONCE, Features, LogisticSolver

FOLDS = 2


def drl(
    features: Features,
    concepts: Flags,
    edges: Indices,
    seed: int = 0,
    device: str = "cpu",
    weights: Floats | None = None,
) -> Effects:
    """The average effect of each edge's parent on its child.

    `features` is `[rows, width]`, `concepts` is `[rows, concepts]` and `edges` is `[edges, 2]` of parent
    and child. `weights` is `[rows]`, for a sample in which some rows stand for more than others. With no
    controls, the child counts as false without its parent. With no treated, the effect is NaN.
    """
    rows, concepts = len(features), np.asarray(concepts, dtype=bool)
    truth = torch.tensor(np.ascontiguousarray(concepts.T), device=device)
    shares = torch.tensor(np.ones(rows) if weights is None else weights, dtype=torch.float32, device=device)
    shares /= shares.sum()
    models = _CrossFit(LogisticSolver(features, device), shares, deal_folds(concepts, seed))
    parents, children = torch.tensor(edges, device=device).T
    treated, outcomes = truth[parents], truth[children]
    sizes = torch.tensor(np.count_nonzero(concepts, axis=0), device=device)[parents]

    # An outcome that is constant in each arm needs no model, and leaves no residual for a propensity.
    values = (outcomes & treated).any(1).float() - (outcomes & ~treated).any(1).float()
    errors = torch.zeros_like(values)
    to_fit = (_varies(outcomes, treated) | _varies(outcomes, ~treated)).nonzero()[:, 0]
    # Small arms are fitted together, so that a block of them touches few rows.
    to_fit = to_fit[(sizes * len(truth) + parents)[to_fit].argsort(stable=True)]
    distinct, owners = parents[to_fit].unique_consecutive(return_inverse=True)
    propensities = torch.cat([models.predict(truth[block]) for block in distinct.split(MODELS_AT_ONCE)])

    for block, own in zip(to_fit.split(MODELS_AT_ONCE), owners.split(MODELS_AT_ONCE), strict=True):
        with_parent = _potential_outcomes(models, outcomes[block], treated[block], propensities[own])
        without = _potential_outcomes(models, outcomes[block], ~treated[block], 1 - propensities[own])
        # Each arm's mean is a probability, though weighted residuals can carry it past the ends.
        values[block] = (with_parent @ shares).clamp(0, 1) - (without @ shares).clamp(0, 1)
        gains = with_parent - without
        errors[block] = ((gains - (gains @ shares)[:, None]) * shares).norm(dim=1)
    values[sizes == 0] = errors[sizes == 0] = torch.nan
    method = (
        f"Doubly robust estimates from logistic models cross-fitted in {FOLDS} folds of {rows:,} rows, "
        f"with propensities clipped at {propensity_floor(rows):.2g}."
    )
    return Effects(values.cpu().numpy(), errors.cpu().numpy(), method)


def propensity_floor(rows: int) -> float:
    """The least propensity to divide by. No row of average weight can then move an effect by more."""
    return float(rows**-0.5)


def deal_folds(concepts: Flags, seed: int) -> Indices:
    """Each row's fold. Rows with the same concepts are dealt in turn, so rare ones reach every fold."""
    shuffle = np.random.default_rng(seed).permutation(len(concepts))
    order = np.lexsort([shuffle, *np.packbits(concepts, axis=1).T[::-1]])
    return order.argsort() % FOLDS


class _CrossFit:
    """Predicts each row with models that were fitted on the other folds."""

    def __init__(self, solver: LogisticSolver, shares: Tensor, folds: Indices) -> None:
        self._solver, self._shares = solver, shares
        self._held_out = [torch.tensor(folds == fold, device=shares.device) for fold in range(FOLDS)]
        self._designs = [solver.design[held_out] for held_out in self._held_out]

    def predict(self, targets: Tensor, arms: Tensor | None = None) -> Tensor:
        """Probabilities of `targets` on all rows, learned on the rows of `arms`. All are `[models, rows]`."""
        arms = torch.ones_like(targets) if arms is None else arms
        predictions = (targets & arms).any(1, keepdim=True).float().repeat(1, targets.shape[1])
        varies = _varies(targets, arms)
        if not varies.any():
            return predictions
        targets, arms = targets[varies], arms[varies]
        logits = predictions.new_empty(targets.shape)
        for held_out, design in zip(self._held_out, self._designs, strict=True):
            seen = (arms & ~held_out).float()
            weights = self._shares * seen
            # A mean weight of one sets the penalty against the rows that each model really has.
            weights *= seen.sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1e-30)
            logits[:, held_out] = self._solver.fit(targets, weights) @ design.T
        predictions[varies] = logits.sigmoid()
        return predictions


def _potential_outcomes(models: _CrossFit, outcomes: Tensor, arms: Tensor, propensities: Tensor) -> Tensor:
    """`[edges, rows]` whose means estimate the outcomes had every row been in `arms`."""
    expected = models.predict(outcomes, arms)
    floor = propensity_floor(outcomes.shape[1])
    return expected + arms * (outcomes.float() - expected) / propensities.clamp(min=floor)


def _varies(targets: Tensor, arms: Tensor) -> Tensor:
    return (targets & arms).any(1) & (~targets & arms).any(1)
