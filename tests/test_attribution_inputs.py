"""Awkward models get the right answer, and unusable ones a clear error."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from ncg_training.attribution import AttributionError, average_causal_effect, disagreements, sequence_causal_effect
from ncg_training.attribution.plots import plot_effects, plot_saliency

DATA = torch.randn(20, 3, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def total(x):
    return x.flatten(1).sum(1)


@pytest.mark.parametrize(
    "wrap",
    [lambda net: net, lambda net: net.forward, lambda net: lambda x: net(x)],
    ids=["module", "method", "closure"],
)
def test_a_model_in_training_is_evaluated_and_left_as_it_was(wrap):
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.ReLU().eval(), nn.Linear(8, 2))
    before = copy.deepcopy(model)
    result = average_causal_effect(wrap(model), DATA)
    assert [module.training for module in model.modules()] == [module.training for module in before.modules()]
    assert_close(model.state_dict(), before.state_dict())
    assert_close(result.effects, average_causal_effect(before.eval(), DATA).effects)
    assert not result.effects.requires_grad


def test_modes_are_restored_after_an_error():
    model = nn.Linear(5, 1)
    with pytest.raises(AttributionError, match=r"failed on a batch of torch.float32 \[16, 3\] on cpu"):
        average_causal_effect(model, DATA)
    assert model.training


def test_a_model_may_overwrite_its_input_and_squeeze_its_output():
    data = DATA.clone()
    result = average_causal_effect(lambda x: x.mul_(2).sum(1).squeeze(), data, steps=2, batch_size=19)
    assert torch.equal(data, DATA)
    assert_close(result.strengths[:, 0], 2 * (DATA.amax(0) - DATA.amin(0)))


@pytest.mark.parametrize("data", [np.array([[0.0], [1.0], [4.0]]), torch.tensor([[0], [1], [4]]), [[0], [1], [4]]])
def test_data_is_converted_for_a_module(data):
    model = nn.Linear(1, 1)
    assert average_causal_effect(model, data).strengths.item() == pytest.approx(4 * abs(model.weight.item()), rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": DATA[0]}, r"shape \[samples, inputs\], but has \[3\]"),
        ({"data": DATA[:, :0]}, r"but has \[20, 0\]"),
        ({"data": DATA[:1]}, "at least two samples"),
        ({"data": torch.tensor([[0, 1], [torch.nan, 2]])}, r"NaN or an infinity at \[1, 0\]"),
        ({"data": [["a"], ["b"]]}, "array of numbers"),
        ({"data": DATA.to_sparse()}, "real and dense"),
        ({"model": "resnet50"}, "a module or a function"),
        ({"model": nn.GRU(3, 2)}, "one tensor, not a tuple"),
        ({"model": torch.sum}, r"\[16\] or \[16, outputs\]"),
        ({"model": torch.log}, "on the data itself"),
        ({"model": lambda x: (x + 9).log(), "bounds": ([0, -10, 0], 1)}, r"input \[1\] set to -10"),
        ({"model": nn.functional.dropout}, "two answers for one input"),
        ({"model": lambda x: x - x.mean(0)}, "depends on the rest of its batch"),
        ({"method": "hessian"}, "'sampling' or 'taylor'"),
        ({"steps": 1}, "`steps` must be a whole number, at least 2"),
        ({"batch_size": 0}, "`batch_size` must be"),
        ({"tolerance": float("nan")}, "`tolerance` is a share"),
        ({"baseline": [0, 0]}, r"one number or have shape \[3\]"),
        ({"baseline": float("inf")}, "NaN or an infinity"),
        ({"bounds": (1, 0)}, "lowest values first"),
        ({"bounds": 1}, "must be a pair"),
    ],
)
def test_unusable_arguments_are_explained(arguments, message):
    with pytest.raises(AttributionError, match=message):
        average_causal_effect(**{"model": total, "data": DATA, **arguments})


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda result: result.at([0, 0]), r"shape \[3\]"),
        (lambda result: result.at([0, 99, 0]), r"outside the curve of input \[1\]"),
        (lambda result: disagreements(result, average_causal_effect(total, DATA + 1)), "the same model, data"),
        (lambda result: plot_effects(result, input_names=["one"]), "must be 3 names"),
        (plot_saliency, "sequence_causal_effect"),
    ],
)
def test_misuse_of_a_result_is_explained(misuse, message):
    with pytest.raises(AttributionError, match=message):
        misuse(average_causal_effect(total, DATA))


def test_the_plot_draws_the_strongest_inputs(tmp_path):
    weights = torch.stack([torch.arange(20.0), -torch.ones(20)], 1)
    result = average_causal_effect(lambda x: x @ weights, torch.randn(5, 20), bounds=(0, 1))
    figure = plot_effects(result, output_names=["up", "down"])
    assert [axes.get_xlabel() for axes in figure.axes] == [f"input {index}" for index in range(4, 20)]
    assert [text.get_text() for text in figure.legends[0].texts] == ["up", "down"]
    assert_close(torch.tensor(figure.axes[0].lines[-1].get_ydata()).float(), result.effects[4, :, 1])
    figure.savefig(tmp_path / "effects.svg")


def test_saliency_puts_time_across():
    sequences = torch.randn(10, 4, 2)
    result = sequence_causal_effect(lambda x: -x[:, 3, 1], sequences, bounds=(-5, 5))
    for sequence, expected in (None, 10), (torch.ones(4, 2), -1):
        cells = plot_saliency(result, sequence=sequence).axes[0].images[0].get_array()
        np.testing.assert_allclose(cells, [[0, 0, 0, 0], [0, 0, 0, expected]], atol=1e-5)
