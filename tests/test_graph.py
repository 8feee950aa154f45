"""The graph itself, its file format and the ready graphs."""

import json
from importlib import resources

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import MAX_LEVELS, Concept, Graph, json_schema

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@st.composite
def graphs(draw):
    ids = draw(st.lists(st.text(min_size=1, max_size=8) | st.just('{"id":'), min_size=1, max_size=9, unique=True))
    concepts = [
        Concept(id, parents=tuple(draw(st.lists(st.sampled_from(ids[:i]), unique=True)) if i else ()))
        for i, id in enumerate(ids)
    ]
    parents = {parent for concept in concepts for parent in concept.parents}
    return Graph(draw(st.permutations(concepts)), [id for id in ids if id not in parents or draw(st.booleans())])


@seeded
@given(graphs())
def test_parents_lie_on_earlier_levels(graph):
    level = {node: i for i, nodes in enumerate(graph.levels) for node in range(nodes.start, nodes.stop)}
    assert len(level) == len(graph.concepts)
    assert all(level[parent] < level[child] for parent, child in graph.edges.tolist())


@seeded
@given(graphs())
def test_a_concept_holds_its_own_label_and_its_childrens(graph):
    for node, concept in enumerate(graph.concepts):
        expected = {graph.labels.index(concept.id)} if concept.id in graph.labels else set()
        expected.update(*(graph.labels_under(child) for parent, child in graph.edges if parent == node))
        assert set(graph.labels_under(node)) == expected


@seeded
@given(graphs())
def test_json_keeps_everything(graph):
    again = Graph.from_json(graph.to_json())
    assert (again.concepts, again.labels) == (graph.concepts, graph.labels)


@seeded
@given(st.integers(0, 400), st.integers(0, 20), st.binary(max_size=6) | st.sampled_from([b'""', b"[]", b"null"]))
def test_damaged_json_gives_a_graph_or_our_error(start, length, patch):
    data = Graph([Concept("a"), Concept("b", "B", ("c",), ("a",))], ["b"]).to_json()
    start %= len(data)
    try:
        graph = Graph.from_json(data[:start] + patch + data[start + length :])
    except GraphError:
        return
    assert Graph.from_json(graph.to_json()).concepts == graph.concepts


@pytest.mark.parametrize(
    ("concepts", "labels", "message"),
    [
        ([Concept("a", parents=("b",)), Concept("b", parents=("a",))], ["a"], "cycle: a > b > a"),
        ([Concept("a"), Concept("a")], ["a"], "repeats the concept a"),
        ([Concept("a")], ["a", "a"], "repeats the label a"),
        ([Concept("a")], [], "no labels"),
        ([Concept("a")], ["a", "pear"], "refers to pear"),
        ([Concept("a"), Concept("pear")], ["a"], "No label lies at or below pear"),
        ([Concept("caf\udce9")], ["caf\udce9"], "not valid UTF-8"),
        (
            [Concept("0"), *(Concept(f"{i + 1}", parents=(f"{i}",)) for i in range(MAX_LEVELS))],
            ["100"],
            "deep",
        ),
    ],
)
def test_an_invalid_graph_is_refused_by_name(concepts, labels, message):
    with pytest.raises(GraphError, match=message):
        Graph(concepts, labels)


def test_a_newer_format_is_refused():
    with pytest.raises(GraphError, match="format_version"):
        Graph.from_json(json.dumps({"format_version": 2, "concepts": [{"id": "a"}], "labels": ["a"]}))


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(33 << 20)
    with pytest.raises(GraphError, match="over 32 MiB"):
        Graph.load(tmp_path / "big.json")


def test_the_published_schema_is_current():
    published = (resources.files("ncg_sdk.ready_graphs") / "graph.schema.json").read_bytes()
    assert json.loads(published) == json.loads(json_schema()), "Write ncg_sdk.graph.json_schema() to it again."


@pytest.mark.parametrize(("name", "sizes"), [("imagenet", (1000, 858, 19)), ("bird", (9, 12, 9))])
def test_ready_graphs(name, sizes):
    graph = Graph.load(name)
    assert (len(graph.labels), len(graph.priors), len(graph.levels)) == sizes
    assert list(graph.labels) == sorted(graph.labels)  # The order of an ImageNet classifier's outputs.
    assert len(graph.labels_under(0)) == len(graph.labels)
    assert "WordNet 3.0 Copyright 2006 by Princeton University" in graph.notice
