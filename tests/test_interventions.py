import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncg_sdk import ConceptError, ConflictError, Graph, InterventionError
from ncg_sdk.interventions import as_arrays, parse_do, resolve
from strategies import agreeing_labels, dags, statements

IMAGENET = Graph.load("imagenet")


def test_typed_interventions():
    typed = ["grouse=1", " black grouse = 0 ", "a=b=.25", "parrot=No", "bird=TRUE", "grouse=1.0"]
    assert parse_do(typed) == {"grouse": 1, "black grouse": 0, "a=b": 0.25, "parrot": 0, "bird": 1}


@pytest.mark.parametrize("text", ["grouse", "=1", "grouse=", "grouse=2", "grouse=-0.1", "grouse=nan", "grouse=maybe"])
def test_malformed_interventions_are_refused(text):
    with pytest.raises(InterventionError, match=r"CONCEPT=VALUE|1 for true"):
        parse_do([text])


@given(st.lists(st.text(alphabet="ab =01.e-_n\n\0é"), max_size=3))
def test_any_text_gives_values_in_range_or_our_error(texts):
    try:
        assert all(0 <= value <= 1 for value in parse_do(texts).values())
    except InterventionError as error:
        assert "\n" not in str(error)


BIRD = Graph.load("bird")
NAMES = st.sampled_from(["grouse", "Black_Grouse", "parrot", "n01795545"]) | st.text(st.characters(), max_size=4)
VALUES = st.sampled_from(["0", "1", "yes"]) | st.floats().map(str) | st.text(st.characters(), max_size=3)


@settings(max_examples=200)
@given(st.lists(st.tuples(NAMES, VALUES).map("=".join), max_size=3))
def test_any_statements_are_resolved_or_get_our_error(texts):
    try:
        assert agreeing_labels(BIRD, resolve(BIRD, parse_do(texts)))
    except InterventionError as error:
        assert str(error).endswith((".", "?"))


@pytest.mark.parametrize("do", [["grouse"], "grouse=1", {1: 1}, {"grouse": "1"}, {"grouse": None}, {"grouse": 10**400}])
def test_wrong_types_are_refused(do):
    with pytest.raises(InterventionError):
        resolve(IMAGENET, do)


@pytest.mark.parametrize("name", ["n01795545", "N01795545", "black grouse", "Black_Grouse", "BLACK-GROUSE"])
def test_any_spelling_names_the_concept(name):
    assert resolve(IMAGENET, {name: True}) == {IMAGENET.index["n01795545"]: 1}


def test_unknown_and_ambiguous_names():
    with pytest.raises(ConceptError, match="Did you mean grouse"):
        resolve(IMAGENET, {"grose": 1})
    with pytest.raises(ConceptError, match=r"(?=.*n02012849)(?=.*n03126707)"):
        resolve(IMAGENET, {"crane": 1})


def test_a_conflict_names_only_the_statements_in_it():
    with pytest.raises(ConflictError, match=r"with grouse=1, parrot=1\. "):
        resolve(IMAGENET, {"bird": 1, "grouse": 1, "dog": 0, "parrot": 1, "fish": 0.9})
    with pytest.raises(ConflictError, match="two values"):
        resolve(IMAGENET, {"grouse": 1, "GROUSE": 0})
    with pytest.raises(ConflictError, match="contradict"):
        parse_do(["grouse=1", "grouse=0"])


@given(dags(), st.data())
def test_statements_are_refused_exactly_when_no_label_agrees(graph, data):
    told = data.draw(statements(graph, values=(0, 1, 0.5)))
    do = {graph.concepts[node].id: value for node, value in told.items()}
    if agreeing_labels(graph, told):
        assert resolve(graph, do) == told
    else:
        with pytest.raises(ConflictError):
            resolve(graph, do)


@pytest.mark.parametrize("value", [1e-60, 1 - 1e-12])
def test_a_nearly_certain_statement_stays_unsure_in_float32(value):
    mask, values = as_arrays(IMAGENET, [resolve(IMAGENET, {"grouse": value})])
    assert 0 < values[mask == 1].item() < 1
