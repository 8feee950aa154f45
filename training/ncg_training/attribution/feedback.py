"""Carrying an intervention forward, through outputs that feed later inputs."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ncg_training.attribution.checks import AttributionError
from ncg_training.attribution.interventions import Method, intervened
from ncg_training.attribution.network import Model, Network
from ncg_training.attribution.taylor import expanded

Feedback = Callable[[Tensor, Tensor], Tensor]
"""From the latest outputs, `[n, outputs]`, and the next step as recorded, `[n, features]`, to the step to use."""


def closed_loop(function: Model, feedback: Feedback, time: int) -> Model:
    """The model's last output when it makes the steps after `time` itself."""
    return lambda sequences: function(_continued(function, feedback, time, sequences))


def run_forward(method: Method, feedback: Feedback, network: Network, inputs: Tensor, values: Tensor) -> Tensor:
    """`method` on the closed loop, one time step after another."""
    features = network.samples.shape[2]
    curves = []
    for time, step in enumerate(zip(inputs.split(features), values.split(features), strict=True)):
        curves.append(method(replace(network, function=closed_loop(network.function, feedback, time)), *step))
    return torch.cat(curves)


def expanded_forward(feedback: Feedback, network: Network, inputs: Tensor, values: Tensor) -> Tensor:
    """The expansion about the mean and covariance of the intervened sequences, which each intervention has anew."""

    def expectation(column: Tensor, value: Tensor) -> Tensor:
        time = int(column) // network.samples.shape[2]
        sequences = intervened(network.rows, column, value).view_as(network.samples)
        parts = sequences.split(network.batch_size)
        carried = torch.cat([_continued(network.function, feedback, time, part) for part in parts])
        if not carried.isfinite().all():  # They have no covariance. The caller names the intervention at fault.
            return carried.new_full([1, 1, network.outputs], torch.nan, dtype=torch.float64)
        return expanded(replace(network, samples=carried), column, value[None])

    pairs = zip(inputs.repeat_interleave(values.shape[1]), values.to(network.samples).flatten(), strict=True)
    return torch.cat([expectation(column[None], value[None]) for column, value in pairs]).view(*values.shape, -1)


def _continued(function: Model, feedback: Feedback, time: int, sequences: Tensor) -> Tensor:
    steps = list(sequences[:, : time + 1].unbind(1))
    for recorded in sequences[:, time + 1 :].unbind(1):
        step = feedback(function(torch.stack(steps, 1)), recorded)
        if not isinstance(step, Tensor) or step.shape != recorded.shape:
            given = list(step.shape) if isinstance(step, Tensor) else type(step).__name__
            raise AttributionError(f"`feedback` must return the next step, {list(recorded.shape)}, not {given}.")
        steps.append(step.to(recorded))
    return torch.stack(steps, 1)
