"""Graphs from names alone."""

import pytest

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import Graph
from ncg_sdk.progress import Progress
from ncg_training.graphs import Options, build_graph, wordnet

needs_wordnet = pytest.mark.usefixtures("installed_wordnet")


@pytest.fixture
def installed_wordnet():
    if wordnet.installed() is None:
        pytest.skip("WordNet 3.0 is not installed.")


class Notes(list, Progress):
    note = list.append


def ancestors(graph, name):
    return {graph.concepts[node].name for node in graph.lineage(graph.find(name))}


@needs_wordnet
@pytest.mark.parametrize("name", ["imagenet", "bird"])
def test_a_ready_graph_is_what_its_labels_build(name):
    ready = Graph.load(name)
    assert build_graph(list(ready.labels)).to_json() == ready.to_json()


@needs_wordnet
@pytest.mark.parametrize(("others", "id"), [("heron,stork", "n02012849"), ("bulldozer,forklift", "n03126707")])
def test_the_other_labels_decide_a_sense(others, id):
    assert build_graph(f"crane,{others}").labels[0] == id


@needs_wordnet
def test_fruit_is_not_taken_for_its_plant():
    graph = build_graph("apple,banana,kiwi,orange,lime")
    assert len(graph.labels_under(graph.find("edible fruit"))) == 5


@needs_wordnet
def test_every_guess_is_reported_with_the_way_to_change_it():
    notes = Notes()
    graph = build_graph("crane,heron,Xyzzy,macaw.n.01", progress=notes)
    crane, heron, unknown, advice = notes
    assert "took crane.n.05" in crane and "crane.n.04 (lifting device)" in crane
    assert "took heron.n.02" in heron
    assert "Xyzzy" in unknown and "--sense" in advice
    assert ancestors(graph, "Xyzzy") == {"Xyzzy", "anything"}


@needs_wordnet
def test_a_sense_can_be_set_or_unlinked():
    graph = build_graph("crane,heron,stork", Options(senses={"Crane": "crane.n.04", "stork": "none"}))
    assert "lifting device" in ancestors(graph, "crane")
    assert ancestors(graph, "stork") == {"stork", "anything"}


@needs_wordnet
def test_flat_folders_keep_their_names_as_ids(tmp_path):
    names = ["01.Tabby_Cats", "couch", "n02085620-Chihuahua", "sofa"]
    for name in names:
        (tmp_path / name).mkdir()
    graph = build_graph(str(tmp_path))
    assert list(graph.labels) == names
    assert "cat" in ancestors(graph, "01.Tabby_Cats")
    assert {"Chihuahua", "dog"} <= ancestors(graph, "n02085620")
    assert "seat" in ancestors(graph, "couch") & ancestors(graph, "sofa")


@needs_wordnet
def test_dropping_far_ancestors_cuts_no_path():
    graph = build_graph("poodle.n.01,animal.n.01", Options(hops=0))
    assert graph.labels == ("n02113335", "n00015388")
    assert ancestors(graph, "poodle") == {"poodle", "animal"}


@needs_wordnet
@pytest.mark.parametrize(
    ("source", "senses", "message"),
    [
        ("cat,n00000001", {}, "no noun n00000001"),
        ("cat,n99999999", {}, "no noun n99999999"),
        ("cat,dog.n.99", {}, "no noun dog.n.99"),
        ("cat,dog,cat", {}, "repeat cat"),
        ("cat,dog", {"cow": "cow.n.01"}, "'cow', which is not a label"),
        ("cat,dog", {"cat": "feline"}, "'feline' is not a sense"),
    ],
)
def test_a_faulty_name_is_refused(source, senses, message):
    with pytest.raises(GraphError, match=message):
        build_graph(source, Options(senses=senses))


def test_without_wordnet_labels_hang_under_the_root(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    notes = Notes()
    assert ancestors(build_graph("cat,dog", progress=notes), "cat") == {"cat", "anything"}
    assert "nltk.downloader wordnet" in notes[0]
    with pytest.raises(GraphError, match="WordNet is not installed"):
        build_graph("n01795545,n01796340")
