"""From expectations to effects: the values that each input is set to, and the baseline that is taken away."""

from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ncg_training.attribution.checks import AttributionError, Numbers, check_count, check_tolerance, for_each_input
from ncg_training.attribution.interventions import Method
from ncg_training.attribution.network import Network
from ncg_training.attribution.result import Attribution
from ncg_training.attribution.sampling import sampled
from ncg_training.attribution.taylor import expanded

MethodName = Literal["sampling", "taylor"]
Bounds = tuple[Numbers, Numbers]

STEPS = 50
TOLERANCE = 0.01


def named_method(name: MethodName, tolerance: float) -> Method:
    check_tolerance(tolerance)
    methods: dict[str, Method] = {"sampling": partial(sampled, tolerance=tolerance), "taylor": expanded}
    if name not in methods:
        raise AttributionError(f"`method` must be 'sampling' or 'taylor', but is {name!r}.")
    return methods[name]


def effect_curves(
    network: Network, method: Method, samples: Tensor, steps: int, bounds: Bounds | None, neutral: Numbers | None
) -> Attribution:
    """The result takes the dtype, the device and the axes of `samples`."""
    values = _even_values(samples, steps, bounds)
    neutral_values = None if neutral is None else for_each_input(neutral, "baseline", samples)[:, None]
    expectations = _finite_expectations(network, method, values)
    if neutral_values is not None:
        baselines = _finite_expectations(network, method, neutral_values)[:, 0]
    else:
        baselines = torch.where(_binary(samples.flatten(1), values)[:, None], expectations[:, 0], expectations.mean(1))
    parts = values, expectations - baselines[:, None], baselines
    return Attribution(*(part.to(samples).unflatten(0, samples.shape[1:]) for part in parts))


def _even_values(samples: Tensor, steps: int, bounds: Bounds | None) -> Tensor:
    check_count(steps, "steps", least=2)
    if bounds is None:
        bounds = samples.amin(0), samples.amax(0)
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise AttributionError("`bounds` must be a pair: the lowest values and the highest.")
    low, high = (for_each_input(bound, "bounds", samples)[:, None] for bound in bounds)
    if (low > high).any():
        raise AttributionError("`bounds` must give the lowest values first, and then the highest.")
    return low.lerp(high, torch.linspace(0, 1, steps, dtype=low.dtype, device=low.device)).to(samples)


def _finite_expectations(network: Network, method: Method, values: Tensor) -> Tensor:
    device = network.samples.device
    expectations = method(network, torch.arange(len(values), device=device), values.to(device)).to(values.device)
    if len(faults := (~expectations.isfinite()).nonzero()):
        column, step, _ = faults[0].tolist()
        place = [int(index) for index in np.unravel_index(column, network.samples.shape[1:])]
        raise AttributionError(
            f"The model returns a NaN or an infinity with input {place} set to {values[column, step]:g}. "
            "Keep `data`, `bounds` and `baseline` to where it is defined."
        )
    return expectations


def _binary(rows: Tensor, values: Tensor) -> Tensor:
    """The inputs that only ever take the two ends of their range. Of just two samples that says nothing."""
    return ((rows == values[:, 0]) | (rows == values[:, -1])).all(0) & (len(rows) > 2)
