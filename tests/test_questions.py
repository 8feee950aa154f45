import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from doubts import beliefs, believing, muddy_photo
from helpers import COLOURS, ncg, paint
from ncg_sdk import Concept, ConceptError, Dialogue, Graph, NcgError, Options
from ncg_sdk.beliefs import Beliefs, Taxonomy
from ncg_sdk.questions import LEAST_INFORMATION, suggest
from strategies import statements

BIRDS = Graph(
    [
        Concept("bird"),
        Concept("game bird", parents=("bird",)),
        Concept("grouse", parents=("game bird",)),
        Concept("ptarmigan", parents=("grouse",)),
        Concept("capercaillie", parents=("grouse",)),
        Concept("macaw", parents=("bird",)),
    ],
    ["ptarmigan", "capercaillie", "macaw"],
)


@pytest.fixture(scope="module")
def muddy(colour_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("muddy") / "muddy.jpg"
    path.write_bytes(muddy_photo(colour_model))
    return path


def expected_drop_in_entropy(belief, node, reliability):
    """By the definition: update the labels on each answer, and average."""
    under = np.isin(np.arange(len(belief.labels)), belief.graph.labels_under(node))
    joints = [belief.labels * np.where(under == answer, reliability, 1 - reliability) for answer in (True, False)]
    return entropy(belief.labels, base=2) - sum(joint.sum() * entropy(joint, base=2) for joint in joints if joint.any())


@given(beliefs(), st.sampled_from([1, 0.9, 0.7]), st.data())
def test_questions_are_the_askable_ones_that_tell_most(belief, reliability, data):
    graph = belief.graph
    askable = np.array([data.draw(st.integers(0, 3)) < 3 for _ in graph.concepts])
    worth = {node: expected_drop_in_entropy(belief, node, reliability) for node in np.flatnonzero(askable)}
    questions = suggest(belief, {}, askable, reliability, most=99)
    bits = [question.information for question in questions]
    assert bits == pytest.approx([worth[graph.index[question.id]] for question in questions], abs=1e-4)
    distinct = {tuple(graph.labels_under(node)): gain for node, gain in worth.items() if gain >= LEAST_INFORMATION}
    assert bits == pytest.approx(sorted(distinct.values(), reverse=True), abs=1e-4)


@pytest.mark.parametrize("most", [1, 5, 20, 21, 999])
def test_the_likeliest_labels_come_best_first_and_ties_in_the_graphs_order(most):
    graph = Graph([Concept(str(label)) for label in range(200)], map(str, range(200)))
    probabilities, among = np.random.default_rng(0).integers(0, 9, 200).astype(np.float32), np.arange(0, 200, 2)
    expected = [(str(label), probabilities[label]) for label in sorted(among, key=lambda label: -probabilities[label])]
    found = Beliefs(Taxonomy(graph), probabilities).likeliest(among, most)
    assert [(label.id, label.probability) for label in found] == expected[:most]
    assert np.isfinite(probabilities).all()


@given(beliefs(), st.data())
def test_nothing_stated_is_asked_and_either_answer_leaves_a_label(belief, data):
    graph, told = belief.graph, data.draw(statements(belief.graph, values=(0.1, 0.5, 0.9)))
    for question in suggest(belief, told, np.ones(len(graph.concepts), bool), 1, most=99):
        node = graph.index[question.id]
        assert node not in told
        assert 0 < np.count_nonzero(belief.labels[graph.labels_under(node)]) < np.count_nonzero(belief.labels)


def test_an_answered_question_is_not_put_again_in_other_words():
    belief = believing(BIRDS, ptarmigan=0.1, capercaillie=0.4, macaw=0.5)
    priors, grouse = np.isin(np.arange(6), BIRDS.priors), BIRDS.index["grouse"]
    (first,) = suggest(belief, {}, priors, 0.9, most=5)
    assert (first.id, first.yes, first.no, first.examples) == ("grouse", 0.9, 0.1, ("capercaillie", "ptarmigan"))
    assert suggest(belief, {grouse: 0.9}, priors, 0.9, most=5) == ()
    assert [question.id for question in suggest(belief, {grouse: 0.5}, priors, 0.9, most=5)] == ["game bird"]


def test_callers_choose_what_may_be_asked(colour_model, muddy):
    def asked(**options):
        return {question.id for question in colour_model.predict(muddy, questions=9, **options).questions}

    assert {"Warm", "Cool"} <= asked() <= {"Warm", "Cool", "Red", "Blue"}
    best = colour_model.predict(muddy).labels[0].id
    assert asked(askable={"WARM", best}) == {"Warm", best}
    assert asked(askable=[]) == set()
    with pytest.raises(ConceptError, match="Did you mean warm"):
        asked(askable=["warn"])


def test_an_unreliable_answer_is_bayes_rule(colour_model, muddy):
    dialogue = Dialogue(colour_model, muddy, reliability=0.8, concepts=["warm"], askable=["warm"])
    before = dialogue.question.probability
    after = dialogue.answer(False).concepts[0].probability
    assert after == pytest.approx(0.2 * before / (0.2 * before + 0.8 * (1 - before)), abs=1e-5)
    assert dialogue.stopped == "no question helps"
    with pytest.raises(NcgError, match="no question to answer"):
        dialogue.answer(True)


@pytest.mark.parametrize("label", ["crimson", "navy"])
def test_true_answers_lead_a_dialogue_to_the_right_branch(colour_model, muddy, label):
    graph, dialogue = colour_model.graph, Dialogue(colour_model, muddy)
    first, truths = dialogue.prediction, {graph.concepts[node].id for node in graph.lineage(graph.index[label])}
    while dialogue.question:
        dialogue.answer(dialogue.question.id in truths)
    assert graph.parents[graph.index[dialogue.prediction.labels[0].id]] == graph.parents[graph.index[label]]
    while dialogue.undo():
        pass
    assert dialogue.prediction is first


def test_not_sure_changes_nothing_but_the_question(colour_model, muddy):
    dialogue = Dialogue(colour_model, muddy)
    first = dialogue.prediction
    assert dialogue.answer(None).labels == first.labels
    assert dialogue.question.id != first.questions[0].id


def test_a_confident_dialogue_asks_nothing(colour_model, muddy):
    assert Dialogue(colour_model, paint(COLOURS["Cool/green"], seed=99), confidence=0.7).stopped == "confident"
    dialogue = Dialogue(colour_model, muddy, confidence=0.1)
    assert dialogue.prediction.questions
    assert dialogue.question is None


@pytest.mark.parametrize(
    "bad",
    [
        {"top": 0},
        {"questions": -1},
        {"askable": "warm"},
        {"concepts": [1]},
        {"reliability": 0.5},
        {"confidence": 95},
        {"confidence": float("nan")},
        {"trace": True},
        {"trace": "at `$.effects`"},
        {"question": 1},
    ],
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(NcgError, match=next(iter(bad))):
        Options.of(**{"effects": True} | bad)


def test_options_take_numpy_values():
    assert Options.of(top=np.int64(2), concepts=np.array(["a"]), trace=None) == Options(top=2, concepts=("a",))


def test_ask_takes_yes_no_not_sure_and_undo(colour_bundle, colour_model, muddy):
    replies = "undo\nwhat\nYes\nu\n?\nn\n"
    result = ncg("ask", muddy, "--bundle", colour_bundle, "--reliability", 0.9, "--json", input=replies)
    expected = Dialogue(colour_model, muddy, reliability=0.9)
    expected.answer(None)
    assert json.loads(result.stdout) == expected.answer(False).to_dict()
    assert sorted(expected.prediction.do.values()) == [0.1, 0.5]
    for words in ("no answer to undo", "Please answer", "after 2 questions"):
        assert words in result.stderr


def test_predict_shows_what_was_asked_for(colour_bundle, muddy):
    options = ["--confidence", 0.95, "--concept", "warm", "--askable", "cool", "--trace", "none"]
    shown = ncg("predict", muddy, "--bundle", colour_bundle, *options).stdout
    for words in ("At 95% confidence", "Concepts: Warm", "Worth asking: Cool", "--do Cool=1 or Cool=0", "Unfamiliar"):
        assert words in shown
    assert "own evidence" not in shown
