"""Many logistic regressions on the same features, solved side by side."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Features = NDArray[np.floating]

LOGIT_SCALE = 4.0
TOLERANCE = 0.03
MAX_STEPS = 300
# Enough models for a matrix product to run at full speed, and few enough to bound the memory.
MODELS_AT_ONCE = 96


def design_matrix(features: Features, device: str = "cpu") -> Tensor:
    """`[rows, width + 1]`: standardised features and a constant.

    They are scaled so that, under a unit penalty, the features' and the constant's parts of a logit each
    have a prior deviation of `LOGIT_SCALE`. One penalty then suits every width.
    """
    rows, width = features.shape
    design = torch.full((rows, width + 1), LOGIT_SCALE, device=device)
    columns = design[:, :width].copy_(torch.from_numpy(np.array(features)))
    if not columns.sum().isfinite():
        raise ValueError("The features hold NaN or infinity.")
    columns -= columns[0].clone()  # A constant column becomes exactly zero, whatever the mean's rounding.
    columns -= columns.mean(0)
    deviation = columns.square().mean(0).sqrt()
    columns *= torch.where(deviation > 0, LOGIT_SCALE / (deviation * width**0.5), 0)
    return design


def fit_logistic(design: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Coefficients `[models, columns]` that minimise the weighted log loss plus half their squared norm.

    `targets` and `weights` are `[models, rows]`, and a weight of zero hides a row from a model.
    The method is conjugate gradients, with a direction and a step for each model.
    """
    used = weights.any(0)
    if not used.all():
        design, targets, weights = design[used], targets[:, used], weights[:, used]
    positives = weights * targets
    solved = design.new_zeros(len(targets), design.shape[1])
    active = torch.arange(len(targets), device=design.device)

    coefficients = torch.zeros_like(solved)
    coefficients[:, -1] = ((positives.sum(1) + 0.5) / (weights.sum(1) + 1)).logit() / LOGIT_SCALE
    logits = coefficients @ design.T
    direction, previous = torch.zeros_like(solved), torch.ones_like(solved)
    for _ in range(MAX_STEPS):
        probabilities = logits.sigmoid()
        expected = weights * probabilities
        gradient = torch.addmm(coefficients, expected - positives, design)
        solved[active] = coefficients
        # The unit penalty makes the gradient's norm a bound on the distance to the optimum.
        unsolved = gradient.norm(dim=1) > TOLERANCE
        if not unsolved.any():
            break

        momentum = _dot(gradient, gradient - previous) / _dot(previous, previous).clamp(min=1e-12)
        direction, previous = momentum.clamp(min=0) * direction - gradient, gradient
        change = direction @ design.T
        curvature = torch.addcmul(expected, expected, probabilities, value=-1)
        step = _safe_newton_step(gradient, direction, change, curvature) * unsolved[:, None]
        coefficients.addcmul_(step, direction)
        logits.addcmul_(step, change)

        if unsolved.float().mean() < 0.75:
            state = active, coefficients, logits, direction, previous, weights, positives
            active, coefficients, logits, direction, previous, weights, positives = (
                part[unsolved] for part in state
            )
    return solved


def _safe_newton_step(gradient: Tensor, direction: Tensor, change: Tensor, curvature: Tensor) -> Tensor:
    """`[models, 1]` steps along `direction`, a unit of which adds `change` to the logits.

    The log loss's curvature grows by at most `e` for each unit that a logit moves. The step minimises
    the bound that follows, so it always descends and no loss has to be evaluated.
    """
    squares = change.square()
    newton = -_dot(gradient, direction) / (_dot(curvature, squares) + _dot(direction, direction) + 1e-12)
    reach = (squares * curvature.sign()).amax(1, keepdim=True).sqrt() + 1e-12
    return newton.sign() * (reach * newton.abs()).log1p() / reach


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
