"""Effect curves against closed forms, the definition and the axioms."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import ncg_training
from ncg_training.attribution import AttributionError, average_causal_effect, disagreements, sampling

each_method = pytest.mark.parametrize("method", ["sampling", "taylor"])
seeds = st.integers(0, 2**31)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def short_cut(monkeypatch):
    """Treats every problem as a large one."""
    monkeypatch.setattr(sampling, "SMALL_PROBLEM", 0)


def correlated(samples, inputs):
    return (torch.randn(samples, inputs) @ torch.randn(inputs, inputs) / inputs**0.5 + torch.randn(inputs)).double()


def network(inputs, activation=nn.ReLU, outputs=2):
    layers = nn.Linear(inputs, 16), activation(), nn.Linear(16, 16), activation(), nn.Linear(16, outputs)
    return nn.Sequential(*layers).double().requires_grad_(False)


def by_definition(model, data, values):
    def expectation(column, value):
        intervened = data.clone()
        intervened[:, column] = value
        return model(intervened).reshape(len(data), -1).mean(0)

    return torch.stack([torch.stack([expectation(i, value) for value in row]) for i, row in enumerate(values)])


def by_expansion(function, hessian, data, values):
    def expectation(column, value):
        mean, covariance = data.mean(0), torch.atleast_2d(data.T.cov(correction=0))
        mean[column], covariance[column], covariance[:, column] = value, 0, 0
        return function(mean[None])[0] + (hessian(mean) @ covariance).trace() / 2

    return torch.stack([torch.stack([expectation(i, value) for value in row]) for i, row in enumerate(values)])


def random_quadratic(inputs):
    square, slope = torch.randn(inputs, inputs).double(), torch.randn(inputs).double()
    return lambda x: ((x @ square) * x).sum(1) + x @ slope + 3, lambda _: square + square.T


def test_the_package_offers_it():
    assert ncg_training.__getattr__("attribution").average_causal_effect is average_causal_effect


@each_method
@pytest.mark.parametrize(("dtype", "margin"), [(torch.float32, 1e-3), (torch.float64, 1e-8)])
def test_a_linear_effect_is_the_weight_times_the_distance_from_the_middle(method, dtype, margin):
    data, weights = correlated(100, 4).to(dtype), torch.randn(4, 3, dtype=dtype)
    result = average_causal_effect(lambda x: x @ weights + 1, data, method=method, steps=7)
    assert_close(result.values, torch.stack([torch.linspace(x.min(), x.max(), 7, dtype=dtype) for x in data.T]))
    offsets = result.values - (data.amin(0) + data.amax(0))[:, None] / 2
    assert_close(result.effects, offsets[..., None] * weights[:, None], atol=margin, rtol=0)
    assert_close(result.at(data[0]), (data[0] - result.values[:, 3])[:, None] * weights, atol=margin, rtol=0)


@each_method
@settings(max_examples=20)
@given(seed=seeds, samples=st.integers(2, 40), inputs=st.integers(1, 6), batch_size=st.integers(1, 100))
def test_quadratics_are_exact_in_any_batches(method, seed, samples, inputs, batch_size):
    torch.manual_seed(seed)
    data, (function, hessian) = correlated(samples, inputs), random_quadratic(inputs)
    result = average_causal_effect(function, data, method=method, steps=4, batch_size=batch_size)
    expected = by_expansion(function, hessian, data, result.values)[..., None]
    assert_close(result.expectations, expected, atol=1e-7, rtol=0)
    assert_close(result.effects, expected - expected.mean(1, keepdim=True), atol=1e-7, rtol=0)


def test_the_expansion_is_the_papers_formula():
    data, model = correlated(50, 3), network(3, nn.Tanh, outputs=1)
    result = average_causal_effect(model, data, method="taylor", steps=4)
    expected = by_expansion(model, lambda x: torch.autograd.functional.hessian(model, x), data, result.values)
    assert_close(result.expectations, expected, atol=1e-6, rtol=0)


@settings(max_examples=10)
@given(seed=seeds)
def test_the_default_is_the_definition_on_relu_networks(seed):
    torch.manual_seed(seed)
    data, model = correlated(200, 3).exp(), network(3)
    result = average_causal_effect(model, data, steps=12)
    assert_close(result.expectations, by_definition(model, data, result.values))


def test_disagreements_name_the_curves_that_the_expansion_gets_wrong():
    def model(x):
        return torch.stack([x.sum(1), (x[:, 1] + x[:, 2]).relu()], 1)

    data = torch.randn(300, 3).double()
    sampled, expanded = (average_causal_effect(model, data, method=name, steps=8) for name in ("sampling", "taylor"))
    worst, other = disagreements(expanded, sampled, tolerance=0.02)
    assert {(worst.input, worst.output), (other.input, other.output)} == {(1, 1), (2, 1)}
    assert worst.share >= other.share
    assert abs(worst.value) < 1  # Near the kink.


@pytest.mark.usefixtures("short_cut")
class TestLargeProblems:
    def test_quadratics_stay_exact_for_a_fraction_of_the_work(self):
        data, (function, hessian), sizes = correlated(1000, 4), random_quadratic(4), []
        result = average_causal_effect(lambda x: sizes.append(len(x)) or function(x), data)
        assert_close(result.expectations[..., 0], by_expansion(function, hessian, data, result.values))
        assert sum(sizes) < data.numel() * 50 / 5

    @pytest.mark.parametrize("seed", range(4))
    @pytest.mark.parametrize("tolerance", [0.01, 0.001, 0])
    def test_relu_networks_are_within_the_tolerance(self, seed, tolerance):
        torch.manual_seed(seed)
        data, model = 3 * correlated(400, 3), network(3)
        result = average_causal_effect(model, data, tolerance=tolerance)
        errors = (result.expectations - by_definition(model, data, result.values)).abs().amax(1)
        assert (errors <= tolerance * result.strengths + 1e-12).all()

    @pytest.mark.parametrize(
        "model",
        [
            lambda x: x[:, 0] + x[:, 1] * (1 - 20 * (x[:, 0] - 0.37).abs()).relu(),
            lambda x: x[:, 0] + 500 * (x[:, 2] - 1.5).relu() * (x[:, 0] - 0.6).relu(),
        ],
        ids=["a spike between the knots", "a kink in one sample"],
    )
    def test_small_features_are_not_smoothed_away(self, model):
        data = torch.rand(500, 3).double()
        not_a_pilot = sampling.shuffled(data)[-1]
        data[:, 1], data[not_a_pilot, 2] = 10 * torch.randn(500), 4
        result = average_causal_effect(model, data)
        errors = (result.expectations - by_definition(model, data, result.values)).abs().amax(1)
        assert errors[0] <= 0.01 * result.strengths[0]

    def test_a_nan_is_blamed_on_the_value_that_gave_it(self):
        with pytest.raises(AttributionError, match=r"input \[1\] set to 2\."):
            average_causal_effect(lambda x: (1.99 - x[:, 1]).log(), torch.rand(200, 2), bounds=(0, 2))

    def test_inputs_keep_their_order_across_blocks(self):
        weights = torch.arange(70.0).double()
        result = average_causal_effect(lambda x: x @ weights, torch.randn(130, 70).double(), steps=10, bounds=(0, 1))
        assert_close(result.strengths[:, 0], weights)

    @each_method
    def test_every_tensor_is_made_on_the_device_of_the_data(self, method):
        data, model = correlated(200, 3), network(3)
        expected = average_causal_effect(model, data, method=method, baseline=0)
        with torch.device("meta"):  # A tensor made on the default device would now be useless.
            result = average_causal_effect(model, data, method=method, baseline=0)
            assert torch.equal(result.at(data[0]), expected.at(data[0]))


def test_wide_data_is_run_in_small_batches():
    sizes = []
    result = average_causal_effect(lambda x: sizes.append(x.numel()) or x[:, 5], torch.randn(4, 2048), steps=3)
    assert result.strengths[:, 0].nonzero().tolist() == [[5]]
    assert max(sizes) <= 2**20


@each_method
class TestAxioms:
    def test_an_ignored_input_has_no_effect_though_it_copies_a_used_one(self, method):
        data, model = correlated(60, 2)[:, [0, 1, 1]], network(2, nn.Tanh)
        strengths = average_causal_effect(lambda x: model(x[:, :2]), data, method=method).strengths
        assert strengths[2].max() < 1e-9 < 1e-3 < strengths[1].min()

    def test_two_networks_that_compute_one_function_agree(self, method):
        def first(x):
            return ((x[:, 0] - 1).relu() - x[:, 1].relu()).relu()

        def second(x):
            return (x[:, 0].relu() - 1 - x[:, 1].relu()).relu()

        data = 2 * torch.randn(60, 2).double()
        assert_close(*(average_causal_effect(model, data, method=method).effects for model in (first, second)))

    def test_symmetric_inputs_get_one_curve(self, method):
        data = correlated(30, 2)
        result = average_causal_effect(lambda x: x.prod(1).tanh(), torch.cat([data, data.flip(1)]), method=method)
        assert_close(result.effects[0], result.effects[1])

    @settings(max_examples=10)
    @given(seed=seeds)
    def test_a_constant_shift_of_the_inputs_changes_nothing(self, method, seed):
        torch.manual_seed(seed)
        data, model, shift = correlated(40, 3), network(3, nn.Tanh), 10 * torch.randn(3).double()
        data[:, 0] = torch.arange(40) % 2
        plain = average_causal_effect(model, data, method=method, steps=5)
        shifted = average_causal_effect(lambda x: model(x - shift), data + shift, method=method, steps=5)
        assert_close(shifted.effects, plain.effects)


@each_method
class TestBaselines:
    def test_a_binary_input_is_measured_from_off_to_on(self, method):
        data = correlated(50, 2)
        data[:, 0] = data[:, 1] > data[:, 1].median()
        effects = average_causal_effect(lambda x: x.prod(1), data, method=method).effects[..., 0]
        assert effects[0, [0, -1]].tolist() == pytest.approx([0, data[:, 1].mean().item()])
        assert effects[1].mean() == pytest.approx(0, abs=1e-9)

    def test_a_neutral_value_need_not_be_a_step(self, method):
        neutral = torch.tensor([0.123, -20]).double()
        result = average_causal_effect(lambda x: x.square().sum(1), correlated(50, 2), method=method, baseline=neutral)
        assert_close(result.effects[..., 0], result.values**2 - neutral[:, None] ** 2)

    def test_a_constant_input_has_no_effect_until_it_is_given_a_range(self, method):
        data = torch.stack([torch.full([20], 2.0), torch.randn(20)], 1).double()
        result = average_causal_effect(lambda x: x.sum(1), data, method=method)
        assert result.at(data[0])[0] == pytest.approx(0, abs=1e-9)
        widened = average_causal_effect(lambda x: x.sum(1), data, method=method, bounds=([0, -1], [5, 1]))
        assert widened.strengths[:, 0].tolist() == pytest.approx([5, 2])
