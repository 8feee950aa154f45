import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

import ncg_sdk
from doubts import beliefs, believing, muddy_photo
from helpers import COLOURS, paint, paint_folders
from ncg_sdk import Concept, Graph
from ncg_sdk.backing_off import back_off
from ncg_sdk.bundle import FAMILIARITY, WEIGHTS, Bundle
from ncg_sdk.errors import DataError
from ncg_sdk.images import decode
from ncg_sdk.sessions import open_cpu
from ncg_training import Recipe, export
from ncg_training.bundled import load_reasoner
from ncg_training.calibration import cool, fit_temperature, honest_temperature
from ncg_training.examples import Examples
from ncg_training.familiarity import fit_familiarity
from ncg_training.learning import without_images
from ncg_training.network import DenseProposer, Propagation, Reasoner
from ncg_training.recalibration import calibrate
from ncg_training.starts import Start
from ncg_training.validation import Fold

TWO_ROOTS = Graph(
    [
        Concept("grouse"),
        Concept("ptarmigan", parents=("grouse",)),
        Concept("capercaillie", parents=("grouse",)),
        Concept("macaw"),
    ],
    ["ptarmigan", "capercaillie", "macaw"],
)


@given(beliefs())
def test_no_concept_is_less_probable_than_its_child(belief):
    parents, children = belief.graph.edges.T
    assert (belief.concepts[parents] >= belief.concepts[children]).all()
    sums = [belief.labels[belief.graph.labels_under(node)].sum() for node in range(len(belief.concepts))]
    np.testing.assert_allclose(belief.concepts, sums, atol=1e-6)
    assert belief.concepts.max() <= 1


@given(beliefs(), st.floats(0.01, 1))
def test_backing_off_gives_the_narrowest_concept_that_is_probable_enough(belief, confidence):
    graph, answer = belief.graph, back_off(belief, confidence)
    reaching = np.flatnonzero(belief.concepts >= confidence)
    if answer.id is None:
        assert not len(reaching)
        return
    node = graph.index[answer.id]
    below = graph.labels_under(node)
    assert answer.probability >= confidence - 1e-6
    assert all(len(below) <= len(graph.labels_under(other)) for other in reaching)
    assert not set(graph.edges[graph.edges[:, 0] == node, 1]) & set(reaching)
    assert {label.id for label in answer.candidates} <= {graph.labels[label] for label in below}


@pytest.mark.parametrize(
    ("confidence", "name", "stopped", "candidates", "words"),
    [
        (0.5, "ptarmigan", "label", ["ptarmigan"], "itself reaches 50%"),
        (0.6, "grouse", "split", ["ptarmigan", "capercaillie"], "ptarmigan, has 59.9%"),
        (0.95, None, "nothing", ["ptarmigan", "capercaillie", "macaw"], "grouse, has 90%"),
    ],
)
def test_backing_off_says_why_it_stopped(confidence, name, stopped, candidates, words):
    answer = back_off(believing(TWO_ROOTS, ptarmigan=0.5999, capercaillie=0.3002, macaw=0.0999), confidence)
    assert (answer.name, answer.stopped, [label.name for label in answer.candidates]) == (name, stopped, candidates)
    assert words in answer.reason


def test_chosen_concepts_and_the_whole_trace_follow_interventions(colour_model):
    told = colour_model.predict(muddy_photo(colour_model), {"blue": 0}, top=9, concepts=["red", "blue"], trace="all")
    red, blue = told.concepts
    assert red.probability == pytest.approx(sum(x.probability for x in told.labels if x.id in ("crimson", "scarlet")))
    assert blue.probability == 0
    assert [step.id for step in told.trace] == [concept.id for concept in colour_model.graph.concepts]
    assert colour_model.intervene(told, None, trace="none").trace == ()


def test_the_fitted_temperature_undoes_a_known_one():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 10)
    labels = torch.distributions.Categorical(logits=logits).sample()
    assert fit_temperature(3 * logits, labels)[0] == pytest.approx(3, rel=0.06)
    assert honest_temperature(3 * logits, labels) == pytest.approx(3, rel=0.06)


def test_a_few_right_answers_do_not_buy_certainty():
    labels = torch.arange(20) % 4
    logits = 5 * torch.eye(4)[labels]
    assert (logits / honest_temperature(logits, labels)).softmax(1).max() == pytest.approx(21 / 22, abs=0.005)


def linear_reasoner(weight):
    graph = Graph([Concept(f"c{i}") for i in range(len(weight))], [f"c{i}" for i in range(len(weight))])
    start = Start.blank(*weight.shape)._replace(weight=torch.tensor(weight).float())
    return without_images(graph, start, torch.zeros(0), Recipe()).reasoner


@torch.no_grad()
def test_cooling_twice_compounds_for_either_proposer():
    torch.manual_seed(0)
    features = torch.randn(7, 4)
    dense = Reasoner(TWO_ROOTS, DenseProposer(features, 4, 1, hidden=False), Propagation(TWO_ROOTS, torch.ones(2)))
    for model in (dense, linear_reasoner(np.eye(4))):
        expected = (model.label_logits(features) / 6).softmax(1)
        cool(model, 2)
        cool(model, 3)
        torch.testing.assert_close(model.label_logits(features).softmax(1), expected)


@pytest.mark.parametrize(("heads", "mlp"), [(1, False), (3, True)])
@torch.no_grad()
def test_the_papers_models_are_rebuilt_from_their_weights(colour_model, tmp_path, heads, mlp):
    graph, features = colour_model.graph, torch.randn(5, colour_model.bundle.manifest.encoder.width)
    proposer = DenseProposer(3 * features, len(graph.concepts), heads, hidden=mlp)
    model = Reasoner(graph, proposer, Propagation(graph, torch.rand(len(graph.edges)), heads, update=mlp)).eval()
    cool(model, 2)
    save_file(model.state_dict(), tmp_path / WEIGHTS)
    rebuilt = load_reasoner(replace(colour_model.bundle, path=tmp_path))
    torch.testing.assert_close(rebuilt.label_logits(features), model.label_logits(features))


@torch.no_grad()
def test_labels_left_out_are_noticed_better_than_by_the_top_probability():
    rng = np.random.default_rng(0)
    means, scatter = rng.normal(size=(12, 32)), np.where(np.arange(32) < 4, 3, 0.5)

    def sample(labels, each=100):
        labels = np.repeat(labels, each)
        return Examples.of((means[labels] + scatter * rng.normal(size=(len(labels), 32))).astype(np.float16), labels)

    reasoner, train = linear_reasoner(means[:9] / scatter**2 / 20), sample(range(8))
    familiarity = fit_familiarity(train, [Fold(train, sample(range(8)))], [reasoner], labels=9)

    def judge(examples):
        features, _ = examples.tensors()
        probabilities = reasoner.label_logits(features).softmax(1).numpy()
        shares = np.array(list(map(familiarity, features.numpy(), probabilities, strict=True)), dtype=float)
        assert (np.isnan(shares) == (probabilities.argmax(1) == 8)).all()  # Label 8 had no images to judge by.
        return np.stack([shares, probabilities.max(1)], axis=1)[~np.isnan(shares)]

    known, others = judge(sample(range(8))), judge(sample([9, 10, 11]))
    is_known = np.arange(len(known) + len(others)) < len(known)
    ours, top_probability = (roc_auc_score(is_known, scores) for scores in np.concatenate([known, others]).T)
    assert ours > max(0.99, top_probability)
    assert 0.02 < (known[:, 0] < 0.05).mean() < 0.08


def test_a_new_colour_is_unfamiliar_whatever_is_said_of_it(colour_model):
    strange = colour_model.predict(paint((128, 128, 128)))
    assert strange.unfamiliar
    assert colour_model.intervene(strange, {"green": 1}).familiarity == strange.familiarity
    known = [colour_model.predict(paint(colour, seed)) for colour in COLOURS.values() for seed in range(50, 55)]
    assert sum(prediction.unfamiliar for prediction in known) <= 5


def test_a_bundle_can_be_calibrated_later(colour_bundle, tmp_path):
    bundle = shutil.copytree(colour_bundle, tmp_path / "bundle")
    manifest = msgspec.structs.replace(Bundle.open(bundle).manifest, calibrated=False, familiar_labels=0)
    (bundle / FAMILIARITY).unlink()
    export.seal(bundle, manifest)
    data, photo = paint_folders(tmp_path / "data", each=8, first_seed=100), paint(COLOURS["Cool/green"], seed=7)
    for path in [
        *data.rglob("100.jpg"),
        *data.rglob("101.jpg"),
    ]:  # A quarter of each label's photos are something else.
        path.write_bytes(paint(COLOURS["Cool/Blue/navy" if "Warm" in path.parts else "Warm/yellow"], int(path.stem)))

    with ncg_sdk.load(bundle) as model:
        before = model.predict(photo)
    assert (before.calibrated, before.unfamiliar, before.familiarity) == (False, None, None)
    manifest = calibrate(bundle, data)
    with ncg_sdk.load(bundle) as model:
        after = model.predict(photo)
    assert (after.calibrated, after.familiarity is not None) == (True, True)
    assert (manifest.recalibration.images, manifest.familiar_labels) == (48, 6)
    assert [label.id for label in after.labels] == [label.id for label in before.labels]
    assert after.labels[0].probability < 0.8 < before.labels[0].probability

    nothing = np.zeros((1, len(model.graph.concepts)), np.float32)
    inputs = {"image": decode(photo, manifest.preprocessing)[None], "do_mask": nothing, "do_value": nothing}
    (joined,) = open_cpu(bundle / "model.onnx").run(None, inputs)
    assert joined.max() == pytest.approx(after.labels[0].probability, abs=1e-5)


@pytest.mark.parametrize(("splits", "words"), [([""], "needs 20 images"), (["train", "test"], "no val split")])
def test_unsuitable_images_are_refused(colour_bundle, tmp_path, splits, words):
    for split in splits:
        paint_folders(tmp_path / "data" / split, each=2)
    with pytest.raises(DataError, match=words):
        calibrate(colour_bundle, tmp_path / "data", tmp_path / "new")
    assert not (tmp_path / "new").exists()
