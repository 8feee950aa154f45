"""Validation, tuning and fitting, on synthetic features with known structure."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ncg_sdk import Concept, Graph
from ncg_sdk.errors import NcgError
from ncg_training import make_recipe
from ncg_training.effects import closed_form_psm, graph_effects
from ncg_training.examples import Examples
from ncg_training.familiarity import fit_likeness
from ncg_training.fitting import fit_paper
from ncg_training.int8.selection import top1_loss
from ncg_training.label_head import HeadSettings, fit_head
from ncg_training.learning import Trial, edge_weights, held_out_scores, learn
from ncg_training.starts import Start
from ncg_training.tuning import choose_settings
from ncg_training.validation import make_folds

LABELS, WIDTH = 12, 32
GRAPH = Graph(
    [Concept(f"kind{k}") for k in range(3)] + [Concept(f"l{i}", parents=(f"kind{i % 3}",)) for i in range(LABELS)],
    [f"l{i}" for i in range(LABELS)],
)
MEANS = np.random.default_rng(0).normal(size=(LABELS, WIDTH))
BLANK = Start.blank(LABELS, WIDTH)
WEIGHTS = torch.tensor(closed_form_psm(GRAPH).values)


def sample(counts, seed=0, noise=1.5):
    labels = np.repeat(np.arange(LABELS), counts)
    features = MEANS[labels] + noise * np.random.default_rng(seed).normal(size=(len(labels), WIDTH))
    return Examples.of(features.astype(np.float16), labels)


def rough_names():
    weight = torch.tensor(MEANS + 1.1 * np.random.default_rng(1).normal(size=MEANS.shape)).float() / 3
    return Start(weight, torch.zeros(LABELS), torch.ones(LABELS, dtype=torch.bool), torch.tensor(True))


def recall(start, examples):
    """For each label, on fresh examples."""
    folds = make_folds(examples, None, np.random.default_rng(0))
    reasoner = learn(GRAPH, start, WEIGHTS, examples, folds, make_recipe()).reasoner
    scores, labels = held_out_scores([Trial(reasoner, sample(100, seed=9))])
    return (scores.argmax(1) == labels).float().view(LABELS, -1).mean(1)


def test_bursts_never_straddle_a_fold():
    shots = sample(8)
    burst = np.repeat(np.arange(len(shots)), 4)
    jitter = np.random.default_rng(0).normal(0, 0.3, (len(burst), WIDTH)).astype(np.float16)
    folds = make_folds(Examples.of(shots.matrix[burst] + jitter, shots.labels[burst]), None, np.random.default_rng(0))
    assert sum(len(fold.held_out) for fold in folds) == len(burst)
    for train, held_out in folds:
        assert not set(burst[train.rows]) & set(burst[held_out.rows])


def test_named_groups_never_straddle_a_fold():
    examples = sample(10)
    groups = np.array([f"camera {row % 7}" for row in examples.rows])
    folds = make_folds(examples, list(groups), np.random.default_rng(0))
    assert len(folds) == 5
    for train, held_out in folds:
        assert not set(groups[train.rows]) & set(groups[held_out.rows])


def test_a_label_with_one_image_or_only_copies_is_never_held_out():
    examples = sample([1, 6] + [10] * 10)
    examples.matrix[1:7] = examples.matrix[1]
    folds = make_folds(examples, None, np.random.default_rng(0))
    assert min(fold.held_out.labels.min() for fold in folds) == 2
    assert make_folds(sample(1), None, np.random.default_rng(0)) == []


@given(st.lists(st.integers(0, 30), min_size=LABELS, max_size=LABELS), st.integers(1, 200))
def test_a_sample_takes_from_the_commonest_labels_first(counts, limit):
    kept = np.bincount(sample(counts).at_most(limit, np.random.default_rng(0)).labels, minlength=LABELS)
    assert kept.sum() == min(limit, sum(counts))
    assert (kept >= np.minimum(counts, kept.max() - 1)).all()


def test_names_and_a_few_images_beat_either_alone():
    features, labels = sample(100, seed=9).tensors()
    names, images, both = (
        (fit_head(rough_names(), sample(3), settings)(features).argmax(1) == labels).float().mean()
        for settings in (HeadSettings(penalty=1e6), HeadSettings(trust=0, penalty=30), HeadSettings(0.2, penalty=10))
    )
    assert both > max(names, images) + 0.02


def test_misleading_names_are_dropped():
    start, examples = rough_names(), sample(10)
    wrong = start._replace(weight=start.weight.roll(1, 0))
    assert choose_settings(wrong, make_folds(examples, None, np.random.default_rng(0))).trust == 0


def test_rare_labels_and_labels_with_no_images_are_not_drowned():
    start, (features, labels) = rough_names(), sample(100, seed=9).tensors()
    names_alone = ((features @ start.weight.T).argmax(1) == labels).float().view(LABELS, -1).mean(1)
    by_label = recall(start, sample([0, 0, 3, 3] + [100] * 8))
    assert by_label[:2].mean() > names_alone[:2].mean() - 0.1
    assert by_label[2:4].mean() > names_alone[2:4].mean()
    assert by_label[4:].mean() > 0.9


def test_a_label_with_no_images_and_no_name_is_never_predicted():
    by_label = recall(BLANK, sample([0] + [8] * 11))
    assert by_label[0] == 0
    assert by_label[1:].mean() > 0.8


def test_whitening_sees_past_what_varies_within_a_label():
    lighting = np.random.default_rng(2).normal(size=(6, WIDTH))

    def lit(count, seed):
        examples = sample(count, seed, noise=0.7)
        examples.matrix[:] += 2 * np.random.default_rng(seed + 1).normal(size=(len(examples), 6)) @ lighting
        return examples

    features, labels = lit(50, seed=9).tensors()
    plain, whitened = (
        (fit_head(BLANK, lit(3, 0), HeadSettings(shrinkage=shrinkage))(features).argmax(1) == labels).float().mean()
        for shrinkage in (1, 0.03)
    )
    assert whitened > plain + 0.1


def test_leaving_out_the_axes_that_few_examples_do_not_span_changes_no_answer(monkeypatch):
    few, (features, _) = sample(2), sample(5, seed=9).tensors()
    narrow, narrow_likeness = fit_head(rough_names(), few, HeadSettings()), fit_likeness(few, LABELS)
    monkeypatch.setattr(torch.linalg, "qr", lambda _: SimpleNamespace(Q=torch.eye(WIDTH)))
    whole = fit_head(rough_names(), few, HeadSettings())
    assert narrow.change.numel() < whole.change.numel()
    torch.testing.assert_close(narrow(features), whole(features), atol=0.01, rtol=0)
    np.testing.assert_allclose(narrow_likeness.prototypes, fit_likeness(few, LABELS).prototypes, atol=1e-4)


@pytest.mark.parametrize("scaled_weight", [True, False])
@pytest.mark.parametrize("kind", ["psm", "drl", "one", "zero", "random", "learn"])
def test_the_papers_switches_decide_what_is_learnt(kind, scaled_weight):
    recipe, psm = make_recipe("paper", weights=kind, scaled_weight=scaled_weight, epochs=3), closed_form_psm(GRAPH)
    before = edge_weights(GRAPH, recipe, psm, psm)
    propagation = fit_paper(GRAPH, before, sample(4), recipe).propagation
    assert torch.equal(propagation.edge_weights, before) == (kind != "learn")
    assert bool((propagation.scale == 1).all()) != scaled_weight


def test_the_papers_recipe_learns_many_rare_labels_from_features_that_are_all_positive():
    """As a ResNet's are. In so few steps, it learns nothing of them unless it centres them and starts at base rates."""
    names, rng = [f"l{i}" for i in range(300)], np.random.default_rng(0)
    graph = Graph([Concept("root")] + [Concept(name, parents=("root",)) for name in names], names)
    means, labels = rng.normal(size=(len(names), 1024)), np.tile(np.arange(len(names)), 11)
    features = np.abs(means[labels] + 4 + 3 * rng.normal(size=(len(labels), 1024)))
    examples = Examples.of(features.astype(np.float16), labels)
    weights, recipe = torch.tensor(closed_form_psm(graph).values), make_recipe("paper", epochs=3, learning_rate=0.003)
    trial = Trial(fit_paper(graph, weights, examples[300:], recipe), examples[:300])
    scores, truth = held_out_scores([trial])
    assert (scores.argmax(1) == truth).float().mean() > 0.9
    assert scores.mean() == pytest.approx(np.log(1 / len(names)), abs=1)


def test_intervention_training_fixes_priors_to_the_truth_at_its_rate():
    from ncg_training.training_loop import train_as_paper

    class Spy(torch.nn.Linear):
        def logits(self, features, fixed, truth):
            self.fixed, self.truth = fixed, truth
            return self(features).T

    spy = train_as_paper(Spy(WIDTH, len(GRAPH.concepts)), GRAPH, sample(42), make_recipe("paper", epochs=1))
    assert spy.fixed[GRAPH.priors].float().mean() == pytest.approx(0.15, abs=0.03)
    assert not spy.fixed[GRAPH.label_nodes].any()
    assert torch.equal(spy.truth[GRAPH.priors].argmax(0), spy.truth[GRAPH.label_nodes].argmax(0) % 3)


def test_recipes_refuse_what_they_cannot_do():
    with pytest.raises(NcgError, match="--recipe paper"):
        make_recipe(heads=8)
    with pytest.raises(NcgError, match="intervention_rate"):
        make_recipe(intervention_rate=2)


def test_int8_is_charged_for_lucky_mistakes_too():
    exact, labels = torch.tensor([[0.9, 0.1]] * 10).log(), torch.tensor([0] * 9 + [1])
    lucky, unlucky = exact.clone(), exact.clone()
    lucky[9], unlucky[0] = lucky[9].flip(0), unlucky[0].flip(0)
    assert [top1_loss(exact, reduced, labels) for reduced in (exact, lucky, unlucky)] == pytest.approx([0, 0.08, 0.1])


@pytest.mark.parametrize("kind", ["psm", "drl"])
def test_on_unbalanced_data_a_true_intervention_is_as_good_as_masking(kind):
    examples, recipe = sample([300] * 3 + [15] * 9, noise=3), make_recipe(weights=kind)
    weights = edge_weights(GRAPH, recipe, *graph_effects(GRAPH, examples.matrix, examples.labels))
    reasoner = learn(GRAPH, BLANK, weights, examples, [], recipe).reasoner
    features, labels = sample(200, seed=9, noise=3).tensors()
    parent = torch.nn.functional.one_hot(labels % 3, len(GRAPH.concepts)).float()
    told, plain = (reasoner(features, mask, parent)[0] for mask in (parent, 0 * parent))
    masked = plain * (torch.arange(LABELS) % 3 == labels[:, None] % 3)
    assert (told.argmax(1) == labels).float().mean() > (masked.argmax(1) == labels).float().mean() - 0.005
