"""Choosing the dozen or so concepts that explain an answer, from a graph of any size."""

from collections.abc import Iterator
from itertools import combinations
from typing import Literal, NamedTuple

from ncg_sdk.drawing.wording import open_question
from ncg_sdk.errors import NcgError
from ncg_sdk.graph import Graph
from ncg_sdk.prediction import Prediction, Step

MOST_RIVALS = 3
NEGLIGIBLE = 0.001
MOST_FACTS = 8
FACTS_WITH_PARENTS = 3  # The others hang from a folded path.
MOST_PARENTS = 3
ROOMY = 10  # Context is added until there are this many concepts.
CONTEXT_LEVELS = 3


class Link(NamedTuple):
    """An edge and its weight, or a path folded over `skipped` concepts, which has none."""

    parent: int
    child: int
    weight: float | None
    skipped: int
    cut: bool

    @property
    def kind(self) -> Literal["cut", "folded", "edge"]:
        return "cut" if self.cut else "folded" if self.skipped else "edge"


class Excerpt(NamedTuple):
    """`steps` are by concept index, the most telling first. `path` is the answer and its ancestors."""

    steps: dict[int, Step]
    links: list[Link]
    answer: int
    path: set[int]
    asked: int | None


def excerpt(graph: Graph, prediction: Prediction) -> Excerpt:
    if len(prediction.trace) != len(graph.concepts):
        raise NcgError("A picture needs the trace of every concept. Predict with trace='all'.")
    answer = graph.index[prediction.labels[0].id]
    asked = graph.index[question.id] if (question := open_question(prediction)) else None
    facts = sorted((graph.index[id] for id in prediction.do), key=lambda node: -_surprise(prediction.trace[node]))
    facts = facts[:MOST_FACTS]
    rivals = [label for label in prediction.labels[2 : 1 + MOST_RIVALS] if label.probability >= NEGLIGIBLE]
    labels = [graph.index[label.id] for label in (*prediction.labels[:2], prediction.labels_before[0], *rivals)]
    subjects = [*labels, *facts]
    if asked is not None:
        subjects.append(asked)
    if prediction.backed_off and prediction.backed_off.id:
        subjects.append(graph.index[prediction.backed_off.id])

    detailed = [answer, *facts[:FACTS_WITH_PARENTS]]
    parents = [parent for node in detailed for parent in graph.parents[node][-MOST_PARENTS:]]
    shown = dict.fromkeys([*subjects, *parents, *_forks(graph, subjects)])
    for ancestor in _context(graph, labels):
        if len(shown) < ROOMY:
            shown.setdefault(ancestor)
    steps = {node: prediction.trace[node] for node in shown}
    links = [link for node in steps for link in _links_into(graph, steps, node)]
    return Excerpt(steps, links, answer, set(graph.lineage(answer)), asked)


def _surprise(fact: Step) -> float:
    return abs(fact.after.probability - fact.before.probability)


def _forks(graph: Graph, nodes: list[int]) -> Iterator[int]:
    """The most specific ancestor that each two of them share."""
    for one, other in combinations([set(graph.lineage(node)) for node in nodes], 2):
        if common := one & other:
            yield max(common)


def _context(graph: Graph, labels: list[int]) -> Iterator[int]:
    """The parents of the labels, then the nearest ancestors of the first."""
    yield from (parent for label in labels for parent in graph.parents[label])
    nodes = labels[:1]
    for _ in range(CONTEXT_LEVELS):
        nodes = list(dict.fromkeys(parent for node in nodes for parent in graph.parents[node]))
        yield from nodes


def _links_into(graph: Graph, steps: dict[int, Step], child: int) -> Iterator[Link]:
    """Edges from the parents that are shown, and a folded path from each ancestor not otherwise connected."""
    step = steps[child]
    cut = step.do in (0, 1)
    for parent, message in zip(graph.parents[child], step.after.messages, strict=True):
        if parent in steps:
            yield Link(parent, child, message.weight, 0, cut)

    above = [node for node in graph.lineage(child) if node in steps and node != child]
    connected = {ancestor for node in above for ancestor in graph.lineage(node) if ancestor != node}
    folded = set(above) - connected - set(graph.parents[child])
    frontier, skipped = set(graph.parents[child]), 0
    while folded:
        frontier, skipped = {parent for node in frontier for parent in graph.parents[node]}, skipped + 1
        yield from (Link(ancestor, child, None, skipped, cut) for ancestor in sorted(folded & frontier))
        folded -= frontier
