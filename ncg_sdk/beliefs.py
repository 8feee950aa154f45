"""From the probabilities of labels to those of every concept."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ncg_sdk.arrays import Flags, Floats, Indices
from ncg_sdk.graph import Graph
from ncg_sdk.prediction import Label

Doubles = NDArray[np.float64]

_FEW = 20


class Taxonomy:
    """What questions and backing off need of a graph, worked out once.

    `sizes` counts the labels at or below each concept. Concepts with exactly the same labels share a `kind`.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._concepts, self._labels = np.ascontiguousarray(graph.membership.T)
        self.sizes: Indices = np.bincount(self._concepts)
        first: dict[bytes, int] = {}
        self.kind: Indices = np.array(
            [first.setdefault(graph.labels_under(node).tobytes(), node) for node in range(len(graph.concepts))]
        )

    def sum_up(self, labels: Floats | Flags) -> Doubles:
        """`[labels]` to `[concepts]`. The terms are added in one order, so rounding never puts a child on top."""
        return np.asarray(np.bincount(self._concepts, labels.astype(np.float64).take(self._labels)), np.float64)


class Beliefs:
    """How probable each label and each concept is, for one image and what has been said of it."""

    def __init__(self, taxonomy: Taxonomy, labels: Floats) -> None:
        self.taxonomy, self.graph = taxonomy, taxonomy.graph
        self.labels = labels

    @cached_property
    def concepts(self) -> Doubles:
        return np.minimum(self.taxonomy.sum_up(self.labels), 1.0)

    def concept(self, node: int) -> Label:
        concept = self.graph.concepts[node]
        return Label(concept.id, concept.name, self.concepts.item(node))

    def likeliest(self, among: Indices, most: int) -> tuple[Label, ...]:
        """The best of some labels, given by their positions."""
        best = map(among.item, _highest(self.labels[among], most))
        return tuple(map(self._label, best))

    def _label(self, label: int) -> Label:
        concept = self.graph.concepts[self.graph.label_nodes.item(label)]
        return Label(concept.id, concept.name, self.labels.item(label))


def _highest(scratch: Floats, most: int) -> list[int]:
    """Positions, best first, and of equals the earlier. A few are picked one by one, which spoils `scratch`."""
    if (most := min(most, len(scratch))) > _FEW:
        high = np.flatnonzero(scratch >= np.partition(scratch, -most)[-most])
        return list(high[np.argsort(-scratch[high], kind="stable")[:most]])
    best = []
    for _ in range(most):
        best.append(position := int(scratch.argmax()))
        scratch[position] = -np.inf
    return best
