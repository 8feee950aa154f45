"""The drawing, and the files that `ncg explain` writes."""

import dataclasses
import functools
import random
import re
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest
import resvg_py
from PIL import Image

from helpers import COLOURS, ncg, paint
from ncg_sdk import Graph, Label, Message, NcgError, Prediction, State, Step
from ncg_sdk.drawing import save
from ncg_sdk.drawing.diagram import draw
from ncg_sdk.drawing.lettering import measure, wrap

NAVY = paint(COLOURS["Cool/Blue/navy"], seed=99)


@pytest.fixture
def told(colour_model):
    return colour_model.predict(NAVY, {"navy": 0, "Blue": 1, "Warm": 0.2}, trace="all")


def cards(graph, diagram):
    """Each card's element, by concept id."""
    found = diagram.element.iterfind(".//*[@class='card']")
    return {graph.concepts[int(card.get("data-concept"))].id: card for card in found}


def words(element):
    return [text.text for text in element.iterfind(".//{*}text")]


def numbers(text):
    return [float(number) for number in re.findall(r"-?[\d.]+", text)]


def box(card):
    (x, y), frame = numbers(card.get("transform")), card.find("rect")
    return x, y, x + float(frame.get("width")), y + float(frame.get("height"))


def points_along(path):
    points = np.reshape(numbers(path.get("d")), (-1, 2))
    t = np.linspace(0.05, 0.95, 9)[:, None]
    bezier = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack([bezier @ points[start : start + 4] for start in range(0, len(points) - 1, 3)])


def test_a_card_shows_the_scores_before_and_after_reasoning_and_what_was_said(colour_model, told):
    graph = colour_model.graph
    drawn, step = cards(graph, draw(graph, told, 800)), told.trace[graph.index["navy"]]
    scores = [1 / (1 + np.exp(-step.before.evidence)), step.before.score, step.after.score]
    assert words(drawn["navy"])[:2] == ["navy", "0%"]
    assert words(drawn["navy"])[3:] == [*(f"{score:.2f}" for score in scores), "FALSE"]
    assert [words(drawn[id])[-1] for id in ("Blue", "Warm", "sky blue")] == ["TRUE", "20% SURE", "ANSWER"]


def test_only_edges_into_a_hard_intervention_are_cut_and_the_rest_are_drawn_by_weight(colour_model, told):
    graph = colour_model.graph
    diagram = draw(graph, told, 800)
    links = {graph.concepts[link.child].id: link for link in diagram.excerpt.links}
    assert {child for child, link in links.items() if link.cut} == {"navy", "Blue"}
    assert len(diagram.element.findall("*[@class='links']/*[@class='cut']")) == 2

    weights = sorted(edge.weight for edge in colour_model.bundle.edges if edge.child in links.keys() - {"navy", "Blue"})
    lines = diagram.element.findall("*[@class='links']/*[@class='edge']")
    widths = sorted(float(line.get("stroke-width")) for line in lines)
    assert widths == pytest.approx([1.2 + 3.8 * weight for weight in weights], abs=0.01)
    assert {f"{weight:.2f}" for weight in weights} <= set(words(diagram.element))


@pytest.fixture(scope="module")
def imagenet():
    """The real graph with made-up figures, which layout does not depend on."""
    graph, trace = Graph.load("imagenet"), []
    for concept in graph.concepts:
        state = State(0, tuple(Message(parent, parent, 0.5, 0) for parent in concept.parents), 0, 0.5, 0.1)
        trace.append(Step(concept.id, concept.name, None, state, state))

    def prediction(labels, do):
        ranked = tuple(Label(id, id, 0.2) for id in labels)
        steps = tuple(msgspec.structs.replace(step, do=do.get(step.id)) for step in trace)
        return Prediction(None, ranked, ranked[::-1], do, (), steps, "")

    return graph, prediction


@pytest.mark.parametrize("width", [350, 840])
@pytest.mark.parametrize("facts", [0, 3, 858])
def test_on_the_imagenet_graph_it_stays_small_and_nothing_lies_on_a_card(imagenet, width, facts):
    (graph, prediction), chance = imagenet, random.Random(facts)
    for _ in range(6):
        labels = chance.sample(graph.labels, 5)
        do = {graph.concepts[node].id: 0.0 for node in chance.sample(graph.priors.tolist(), facts)}
        diagram = draw(graph, prediction(labels, do), width)
        boxes = {id: box(card) for id, card in cards(graph, diagram).items()}
        assert {labels[0], labels[-1], *(do if facts < 8 else ())} <= boxes.keys()
        assert len(boxes) <= 32
        assert diagram.width <= 1.25 * width
        assert all(left > -0.1 and right < diagram.width + 0.1 for left, _, right, _ in boxes.values())
        for one, other in combinations(boxes.values(), 2):
            assert one[2] < other[0] or other[2] < one[0] or one[3] < other[1] or other[3] < one[1]
        x, y = np.vstack([points_along(line) for line in diagram.element.find("*[@class='links']").findall("path")]).T
        for left, top, right, bottom in boxes.values():
            assert not ((left < x) & (x < right) & (top < y) & (y < bottom)).any()


def test_a_folded_path_counts_the_concepts_it_skips(imagenet):
    graph, prediction = imagenet
    diagram = draw(graph, prediction([graph.concepts[graph.find(name)].id for name in ("macaw", "tench")], {}), 840)
    (link,) = [link for link in diagram.excerpt.links if link.child == graph.find("cyprinid")]
    between = set(graph.lineage(link.child)) - set(graph.lineage(link.parent)) - {link.child}
    assert link.parent == graph.find("vertebrate")
    assert f"+{len(between)}" in words(diagram.element)


@pytest.mark.parametrize("text", ["W" * 500, "God-Morgon-Orange-Red-Grapefruit-Juice " * 3, "黒雷鳥" * 40])
def test_a_long_name_is_wrapped_and_then_cut_short(text):
    lines = wrap(text, 130, 13, most=3)
    assert len(lines) == 3
    assert lines[-1].endswith("…")
    assert all(100 < measure(line, 13) <= 130 or line.endswith("-") for line in lines)


@pytest.mark.parametrize("suffix", [".svg", ".html"])
def test_names_stay_text(colour_model, told, tmp_path, suffix):
    hostile = "</title><script>\x00\ufffe\u202e"
    trace = tuple(msgspec.structs.replace(step, name=hostile) for step in told.trace)
    prediction = dataclasses.replace(told, trace=trace, image="/home/me/<script>\udcff.jpg")
    save(colour_model.graph, prediction, tmp_path / f"why{suffix}")
    markup = (tmp_path / f"why{suffix}").read_text()
    assert "<script" not in markup
    assert "/home/me" not in markup
    drawing = ElementTree.fromstring(re.search("<svg.*</svg>", markup)[0])
    assert words(drawing)[0].startswith(r"<script>\udcff.jpg, given </title><script>\x00\ufffe\u202e")


def test_a_png_has_its_text_on_a_machine_with_no_fonts(colour_model, told, tmp_path, monkeypatch):
    monkeypatch.setattr(resvg_py, "svg_to_bytes", functools.partial(resvg_py.svg_to_bytes, skip_system_fonts=True))
    save(colour_model.graph, told, tmp_path / "why.png")
    with Image.open(tmp_path / "why.png") as picture:
        heading = np.asarray(picture.convert("L"))[:160]
    assert (heading < 80).sum() > 1000


@pytest.mark.parametrize("name", ["why.svg", "why.PNG", "why.html"])
def test_it_replaces_its_own_picture_but_no_other_file_unasked(colour_model, told, tmp_path, name):
    graph, path = colour_model.graph, tmp_path / name
    path.write_text("mine")
    with pytest.raises(NcgError, match="--force"):
        save(graph, told, path)
    assert path.read_text() == "mine"
    save(graph, told, path, replace=True)
    first = path.read_bytes()
    save(graph, colour_model.intervene(told, {}, trace="all"), path)
    assert path.read_bytes() != first


def test_a_partial_trace_is_refused(colour_model, tmp_path):
    with pytest.raises(NcgError, match="trace='all'"):
        save(colour_model.graph, colour_model.predict(NAVY), tmp_path / "why.svg")


def test_the_command_names_the_picture_after_the_image(colour_bundle, tmp_path):
    (tmp_path / "sea.jpg").write_bytes(NAVY)
    result = ncg("explain", "sea.jpg", "--bundle", colour_bundle, "--do", "navy=0", "--do", "blue=1", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "Wrote sea.why.svg\n", "")
    assert "sky blue, 100%" in words(ElementTree.parse(tmp_path / "sea.why.svg"))


@pytest.mark.parametrize(
    ("output", "complaint"),
    [("link.png", "is the image to explain"), ("why.pdf", ".svg, .png, .html"), ("gone/why.svg", "Cannot write")],
)
def test_the_command_refuses_a_bad_output_even_by_force(colour_bundle, tmp_path, output, complaint):
    (tmp_path / "sea.png").write_bytes(NAVY)
    (tmp_path / "link.png").symlink_to("sea.png")
    result = ncg("explain", "sea.png", "--bundle", colour_bundle, "--output", output, "--force", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert complaint in result.stderr
    assert (tmp_path / "sea.png").read_bytes() == NAVY


def test_neither_pictures_nor_the_page_need_the_train_extra():
    program = "import sys, ncg_sdk.drawing, ncg_sdk.page; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"torch", "matplotlib", "ncg_training"}
