"""What true interventions win, beside the honest rival: the same model's answer with labels masked."""

from collections.abc import Callable

import numpy as np

from ncg_sdk.arrays import Flags
from ncg_sdk.graph import Graph
from ncg_sdk.runtime import Reasoning
from ncg_training.evaluation.cases import Batch, Cases
from ncg_training.evaluation.report import Intervened, SegmentCurve
from ncg_training.evaluation.verdicts import Verdicts

SEGMENTS = 25
RANDOM_SHARE = 0.15

# Which concepts to state of each image, `[N, concepts]`.
Choice = Callable[[Graph, Batch], Flags]


def parents(graph: Graph, batch: Batch) -> Flags:
    stated = np.zeros_like(batch.truth)
    for row, node in enumerate(graph.label_nodes[batch.labels]):
        stated[row, graph.parents[node]] = True
    return stated


def random_priors(graph: Graph, batch: Batch) -> Flags:
    return all_priors(graph, batch) & (batch.rng.random(batch.truth.shape) < RANDOM_SHARE)


def all_priors(graph: Graph, batch: Batch) -> Flags:
    return _first_priors(graph, batch, len(graph.priors))


CHOICES: dict[str, Choice] = {"parent": parents, "random_priors": random_priors, "all_priors": all_priors}


def intervened(cases: Cases, name: str) -> Intervened:
    def trial(batch: Batch) -> tuple[Verdicts, Verdicts, Flags]:
        stated = CHOICES[name](cases.graph, batch)
        told = batch.told(stated)
        # The floor keeps an answer where every allowed label's probability has underflowed.
        masked = np.maximum(batch.plain.probabilities, 1e-37) * cases.agreeing(stated, batch.truth)
        return (
            Verdicts.of(told.probabilities, batch.labels),
            Verdicts.of(masked / masked.sum(1, keepdims=True), batch.labels),
            _graph_alone(cases.graph, batch, told),
        )

    *verdicts, alone = zip(*cases.run(f"Stating {name.replace('_', ' ')}", trial), strict=True)
    model, masked = map(Verdicts.joined, verdicts)
    return Intervened(model.top1, model.ece, masked.top1, masked.ece, float(np.concatenate(alone).mean()))


def segment_ends(graph: Graph) -> list[int]:
    """How many priors, general first, are stated at each point of the paper's curve."""
    return [round(len(graph.priors) * segment / SEGMENTS) for segment in range(SEGMENTS + 1)]


def segment_curve(cases: Cases) -> SegmentCurve:
    graph, counts = cases.graph, segment_ends(cases.graph)

    def right(batch: Batch, count: int) -> list[int]:
        told = batch.told(_first_priors(graph, batch, count)) if count else batch.plain
        masked = Verdicts.of(told.probabilities, batch.labels).right
        return [int(masked.sum()), int(_graph_alone(graph, batch, told).sum())]

    totals = cases.run("Stating priors by segment", lambda batch: [right(batch, count) for count in counts])
    top1, alone = (np.sum(totals, axis=0).T / len(cases.examples)).tolist()
    return SegmentCurve(counts, top1, alone)


def _first_priors(graph: Graph, batch: Batch, count: int) -> Flags:
    stated = np.zeros_like(batch.truth)
    stated[:, graph.priors[:count]] = True
    return stated


def _graph_alone(graph: Graph, batch: Batch, told: Reasoning) -> Flags:
    """Whether the paper's readout is right: the label with the highest score, nothing masked."""
    right: Flags = told.logits[:, graph.label_nodes].argmax(1) == batch.labels
    return right
