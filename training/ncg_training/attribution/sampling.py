"""The interventional expectation by its definition: set the input in every sample, and average the outputs.

A large problem takes a short cut. A few pilot samples are run at every value, which gives a curve its shape. The
rest are run at a few of the values, the knots, where they show how far off the pilots are; that gap is
interpolated. On a quadratic the gap is a straight line, so nothing is lost. Otherwise the knots double until the
curve has settled or every value is one.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from ncg_training.attribution.interventions import mean_output
from ncg_training.attribution.network import Network

SMALL_PROBLEM = 2**19  # Samples times inputs times steps. So little work is not worth any error.
PILOT_GROUPS = 8
FEWEST_PILOTS, MOST_PILOTS = 64, 400  # More would cost more than the knots that they save.
SAMPLES_PER_PILOT = 16
FEWEST_KNOTS = 5
INPUTS_AT_ONCE = 64


def sampled(network: Network, inputs: Tensor, values: Tensor, *, tolerance: float) -> Tensor:
    rows, steps = network.rows, values.shape[1]
    saves_little = steps < 2 * FEWEST_KNOTS or len(rows) < 2 * FEWEST_PILOTS
    if tolerance == 0 or saves_little or rows.numel() * steps <= SMALL_PROBLEM:
        return mean_output(network, inputs, values, rows)
    count = min(max(FEWEST_PILOTS, len(rows) // SAMPLES_PER_PILOT), MOST_PILOTS) // PILOT_GROUPS * PILOT_GROUPS
    pilot_rows, rest = rows[shuffled(rows)].tensor_split([count])
    blocks = zip(inputs.split(INPUTS_AT_ONCE), values.split(INPUTS_AT_ONCE), strict=True)
    return torch.cat([_refined(network, *block, pilot_rows, rest, tolerance) for block in blocks])


def shuffled(samples: Tensor) -> Tensor:
    """An order for the samples that is the same in every call, and leaves torch's own generator alone."""
    return torch.randperm(len(samples), generator=torch.Generator().manual_seed(0), device="cpu").to(samples.device)


def _refined(
    network: Network, inputs: Tensor, values: Tensor, pilot_rows: Tensor, rest: Tensor, tolerance: float
) -> Tensor:
    pilots = torch.stack([mean_output(network, inputs, values, group) for group in pilot_rows.chunk(PILOT_GROUPS)])
    rough, share_of_rest = pilots.mean(0), len(rest) / len(network.rows)
    curves, gaps = rough.clone(), torch.zeros_like(rough)
    unsettled = torch.arange(len(inputs), device=rest.device)
    for knots, new in _doubling_knots(values.shape[1], rest.device):
        places = unsettled[:, None], new
        gaps[places] = share_of_rest * (mean_output(network, inputs[unsettled], values[places], rest) - rough[places])
        if not (seen := rough + gaps).isfinite().all():  # A spline would hide at which value the model failed.
            return seen
        spline = _spline(knots, values.shape[1])
        better = rough[unsettled] + spline @ gaps[unsettled][:, knots]
        # The first sign of error catches samples unlike any pilot; the second, shapes that fall between the knots.
        change = (better - curves[unsettled]).abs()
        standard_error = (pilots - spline @ pilots[:, :, knots])[:, unsettled].std(0) / PILOT_GROUPS**0.5
        curves[unsettled] = better
        if len(knots) >= FEWEST_KNOTS:
            rounding = network.epsilon * better.abs().amax(1)
            allowed = tolerance * (better.amax(1) - better.amin(1)) + rounding
            unsettled = unsettled[(torch.maximum(change, 2 * standard_error).amax(1) > allowed).any(1)]
        if not len(unsettled):
            break
    return curves


def _doubling_knots(steps: int, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """The indices of the knots, and of those among them that are new: 3, 5, 9 and so on up to all `steps`."""
    known = torch.zeros(0, dtype=torch.long, device=device)
    intervals = 2
    while len(known) < steps:
        knots = (torch.arange(intervals + 1, device=device) * (steps - 1) // intervals).unique()
        yield knots, knots[~torch.isin(knots, known)]
        known, intervals = knots, 2 * intervals


def _spline(knots: Tensor, steps: int) -> Tensor:
    """The matrix `[steps, knots]` that draws a cubic spline through heights at the knots."""
    weights = CubicSpline(knots.tolist(), np.eye(len(knots)))(np.arange(steps))
    return torch.from_numpy(weights).to(knots.device)
