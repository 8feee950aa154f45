"""`ncg graph`, as a user runs it."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from ncg_cli.graph import app
from ncg_sdk.errors import ConceptError, GraphError
from ncg_sdk.graph import Graph


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NCG_BUNDLE", raising=False)


def run(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_build_replaces_a_file_only_when_asked(tmp_path):
    (tmp_path / "graph.json").write_text("mine")
    with pytest.raises(GraphError, match="--force"):
        run("build", "bird", "--output", "graph.json")
    assert (tmp_path / "graph.json").read_text() == "mine"
    run("build", "bird", "--output", "graph.json", "--force")
    assert (tmp_path / "graph.json").read_text() == run("build", "bird")


def test_show_draws_a_subtree():
    assert run("show", "bird", "--under", "parrot", "--depth", "1").splitlines()[:4] == [
        "parrot [n01816887]: 3 labels",
        "  African grey [n01817953]",
        "  cockatoo [n01819115]: 1 label ...",
        "  macaw [n01818515]",
    ]


def test_show_folds_a_large_graph_unless_asked():
    folded, whole = run("show", "imagenet"), run("show", "--graph", "imagenet", "--all")
    assert 30 < len(folded.splitlines()) < 160 and "--under" in folded
    assert len(whole.splitlines()) == len(Graph.load("imagenet").edges) + 3


def test_find_puts_whole_names_first_and_searches_synonyms():
    assert run("find", "grouse", "--graph", "bird").startswith("grouse [n01795088]: 4 labels; under game bird\n")
    assert run("find", "bonasa", "--graph", "bird").startswith("ruffed grouse")
    with pytest.raises(ConceptError, match="Did you mean macaw"):
        run("find", "macau", "--graph", "bird")


def test_the_default_graph_is_the_bundles(tmp_path, monkeypatch):
    with pytest.raises(GraphError, match="no bundle in out"):
        run("show")
    (tmp_path / "birds").mkdir()
    Graph.load("bird").save(tmp_path / "birds/graph.json")
    monkeypatch.setenv("NCG_BUNDLE", "birds")
    assert "9 labels, 12 priors" in run("show")


def test_names_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "a.txt").write_text("top\n  \x1b]0;title\x07name")
    assert r"\x1b]0;title\x07name" in run("show", "a.txt")


def test_showing_a_graph_needs_no_training_library():
    code = (
        "import sys; from ncg_cli.graph import app; app(['show', 'bird'], standalone_mode=False);"
        "sys.exit(', '.join({'torch', 'nltk', 'sklearn', 'platformdirs'} & set(sys.modules)) or None)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
