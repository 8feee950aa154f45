"""Sums between the labels and all the concepts above them, at a cost that does not grow with the graph's depth.

Sorted by lineage, the labels at or below a concept form one run in a tree, and a few where concepts have several
parents. The sum over a run is the difference of two running totals.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ncg_sdk.arrays import Indices
from ncg_sdk.graph import Graph
from ncg_training.network.links import Links


class _Runs(NamedTuple):
    order: Indices  # [labels]; the label at each place
    concepts: Indices  # [runs], like the first and last places
    firsts: Indices
    lasts: Indices


def _runs_of(graph: Graph) -> _Runs:
    lineages = list(map(graph.lineage, graph.label_nodes.tolist()))
    order = np.array(sorted(range(len(lineages)), key=lineages.__getitem__))
    concepts, labels = graph.membership.T
    stride = len(order) + 1  # Leaves a gap between one concept's last place and the next one's first.
    pairs = np.sort(concepts * stride + order.argsort()[labels])
    gaps = np.diff(pairs) > 1
    firsts, lasts = pairs[np.r_[True, gaps]], pairs[np.r_[gaps, True]]
    return _Runs(order, firsts // stride, firsts % stride, lasts % stride)


class SumUp(nn.Module):
    """Gives each concept the sum over the labels at or below it, `[labels, ...]` to `[concepts, ...]`."""

    order: Tensor
    before: Tensor
    after: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        runs = _runs_of(graph)
        _keep(self, order=runs.order, before=runs.firsts, after=runs.lasts + 1)
        self.to_concepts = Links(np.array(list(enumerate(runs.concepts))), len(graph.concepts))

    def forward(self, values: Tensor) -> Tensor:
        totals = torch.cat([torch.zeros_like(values[:1]), values.index_select(0, self.order)]).cumsum(0)
        sums: Tensor = self.to_concepts(totals.index_select(0, self.after) - totals.index_select(0, self.before))
        return sums


class SumDown(nn.Module):
    """Gives each label the sum over itself and its ancestors, `[concepts, ...]` to `[labels, ...]`.

    A running total gains a concept's value where its run begins, and loses it again past the end.
    """

    changes: Tensor
    readings: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        runs = _runs_of(graph)
        terms, places = np.r_[runs.concepts, runs.concepts + len(graph.concepts)], np.r_[runs.firsts, runs.lasts + 1]
        readings = np.searchsorted(np.sort(places), runs.order.argsort(), side="right") - 1
        _keep(self, changes=terms[places.argsort(kind="stable")], readings=readings)

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat([values, -values]).index_select(0, self.changes).cumsum(0).index_select(0, self.readings)


def _keep(module: nn.Module, **indices: Indices) -> None:
    for name, array in indices.items():
        module.register_buffer(name, torch.tensor(array), persistent=False)
