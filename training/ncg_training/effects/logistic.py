"""Many logistic regressions on the same features, solved side by side."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Features = NDArray[np.floating]

LOGIT_SCALE = 4.0
# How near to its optimum a fit stops, in posterior standard deviations.
TOLERANCE = 0.02
MAX_STEPS = 200
PRINCIPAL_AXES = 64
# Enough models for a matrix product to run at full speed, and few enough to bound the memory.
MODELS_AT_ONCE = 64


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


class LogisticSolver:
    """Conjugate gradients with a direction and a step for each model, and one shared preconditioner."""

    def __init__(self, features: Features, device: str = "cpu") -> None:
        self.design = design_matrix(features, device)
        self._variances, self._axes = _principal_axes(self.design)

    def fit(self, targets: Tensor, weights: Tensor) -> Tensor:
        """Coefficients `[models, columns]` that minimise the weighted log loss plus half their squared norm.

        `targets` and `weights` are `[models, rows]`, and a weight of zero hides a row from a model.
        """
        used = weights.any(0)
        design, weights = self.design[used], weights[:, used]
        positives = weights * targets[:, used]
        solved = design.new_zeros(len(targets), design.shape[1])
        active = torch.arange(len(targets), device=design.device)

        coefficients, direction, last_gradient = (torch.zeros_like(solved) for _ in range(3))
        last_distance = torch.ones_like(solved[:, :1])
        coefficients[:, -1] = ((positives.sum(1) + 0.5) / (weights.sum(1) + 1)).logit() / LOGIT_SCALE
        logits = LOGIT_SCALE * coefficients[:, -1:].expand_as(weights)
        for _ in range(MAX_STEPS):
            probabilities = logits.sigmoid()
            expected = weights * probabilities
            curvature = torch.addcmul(expected, expected, probabilities, value=-1)
            gradient = torch.addmm(coefficients, expected - positives, design)
            newton = self._divide_by_hessian(gradient, curvature)
            distance = _dot(gradient, newton)
            unsolved = distance[:, 0] > TOLERANCE**2
            if not unsolved.any():
                break

            momentum = _dot(newton, gradient - last_gradient) / last_distance.clamp(min=1e-12)
            direction = momentum.clamp(min=0) * direction - newton
            change = direction @ design.T
            step = _safe_step(gradient, direction, change, curvature) * unsolved[:, None]
            coefficients.addcmul_(step, direction)
            logits.addcmul_(step, change)
            last_gradient, last_distance = gradient, distance

            if unsolved.float().mean() < 0.75:
                solved[active] = coefficients
                active, weights, positives, logits = (x[unsolved] for x in (active, weights, positives, logits))
                state = coefficients, direction, last_gradient, last_distance
                coefficients, direction, last_gradient, last_distance = (x[unsolved] for x in state)
        solved[active] = coefficients
        return solved

    def _divide_by_hessian(self, gradient: Tensor, curvature: Tensor) -> Tensor:
        """Approximately: as if each model's `curvature` were spread evenly over all rows."""
        gains = 1 / (1 + curvature.sum(1, keepdim=True) * self._variances)
        beyond = gains[:, :1]  # The weakest axis stands for all that were left out.
        return beyond * gradient + (gradient @ self._axes * (gains - beyond)) @ self._axes.T


def _principal_axes(design: Tensor) -> tuple[Tensor, Tensor]:
    """The largest second moments `[axes]`, ascending, and their axes `[columns, axes]`."""
    start = torch.randn(design.shape[1], PRINCIPAL_AXES, generator=torch.Generator().manual_seed(0))
    basis = start.to(design.device)
    for _ in range(3):
        basis = torch.linalg.qr(design.T @ (design @ basis)).Q
    projected = design @ basis
    variances, rotation = torch.linalg.eigh(projected.T @ projected / len(design))
    return variances.clamp(min=0), basis @ rotation


def _safe_step(gradient: Tensor, direction: Tensor, change: Tensor, curvature: Tensor) -> Tensor:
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
