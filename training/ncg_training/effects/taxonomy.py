"""Effects along a graph's edges, where a child is never true without its parent."""

import numpy as np

from ncg_sdk.arrays import Flags, Floats, Indices
from ncg_sdk.graph import Graph
from ncg_training.effects.doubly_robust import drl
from ncg_training.effects.estimates import Effects
from ncg_training.effects.logistic import Features

MAX_ROWS = 24_000
# The most that anything between 0 and 1 can deviate: no image speaks for such an edge.
UNMEASURED_ERROR = 0.5


def closed_form_psm(graph: Graph) -> Effects:
    """PSM for a graph with no images."""
    parents, children = _totals(graph, np.ones(len(graph.labels), np.int64))
    method = "P(child | parent) in closed form, with all labels equally likely."
    return Effects((children / parents).astype(np.float32), None, method)


def graph_effects(
    graph: Graph, features: Features, labels: Indices, seed: int = 0, device: str = "cpu"
) -> tuple[Effects, Effects]:
    """PSM and DRL, in the order of `graph.edges`.

    `features` is `[images, width]`, of which about `MAX_ROWS` rows at most are read. `labels` is `[images]`
    of positions in `graph.labels`. An edge whose child has no images takes the closed form.
    """
    if len(features) != len(labels):
        raise ValueError(f"Expected a label for each of {len(features)} rows of features, got {len(labels)}.")
    closed_form = closed_form_psm(graph)
    if not len(labels) or not len(graph.edges):
        return closed_form, closed_form
    parents, children = _totals(graph, np.bincount(labels, minlength=len(graph.labels)))

    # No control has the child, so matching gives this share whichever controls it picks.
    treated = parents.clip(min=1)
    share = children / treated
    matched = Effects(
        share.astype(np.float32),
        np.sqrt(share * (1 - share) / treated).astype(np.float32),
        f"P(child | parent) over {len(labels):,} images, which is what matching gives on an is-a edge.",
    )
    rows, weights = sample_rows(labels, MAX_ROWS, seed)
    robust = drl(features[rows], concept_matrix(graph, labels[rows]), graph.edges, seed, device, weights)
    return _fill(matched, closed_form, children == 0), _fill(robust, closed_form, children == 0)


def concept_matrix(graph: Graph, labels: Indices) -> Flags:
    """`[images, concepts]`: each image's label and all that label's ancestors."""
    lineages = np.zeros((len(graph.labels), len(graph.concepts)), bool)
    lineages[graph.membership[:, 1], graph.membership[:, 0]] = True
    return lineages[labels]


def sample_rows(labels: Indices, budget: int, seed: int) -> tuple[Indices, Floats]:
    """Sorted rows, at most `budget` and one more a label, and how many images each stands for.

    Half the budget is shared equally, to keep rare labels. Half goes by size, to bound the weights.
    """
    if len(labels) <= budget:
        return np.arange(len(labels)), np.ones(len(labels), np.float32)
    counts = np.bincount(labels)
    quotas = np.ceil(budget / 2 * (1 / np.count_nonzero(counts) + counts / len(labels))).clip(max=counts)
    order = np.lexsort([np.random.default_rng(seed).random(len(labels)), labels])
    rank_in_label = np.arange(len(labels)) - np.repeat(counts.cumsum() - counts, counts)
    # In steps: on numpy's stubs, mypy's time is exponential in the depth of indexing.
    within_quota: Flags = rank_in_label < quotas[labels[order]]
    rows: Indices = np.sort(order[within_quota])
    kept: Indices = labels[rows]
    return rows, (counts[kept] / quotas[kept]).astype(np.float32)


def _totals(graph: Graph, counts: Indices) -> Indices:
    """`[2, edges]`: the labels' `counts` summed under each edge's parent, and under its child."""
    concepts, labels = graph.membership.T
    return np.bincount(concepts, counts[labels]).astype(np.int64)[graph.edges.T]


def _fill(measured: Effects, closed_form: Effects, unseen: Flags) -> Effects:
    if not unseen.any():
        return measured
    assert measured.errors is not None
    return Effects(
        np.where(unseen, closed_form.values, measured.values),
        np.where(unseen, np.float32(UNMEASURED_ERROR), measured.errors),
        f"{measured.method.removesuffix('.')}; edges with no images ({unseen.sum():,}) take the closed form.",
    )
