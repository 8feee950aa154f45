import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score
from typer.testing import CliRunner

from helpers import COLOURS, paint, paint_folders
from ncg_cli.main import app
from ncg_sdk import BundleError, Concept, Graph, NcgError
from ncg_sdk.model import Seen
from ncg_training import features
from ncg_training.evaluation import evaluate, measure
from ncg_training.evaluation.accuracy import mistakes
from ncg_training.evaluation.cases import Cases
from ncg_training.evaluation.questioning import question_curve
from ncg_training.evaluation.report import Mistakes
from ncg_training.evaluation.verdicts import Verdicts
from ncg_training.examples import Examples
from ncg_training.recalibration import calibrate
from strategies import agreeing_labels, dags


def blends(model, count):
    """Blends of the colours' features, labelled by drawing from the model's own answer, so that it is calibrated."""
    rng = np.random.default_rng(0)
    pure = np.stack([model.predict(paint(colour)).memory.features for colour in COLOURS.values()])
    matrix = (rng.dirichlet(np.full(6, 8), count) @ pure).astype(np.float16)
    nothing = np.zeros((len(matrix), len(model.graph.concepts)), np.float32)
    probabilities = model.runtime.reasoner(matrix.astype(np.float32), nothing, nothing).probabilities
    return Examples.of(matrix, (probabilities.cumsum(1) > rng.random((len(matrix), 1))).argmax(1))


@pytest.fixture(scope="module")
def hard(colour_model):
    return blends(colour_model, 300)


@pytest.fixture(scope="module")
def report(colour_model, hard):
    return measure(colour_model.bundle, hard)


@pytest.fixture(scope="module")
def images(colour_model, hard):
    """Each image as the SDK remembers it, with its label and the ids of all that is true of it."""
    graph = colour_model.graph
    return [
        (
            Seen(colour_model.bundle.manifest.id, None, row.astype(np.float32)),
            graph.labels[label],
            {graph.concepts[node].id for node in graph.lineage(graph.label_nodes[label])},
        )
        for row, label in zip(hard.matrix, hard.labels, strict=True)
    ]


def test_plain_figures_are_those_of_the_sdk(colour_model, images, report):
    predictions = [colour_model.reconsider(seen, None, confidence=0.8) for seen, *_ in images]
    labels, answers = [label for _, label, _ in images], [each.labels[0].id for each in predictions]
    assert 0.2 < report.top1 == np.mean(np.equal(labels, answers)) < 0.9
    assert report.top5 == np.mean([x in [y.id for y in p.labels] for x, p in zip(labels, predictions, strict=True)])
    assert report.macro_f1 == pytest.approx(f1_score(labels, answers, average="macro"))
    precisions = precision_score(labels, answers, labels=[x.id for x in report.labels], average=None, zero_division=0)
    assert [label.precision for label in report.labels] == list(precisions)
    assert report.flagged_unfamiliar == np.mean([each.unfamiliar for each in predictions])
    broad = [each.backed_off.id in truths for each, (*_, truths) in zip(predictions, images, strict=True)]
    assert 0.8 < report.backing_off[0].right == np.mean(broad) < 1


def test_the_question_curve_is_what_a_caller_of_the_sdk_gets(colour_model, images, report):
    right = np.zeros(11)
    for seen, label, truths in images:
        now = colour_model.reconsider(seen, None)
        for asked in range(11):
            right[asked] += now.labels[0].id == label
            for question in now.questions:
                now = colour_model.intervene(now, {**now.do, question.id: question.id in truths})
    assert report.top1_after_questions == list(right / len(images))
    assert report.top1_after_questions[1] > report.questions["random"].top1[1]
    assert report.questions["top_down"].top1[-1] == pytest.approx(report.top1_all_priors, abs=0.02)


def test_interventions_are_what_a_caller_of_the_sdk_gets(colour_model, images, report):
    graph = colour_model.graph
    priors, model, masked, alone = [graph.concepts[node].id for node in graph.priors], [], [], []
    for seen, label, truths in images:
        told = colour_model.reconsider(seen, {id: id in truths for id in priors}, top=6, trace="all")
        left = {each.id for each in told.labels}
        model.append(told.labels[0].id == label)
        masked.append(next(each.id for each in told.labels_before if each.id in left) == label)
        alone.append(max(graph.labels, key=lambda id: told.trace[graph.index[id]].after.value) == label)
    row, curve = report.interventions["all_priors"], report.intervention_curve
    assert [row.top1, row.masked_top1, row.graph_alone_top1] == [np.mean(part) for part in (model, masked, alone)]
    assert (len(curve.top1), curve.top1[0], curve.top1[-1]) == (26, report.top1, report.top1_all_priors)
    assert report.top1 < report.interventions["random_priors"].top1 < report.interventions["parent"].top1


def test_wrong_answers_hurt_and_hurt_less_if_taken_as_unsure(colour_model):
    cases = Cases(colour_model.graph, colour_model.runtime.reasoner, blends(colour_model, 2000))
    certain, unsure, true = (
        question_curve(cases, name, 1) for name in ("noisy_as_certain", "noisy_as_unsure", "informative")
    )
    assert certain.top1[-1] < unsure.top1[-1] < true.top1[-1]
    assert unsure.ece[-1] < 0.05 < certain.ece[-1]


@given(dags(), st.data())
def test_masking_leaves_the_labels_that_agree(graph, data):
    lineage = graph.lineage(data.draw(st.sampled_from(graph.label_nodes.tolist())))
    told = {node: node in lineage for node in data.draw(st.sets(st.integers(0, len(graph.concepts) - 1)))}
    stated, truth = (np.isin(np.arange(len(graph.concepts)), nodes)[None] for nodes in (list(told), lineage))
    assert np.flatnonzero(Cases(graph, None, None).agreeing(stated, truth)).tolist() == agreeing_labels(graph, told)


def test_calibration_error_of_a_worked_example():
    verdicts = Verdicts(np.array([1, 1, 1, 0, 1], bool), np.float32([1, 1, 0.95, 0.95, 0.3]))
    assert verdicts.ece == pytest.approx((4 * (0.975 - 0.75) + (1 - 0.3)) / 5)


def test_mistakes_are_counted_by_the_nearest_shared_concept():
    parents = {"animal": (), "dog": ("animal",), "pug": ("dog",), "cat": ("animal",), "rock": ()}
    graph = Graph([Concept(id, parents=above) for id, above in parents.items()], ["dog", "pug", "cat", "rock"])
    labels, answers = np.array([[0, 1], [1, 0], [1, 2], [2, 1], [3, 0], [1, 1]]).T
    assert mistakes(graph, labels, answers) == [Mistakes(0, 1), Mistakes(1, 2), Mistakes(2, 1), Mistakes(None, 1)]


def test_images_that_training_encoded_are_not_encoded_again(colour_bundle, colour_data, monkeypatch):
    monkeypatch.delattr(features, "exact_encoder")
    assert evaluate(colour_bundle, colour_data).images == 72


def test_the_command_measures_the_test_split(colour_bundle, tmp_path):
    paint_folders(tmp_path / "data/train", each=1)
    test = paint_folders(tmp_path / "data/test", each=2, first_seed=200)
    (test / "Cool/green/200.jpg").write_bytes(paint(COLOURS["Warm/yellow"]))
    (test / "Cool/green/broken.jpg").write_text("no")
    (tmp_path / "others").mkdir()
    (tmp_path / "others/grey.jpg").write_bytes(paint((128, 128, 128)))
    command = ["eval", f"--bundle={colour_bundle}", f"--data={tmp_path}/data", f"--outside={tmp_path}/others"]

    figures = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)
    expected = {"split": "test", "encoder_precision": "fp32", "images": 12, "skipped": 1, "top1": 11 / 12}
    assert figures.items() >= (expected | {"top1_all_priors": 1}).items()
    assert (figures["outside"]["flagged"], len(figures["top1_after_questions"])) == (1, 11)

    shown = CliRunner().invoke(app, [*command, f"--plot={tmp_path}/curves.svg"], catch_exceptions=False).stdout
    for words in ("12 images of the test split", "fp32", "91.7%", "noisy as unsure", "AUROC"):
        assert words in shown
    assert "Mistakes (1)" in (tmp_path / "curves.svg").read_text()


def test_a_root_without_a_training_split_is_measured_and_calibrated_on(colour_bundle, tmp_path):
    paint_folders(tmp_path / "data/test", each=1, first_seed=200)
    with pytest.raises(NcgError, match="only a test split"):
        calibrate(colour_bundle, tmp_path / "data", tmp_path / "new")
    paint_folders(tmp_path / "data/val", each=4, first_seed=100)
    report = evaluate(colour_bundle, tmp_path / "data")
    assert (report.split, report.images) == ("test", 6)
    assert calibrate(colour_bundle, tmp_path / "data", tmp_path / "new").recalibration.images == 24


def test_what_cannot_be_done_is_refused_before_the_work(colour_bundle):
    with pytest.raises(BundleError, match="no int8 encoder"):
        evaluate(colour_bundle, "nowhere", precision="int8")
    with pytest.raises(NcgError, match=r"\.png"):
        CliRunner().invoke(app, ["eval", "--data=nowhere", "--plot=curves.doc"], catch_exceptions=False)
