"""Attribution over time, with and without feedback."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from ncg_training.attribution import AttributionError, average_causal_effect, sequence_causal_effect, time_lag

each_method = pytest.mark.parametrize("method", ["sampling", "taylor"])
SEQUENCES = torch.randn(40, 4, 2, generator=torch.Generator().manual_seed(0)).double()


def halve_and_add(sequences):
    """The next level, from the last level (feature 0) and the last push (feature 1)."""
    return sequences[:, -1, 0] / 2 + sequences[:, -1, 1]


def feed_the_level(outputs, recorded):
    return torch.stack([outputs[:, 0], recorded[:, 1]], 1)


@each_method
def test_a_gru_gets_the_curves_of_its_flattened_inputs(method):
    torch.manual_seed(0)
    gru = nn.GRU(2, 3, num_layers=2, dropout=0.5, batch_first=True).double()
    by_time = sequence_causal_effect(lambda x: gru(x)[0][:, -1], SEQUENCES, method=method, steps=5)
    flat = average_causal_effect(lambda x: gru(x.view(-1, 4, 2))[0][:, -1], SEQUENCES.flatten(1), steps=5)
    assert by_time.values.shape == (4, 2, 5)
    assert_close(by_time.effects, flat.effects.view(4, 2, 5, 3), atol=0.01 if method == "taylor" else 1e-9, rtol=0)


@each_method
def test_feedback_carries_an_intervention_forward(method):
    options = {"method": method, "steps": 3, "bounds": (0, 1)}
    with torch.device("meta"):  # No tensor may be made on the default device.
        alone = sequence_causal_effect(halve_and_add, SEQUENCES, **options)
        fed = sequence_causal_effect(halve_and_add, SEQUENCES, feedback=feed_the_level, **options)
    assert_close(alone.strengths[..., 0], torch.tensor([[0, 0], [0, 0], [0, 0], [0.5, 1]]).double())
    assert_close(fed.strengths[..., 0], (0.5 ** torch.tensor([[4, 3], [3, 2], [2, 1], [1, 0]])).double())


@each_method
def test_feedback_carries_the_covariance_too(method):
    """With x[1] = x[0] * push, the output x[1] * push has the mean x[0] * E[push[0] * push[1]]."""
    sequences = SEQUENCES[:, :2].cumsum(1)
    result = sequence_causal_effect(
        lambda x: x[:, -1].prod(1), sequences, feedback=feed_the_level, method=method, steps=3, baseline=0
    )
    assert_close(result.effects[0, 0, :, 0], result.values[0, 0] * sequences[..., 1].prod(1).mean())


@pytest.mark.parametrize(
    ("model", "lag"),
    [
        (lambda x: x[:, -1], 0),
        (lambda x: x[:, -3:].sum(1), 2),
        (lambda x: x[:, 0, 1], 3),
        (lambda x: x[:, 1, 0].sign() * x[:, 2, 0].sign(), 2),
        (lambda x: x[:, -1] + 1e-4 * x[:, 0], 0),
        (lambda x: torch.ones(len(x)), 0),
    ],
)
def test_the_time_lag_reaches_the_oldest_step_that_matters(model, lag):
    assert time_lag(model, SEQUENCES, batch_size=16) == lag


def test_feedback_lengthens_the_time_lag():
    assert time_lag(halve_and_add, SEQUENCES) == 0
    assert time_lag(halve_and_add, SEQUENCES, feedback=feed_the_level) == 3
    assert time_lag(halve_and_add, SEQUENCES, feedback=feed_the_level, tolerance=0.45) == 1


@each_method
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": SEQUENCES[..., 0]}, r"\[samples, time, features\]"),
        ({"feedback": lambda outputs, _: outputs}, r"must return the next step, \[\d+, 2\], not \[\d+, 1\]"),
        ({"feedback": lambda _, recorded: recorded.log()}, r"infinity with input \[0, 0\]"),
    ],
)
def test_unusable_arguments_are_explained(method, arguments, message):
    with pytest.raises(AttributionError, match=message):
        sequence_causal_effect(**{"model": halve_and_add, "data": SEQUENCES, "method": method, "steps": 2, **arguments})
