"""The answers without interventions: how good they are by label, and how far off when wrong."""

from collections import Counter

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from ncg_sdk.arrays import Indices
from ncg_sdk.graph import Graph
from ncg_training.evaluation.cases import Batch, Cases
from ncg_training.evaluation.report import LabelScores, Mistakes
from ncg_training.evaluation.verdicts import Verdicts


def top_five(cases: Cases) -> tuple[Indices, Verdicts]:
    """Each image's best labels, `[N, 5]` unless the graph has fewer, and the verdict on the first."""

    def trial(batch: Batch) -> tuple[Indices, Verdicts]:
        probabilities = batch.plain.probabilities
        return np.argsort(-probabilities, kind="stable")[:, :5].copy(), Verdicts.of(probabilities, batch.labels)

    ranked, verdicts = zip(*cases.run("Classifying", trial), strict=True)
    return np.concatenate(ranked), Verdicts.joined(verdicts)


def by_label(graph: Graph, labels: Indices, answers: Indices) -> list[LabelScores]:
    """Each label that has an image or was given as an answer, as scikit-learn's macro averages count them."""
    present = np.union1d(labels, answers)
    columns = precision_recall_fscore_support(labels, answers, labels=present, average=None, zero_division=0)
    concepts = [graph.concepts[node] for node in graph.label_nodes[present]]
    return [
        LabelScores(concept.id, concept.name, int(images), float(precision), float(recall), float(f1))
        for concept, precision, recall, f1, images in zip(concepts, *columns, strict=True)
    ]


def mistakes(graph: Graph, labels: Indices, answers: Indices) -> list[Mistakes]:
    wrong = graph.label_nodes[np.stack([labels, answers], axis=1)[labels != answers]]
    counts = Counter(_hops_to_shared_concept(graph, *pair) for pair in wrong.tolist())
    return [Mistakes(hops, counts[hops]) for hops in sorted(counts, key=lambda hops: np.inf if hops is None else hops)]


def _hops_to_shared_concept(graph: Graph, truth: int, answer: int) -> int | None:
    above_answer, frontier, hops = set(graph.lineage(answer)), {truth}, 0
    while frontier and frontier.isdisjoint(above_answer):
        frontier, hops = {parent for node in frontier for parent in graph.parents[node]}, hops + 1
    return hops if frontier else None
