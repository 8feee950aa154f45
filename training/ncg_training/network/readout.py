"""From concept logits to label probabilities that never contradict a hard intervention."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ncg_sdk.graph import Graph
from ncg_training.network.links import Links, labels_to_broader_labels

_RULED_OUT = -1e30
_BLOCK = 8


class LineageSum(nn.Module):
    """Gives each label the sum over itself and its ancestors, `[concepts, ...]` to `[labels, ...]`.

    Scattering is onnxruntime's slowest step here, so terms are first added in blocks, and only those are scattered.
    """

    terms: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        blocks, owners, padding = [], [], [len(graph.concepts)] * _BLOCK
        for label, lineage in enumerate(map(graph.lineage, graph.label_nodes.tolist())):
            for start in range(0, len(lineage), _BLOCK):
                blocks.append((lineage[start:] + padding)[:_BLOCK])
                owners.append(label)
        self.register_buffer("terms", torch.tensor(blocks).T.flatten(), persistent=False)
        self.to_labels = Links(np.array(list(enumerate(owners))), len(graph.labels))

    def forward(self, values: Tensor) -> Tensor:
        padded = torch.cat([values, torch.zeros_like(values[:1])])
        sums: Tensor = self.to_labels(padded.index_select(0, self.terms).unflatten(0, (_BLOCK, -1)).sum(0))
        return sums


class Readout(nn.Module):
    label_nodes: Tensor
    temperature: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.sum_down = LineageSum(graph)
        self.sum_narrower = labels_to_broader_labels(graph)
        self.register_buffer("label_nodes", torch.tensor(graph.label_nodes), persistent=False)
        self.register_buffer("temperature", torch.tensor(1.0))

    def log_scores(self, logits: Tensor) -> Tensor:
        """`[concepts, N]` to `[labels, N]`. A label with others below it stands for "this, and none of those"."""
        labels = logits.index_select(0, self.label_nodes)
        log_scores = -softplus(-labels)  # logsigmoid exports as log(sigmoid(x)), which underflows.
        return log_scores if self.sum_narrower is None else log_scores - self.sum_narrower(softplus(labels))

    def forward(self, logits: Tensor, stated: Tensor, values: Tensor) -> Tensor:
        """Label probabilities `[N, labels]`, all zero where no label is left. The inputs are `[concepts, N]`."""
        true, false = stated & (values >= 1), stated & (values <= 0)
        unsure = torch.where(stated & ~true & ~false, values, 0.5)
        terms = torch.stack([true.float() - false.float(), unsure.log() - (1 - unsure).log()], dim=1)
        agreement, log_odds = self.sum_down(terms).unbind(1)
        # A label is allowed if it lies under every true concept and under no false one.
        allowed: Tensor = agreement > true.float().sum(0) - 0.5
        log_weights = self.log_scores(logits) / self.temperature + log_odds
        return torch.where(allowed, log_weights, _RULED_OUT).T.softmax(1) * allowed.T
