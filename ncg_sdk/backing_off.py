"""Answering with the most specific concept that is probable enough."""

import math

import numpy as np

from ncg_sdk.beliefs import Beliefs
from ncg_sdk.prediction import BackedOff

_ROUNDING = 1e-6  # Float32 probabilities sum to one only this nearly.
_CANDIDATES = 3


def most_specific(beliefs: Beliefs, confidence: float) -> int | None:
    """The concept with the fewest labels that reaches `confidence`; of equals, the likelier and then the deeper."""
    reaching = np.flatnonzero(beliefs.concepts >= confidence * (1 - _ROUNDING))
    order = np.lexsort([-reaching, -beliefs.concepts[reaching], beliefs.taxonomy.sizes[reaching]])
    return int(reaching[order[0]]) if len(order) else None


def back_off(beliefs: Beliefs, confidence: float) -> BackedOff:
    graph, sizes, node = beliefs.graph, beliefs.taxonomy.sizes, most_specific(beliefs, confidence)
    below = np.arange(len(graph.labels)) if node is None else graph.labels_under(node)
    likeliest = beliefs.likeliest(below, _CANDIDATES)
    # Candidates are listed until they reach the confidence together.
    before = np.cumsum([0, *(label.probability for label in likeliest[:-1])])
    candidates = tuple(
        label for label, sum in zip(likeliest, before, strict=True) if sum < confidence and label.probability > 0
    )
    wanted = f"{100 * confidence:g}%"
    if node is None:
        best = beliefs.concept(int(beliefs.concepts.argmax()))
        reason = f"No concept reaches {wanted}: the likeliest, {best.name}, has {_short_of(best.probability)}."
        return BackedOff(None, None, 0.0, confidence, "nothing", reason, candidates)
    concept = beliefs.concept(node)
    if sizes[node] == 1:
        reason = f"The label itself reaches {wanted}."
        return BackedOff(concept.id, concept.name, concept.probability, confidence, "label", reason, candidates)
    parents, children = graph.edges.T
    narrower = children[parents == node]
    best = beliefs.concept(int(narrower[beliefs.concepts[narrower].argmax()]))
    reason = f"Nothing narrower reaches {wanted}: the likeliest, {best.name}, has {_short_of(best.probability)}."
    return BackedOff(concept.id, concept.name, concept.probability, confidence, "split", reason, candidates)


def _short_of(probability: float) -> str:
    """Rounded down, so that it never reads as the figure that it missed."""
    return f"{math.floor(1000 * probability) / 10:g}%"
