"""From concept logits to label probabilities that never contradict a hard intervention."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ncg_sdk.graph import Graph
from ncg_training.network.links import labels_to_broader_labels
from ncg_training.network.runs import SumDown

_RULED_OUT = -1e30


class Readout(nn.Module):
    label_nodes: Tensor
    temperature: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.sum_down = SumDown(graph)
        self.sum_narrower = labels_to_broader_labels(graph)
        self.register_buffer("label_nodes", torch.tensor(graph.label_nodes), persistent=False)
        self.register_buffer("temperature", torch.tensor(1.0))

    def log_scores(self, logits: Tensor) -> Tensor:
        """`[concepts, N]` to `[labels, N]`. A label with others below it stands for "this, and none of those"."""
        labels = logits.index_select(0, self.label_nodes)
        log_scores = -softplus(-labels)  # logsigmoid exports as log(sigmoid(x)), which underflows.
        return log_scores if self.sum_narrower is None else log_scores - self.sum_narrower(softplus(labels))

    def label_logits(self, logits: Tensor) -> Tensor:
        """`[labels, N]`, whose softmax is the answer where nothing is stated."""
        return self.log_scores(logits) / self.temperature

    def forward(self, logits: Tensor, stated: Tensor, fixed: Tensor, values: Tensor) -> Tensor:
        """Label probabilities `[N, labels]`, all zero where no label is left. The inputs are `[concepts, N]`.

        `fixed` marks the statements that are certain.
        """
        signs, unsure = torch.where(fixed, 2 * values - 1, 0), torch.where(stated & ~fixed, values, 0.5)
        agreement, log_odds = self.sum_down(torch.stack([signs, (unsure / (1 - unsure)).log()], dim=1)).unbind(1)
        # A label is allowed if it lies under every true concept and under no false one.
        allowed: Tensor = agreement > signs.relu().sum(0) - 0.5
        return torch.where(allowed, self.label_logits(logits) + log_odds, _RULED_OUT).T.softmax(1) * allowed.T
