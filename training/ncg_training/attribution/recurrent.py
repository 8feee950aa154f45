"""Attribution by time step, where a model's outputs may feed its later inputs."""

from functools import partial

import torch
from torch import Tensor

from ncg_training.attribution.checks import AttributionError, Numbers, check_tolerance, checked_samples
from ncg_training.attribution.curves import STEPS, TOLERANCE, Bounds, MethodName, effect_curves, named_method
from ncg_training.attribution.feedback import Feedback, closed_loop, expanded_forward, run_forward
from ncg_training.attribution.network import Model, running
from ncg_training.attribution.result import Attribution
from ncg_training.attribution.sampling import shuffled


def sequence_causal_effect(
    model: Model,
    data: Numbers,
    *,
    feedback: Feedback | None = None,
    method: MethodName = "sampling",
    steps: int = STEPS,
    bounds: Bounds | None = None,
    baseline: Numbers | None = None,
    tolerance: float = TOLERANCE,
    batch_size: int | None = None,
) -> Attribution:
    """The effect of each feature at each time step on the output after the last: `[time, features, steps, outputs]`.

    `data` is `[samples, time, features]`, and `model` takes a batch of it. With `feedback`, every step after the one
    intervened on is made again from the model's output on the steps before, so the model must take shorter sequences
    too. The other arguments are those of `average_causal_effect`.
    """
    sequences = checked_samples(data, "time", "features")
    expect = named_method(method, tolerance)
    if feedback is not None:
        expect = partial(expanded_forward, feedback) if method == "taylor" else partial(run_forward, expect, feedback)
    with running(model, sequences, batch_size) as network:
        return effect_curves(network, expect, sequences, steps, bounds, baseline)


def time_lag(
    model: Model,
    data: Numbers,
    *,
    feedback: Feedback | None = None,
    tolerance: float = TOLERANCE,
    batch_size: int | None = None,
) -> int:
    """How many steps before the last the oldest one that matters lies. It is 0 if no earlier step does.

    A past matters if swapping it for another sequence's moves some output by more than `tolerance` of its standard
    deviation, in root mean square. Average effects would not do here: they cancel where steps only matter together.
    """
    check_tolerance(tolerance)
    with running(model, checked_samples(data, "time", "features"), batch_size) as network:
        sequences = network.samples[shuffled(network.samples)]
        last = sequences.shape[1] - 1
        for time in range(last):
            swapped = torch.cat([sequences[:, : time + 1].roll(1, 0), sequences[:, time + 1 :]], 1)
            function = network.function if feedback is None else closed_loop(network.function, feedback, time)
            before, after = (_outputs(function, each, network.batch_size) for each in (sequences, swapped))
            rounding = network.epsilon * before.abs().amax(0)
            if ((after - before).square().mean(0).sqrt() > tolerance * before.std(0) + rounding).any():
                return last - time
    return 0


def _outputs(function: Model, sequences: Tensor, batch_size: int) -> Tensor:
    outputs = torch.cat([function(batch.clone()) for batch in sequences.split(batch_size)])
    if not outputs.isfinite().all():
        raise AttributionError("The model returns a NaN or an infinity on a sequence, or on two joined together.")
    return outputs.double()
