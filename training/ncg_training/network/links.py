"""Sums along the links of a graph, at a cost that grows with the links and not with the square of the nodes."""

import numpy as np
import torch
from torch import Tensor, nn

from ncg_sdk.arrays import Indices
from ncg_sdk.graph import Graph


class Links(nn.Module):
    """A sparse matrix, as `[links, 2]` of source and target, from any number of sources to `targets` targets."""

    source: Tensor
    target: Tensor

    def __init__(self, pairs: Indices, targets: int) -> None:
        super().__init__()
        self.targets = targets
        self.register_buffer("source", torch.tensor(pairs[:, 0].copy()), persistent=False)
        self.register_buffer("target", torch.tensor(pairs[:, 1].copy()), persistent=False)

    def forward(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """`[sources, ...]` to `[targets, ...]`."""
        along_links = (-1, *[1] * (values.ndim - 1))
        sent = values.index_select(0, self.source)
        if weights is not None:
            sent = sent * weights.view(along_links)
        # index_add would export to ScatterND, whose threads race on repeated targets in onnxruntime.
        targets = self.target.view(along_links).expand_as(sent)
        return values.new_zeros(self.targets, *values.shape[1:]).scatter_add(0, targets, sent)


def labels_to_broader_labels(graph: Graph) -> Links | None:
    """Gives each label the sum over the labels strictly below it; None where no label has any."""
    position = {node: label for label, node in enumerate(graph.label_nodes.tolist())}
    pairs = [(label, position[node]) for node, label in graph.membership.tolist() if position.get(node, label) != label]
    return Links(np.array(pairs), len(graph.labels)) if pairs else None
