"""Edge effects against known answers and scikit-learn, and on the graphs and data that users bring."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from ncg_sdk.graph import Concept, Graph
from ncg_training.effects import closed_form_psm, drl, graph_effects, psm, taxonomy
from ncg_training.effects.logistic import LogisticSolver

# The benchmark holds the confounded data and the per-edge reference.
spec = importlib.util.spec_from_file_location("benchmark", Path(__file__).parents[1] / "benchmarks/effects.py")
benchmark = importlib.util.module_from_spec(spec)
spec.loader.exec_module(benchmark)

PARENTS = {
    "food": (),
    "fruit": ("food",),
    "vegetable": ("food",),
    "nut": ("food",),
    "apple": ("fruit",),
    "gala": ("apple",),
    "tomato": ("fruit", "vegetable"),
    "leek": ("vegetable",),
    "pecan": ("nut",),
}
FOOD = Graph(
    [Concept(id, parents=parents) for id, parents in PARENTS.items()],
    ["apple", "gala", "tomato", "leek", "pecan"],
)
ONE_EDGE = np.array([[0, 1]])


def images(counts, signal=1.0):
    random = np.random.default_rng(0)
    labels = random.permutation(np.arange(len(counts)).repeat(counts))
    features = signal * random.normal(size=(len(counts), 16))[labels] + random.normal(size=(len(labels), 16))
    return features.astype(np.float16), labels


def by_edge(values):
    names = [f"{FOOD.concepts[parent].id}>{FOOD.concepts[child].id}" for parent, child in FOOD.edges]
    return dict(zip(names, values, strict=True))


@pytest.mark.parametrize(("estimator", "truth"), [(psm, "on_treated"), (drl, "on_all")])
def test_recovers_the_effect_that_the_naive_difference_misses(estimator, truth):
    study = benchmark.confounded(40_000, seed=0)
    assert abs(study.naive - getattr(study, truth)).min() > 0.07
    assert abs(study.on_all - study.on_treated).max() > 0.05
    effects = estimator(study.features, study.concepts, study.edges)
    assert effects.values == pytest.approx(getattr(study, truth), abs=0.02)


@pytest.mark.parametrize(("estimator", "truth"), [(psm, "on_treated"), (drl, "on_all")])
def test_errors_match_the_spread_of_the_estimates(estimator, truth):
    scores = []
    for seed in range(75):
        study = benchmark.confounded(1000, seed)
        effects = estimator(study.features, study.concepts, study.edges, seed)
        scores.append((effects.values - getattr(study, truth)) / effects.errors)
    assert np.mean(np.abs(scores) < 1.96) > 0.92
    assert 0.8 < np.std(scores) < 1.15


@pytest.mark.parametrize("wrong", ["propensity", "outcome"])
def test_drl_survives_one_wrong_model(wrong):
    random = np.random.default_rng(0)
    feature = random.uniform(-2, 2, 50_000)
    logistic, bent = 1 / (1 + np.exp(-1.5 * feature)), np.where(feature > 1.2, 0.9, 0.1)
    chance, treated_rate = (bent, logistic) if wrong == "propensity" else (logistic, bent)
    treated = random.random(len(feature)) < chance
    outcome = random.random(len(feature)) < np.where(treated, treated_rate, 0.3)
    effects = drl(feature[:, None], np.c_[treated, outcome], ONE_EDGE)
    assert effects.values[0] == pytest.approx(treated_rate.mean() - 0.3, abs=0.015)


def test_cross_fitting_keeps_wide_features_from_hiding_the_noise():
    random = np.random.default_rng(0)
    effects = drl(random.normal(size=(400, 400)), random.random((400, 2)) < 0.5, ONE_EDGE)
    error_of_a_plain_difference = np.sqrt(2 * 0.25 / 200)
    assert effects.errors[0] > error_of_a_plain_difference


def test_matching_spreads_ties_over_the_controls():
    group = np.repeat([0.0, 0.0, 1.0, 1.0], [3000, 1000, 1000, 3000])
    treated = np.repeat([False, True, False, True], [3000, 1000, 1000, 3000])
    outcome = np.random.default_rng(0).random(8000) < 0.2 + 0.4 * group + 0.2 * treated
    assert psm(group[:, None], np.c_[treated, outcome], ONE_EDGE).values[0] == pytest.approx(0.2, abs=0.05)


def test_batched_fits_equal_scikit_learn():
    study = benchmark.confounded(500, seed=0)
    solver, targets = LogisticSolver(study.features), study.concepts.T
    weights = np.random.default_rng(0).integers(0, 3, targets.shape).astype(np.float32)
    weights[:, :50] = 0
    fitted = solver.fit(torch.tensor(targets), torch.tensor(weights))
    design = solver.design.double().numpy()
    for ours, target, weight in zip(fitted.numpy(), targets, weights, strict=True):
        theirs = LogisticRegression(fit_intercept=False, tol=1e-8).fit(design, target, weight)
        assert ours == pytest.approx(theirs.coef_[0], abs=0.005)


def test_drl_equals_a_per_edge_loop_over_many_blocks(monkeypatch):
    monkeypatch.setattr("ncg_training.effects.doubly_robust.MODELS_AT_ONCE", 2)
    features, labels = images([30, 20, 40, 10, 25])
    concepts = taxonomy.concept_matrix(FOOD, labels)
    loop = benchmark.EdgeLoop(features, concepts)
    expected = [loop.effect(*edge) for edge in FOOD.edges]
    assert graph_effects(FOOD, features, labels)[1].values == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("estimator", [psm, drl])
def test_an_arm_may_be_empty(estimator):
    child = np.arange(400) % 4 == 0
    concepts = np.c_[np.ones_like(child), np.zeros_like(child), child]
    effects = estimator(np.random.default_rng(0).normal(size=(400, 3)), concepts, np.array([[0, 2], [1, 2]]))
    assert effects.values == pytest.approx([0.25, np.nan], nan_ok=True)
    assert effects.errors == pytest.approx([np.sqrt(0.25 * 0.75 / 400), np.nan], nan_ok=True)


def test_closed_form_is_the_share_of_labels():
    assert by_edge(closed_form_psm(FOOD).values) == pytest.approx(
        {"food>fruit": 3 / 5, "food>vegetable": 2 / 5, "food>nut": 1 / 5, "nut>pecan": 1}
        | {"fruit>apple": 2 / 3, "fruit>tomato": 1 / 3, "apple>gala": 1 / 2}
        | {"vegetable>tomato": 1 / 2, "vegetable>leek": 1 / 2}
    )


def test_counting_gives_what_matching_gives_on_a_graph():
    features, labels = images([30, 20, 40, 10, 25])
    counted, _ = graph_effects(FOOD, features, labels)
    matched = psm(features, taxonomy.concept_matrix(FOOD, labels), FOOD.edges)
    assert by_edge(counted.values)["fruit>tomato"] == pytest.approx(40 / 90)
    assert counted.values == pytest.approx(matched.values)
    assert counted.errors == pytest.approx(matched.errors)


@pytest.mark.parametrize("signal", [0.0, 1.0, 30.0])
@pytest.mark.parametrize("counts", [[1, 1, 1, 1, 1], [2000, 1, 3, 1, 50], [1, 0, 0, 0, 0], [0, 5, 0, 9, 0]])
def test_scarce_and_unbalanced_labels_give_probabilities(counts, signal):
    for effects in graph_effects(FOOD, *images(counts, signal)):
        assert effects.values.dtype == effects.errors.dtype == np.float32
        assert ((effects.values >= 0) & (effects.values <= 1)).all()
        assert ((effects.errors >= 0) & (effects.errors <= 0.5)).all()
        assert by_edge(effects.values)["nut>pecan"] == 1


def test_edges_with_no_images_take_the_closed_form():
    for effects in graph_effects(FOOD, *images([30, 10, 0, 0, 0])):
        values, errors = by_edge(effects.values), by_edge(effects.errors)
        assert values["food>vegetable"] == pytest.approx(2 / 5)
        assert values["vegetable>leek"] == pytest.approx(1 / 2)
        assert values["apple>gala"] == pytest.approx(1 / 4)
        assert errors["vegetable>leek"] == 0.5 > errors["apple>gala"]
        assert "closed form" in effects.method


def test_no_images_and_no_edges():
    for effects in graph_effects(FOOD, *images([0, 0, 0, 0, 0])):
        assert np.array_equal(effects.values, closed_form_psm(FOOD).values)
    flat = Graph([Concept("cat"), Concept("dog")], ["cat", "dog"])
    assert [effects.values.shape for effects in graph_effects(flat, *images([3, 3]))] == [(0,), (0,)]


def test_the_seed_decides_the_result():
    first, again, other = (graph_effects(FOOD, *images([20] * 5), seed)[1].values for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_scale_and_constant_columns_of_features_do_not_matter():
    features, labels = images([20] * 5)
    plain, moved = np.c_[features, np.zeros(100)], np.c_[features.astype(float) * 1e4 + 7, np.full(100, 0.1)]
    expected = graph_effects(FOOD, plain, labels)[1].values
    assert graph_effects(FOOD, moved, labels)[1].values == pytest.approx(expected, abs=0.005)


def test_a_cap_on_rows_keeps_rare_labels_and_the_estimate(monkeypatch):
    features, labels = images([12_000, 3000, 4000, 900, 2], signal=0.2)
    whole = graph_effects(FOOD, features, labels)
    monkeypatch.setattr(taxonomy, "MAX_ROWS", 3000)
    capped = graph_effects(FOOD, features, labels)
    assert capped[1].values == pytest.approx(whole[1].values, abs=0.02)
    assert not np.array_equal(capped[1].values, whole[1].values)

    rows, weights = taxonomy.sample_rows(labels, 3000, seed=0)
    assert len(rows) <= 3005
    assert np.count_nonzero(labels[rows] == 4) == 2
    assert np.bincount(labels[rows], weights) == pytest.approx(np.bincount(labels))


def test_bad_features_are_refused():
    features, labels = images([2] * 5)
    with pytest.raises(ValueError, match="each of 9 rows"):
        graph_effects(FOOD, features[1:], labels)
    features[3, 3] = np.inf
    with pytest.raises(ValueError, match="NaN or infinity"):
        graph_effects(FOOD, features, labels)
