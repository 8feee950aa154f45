"""What the paper compares against. Each has the `logits` of a `Reasoner`, and is trained by the same loop."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ncg_sdk.graph import Graph
from ncg_training.examples import Examples
from ncg_training.fitting import base_logits, dense_proposer
from ncg_training.network.propagation import FIXED_LOGIT
from ncg_training.recipes import Recipe


class MultiLabel(nn.Module):
    """A logit for every concept, and no graph."""

    def __init__(self, graph: Graph, examples: Examples, recipe: Recipe) -> None:
        super().__init__()
        self.proposer = dense_proposer(examples, len(graph.concepts), recipe)
        self.proposer.start_at(base_logits(graph, examples))

    def logits(self, features: Tensor, fixed: Tensor, truth: Tensor) -> Tensor:
        logits: Tensor = self.proposer(features)[..., 0]
        return logits


class _OfLabels(nn.Module):
    label_nodes: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.register_buffer("label_nodes", torch.tensor(graph.label_nodes))


class MultiClass(_OfLabels):
    """A softmax over the labels alone."""

    def __init__(self, graph: Graph, examples: Examples, recipe: Recipe) -> None:
        super().__init__(graph)
        self.proposer = dense_proposer(examples, len(graph.labels), recipe)

    def logits(self, features: Tensor, fixed: Tensor, truth: Tensor) -> Tensor:
        return torch.zeros_like(truth).index_copy(0, self.label_nodes, self.proposer(features)[..., 0])

    def loss(self, logits: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(logits[self.label_nodes].T, labels)


class Bottleneck(_OfLabels):
    """Features give the priors' logits, and those alone give the labels'. Both steps are trained together."""

    priors: Tensor
    base: Tensor

    def __init__(self, graph: Graph, examples: Examples, recipe: Recipe) -> None:
        super().__init__(graph)
        self.register_buffer("priors", torch.tensor(graph.priors))
        self.register_buffer("base", base_logits(graph, examples))
        self.proposer = dense_proposer(examples, len(graph.priors), recipe)
        self.proposer.start_at(self.base[self.priors])
        self.to_labels = nn.Linear(len(graph.priors), len(graph.labels))
        self.to_labels.bias.data = self.base[self.label_nodes]

    def logits(self, features: Tensor, fixed: Tensor, truth: Tensor) -> Tensor:
        stated = (2 * truth[self.priors] - 1) * FIXED_LOGIT
        priors = torch.where(fixed[self.priors], stated, self.proposer(features)[..., 0])
        logits = torch.zeros_like(truth).index_copy(0, self.priors, priors)
        return logits.index_copy(0, self.label_nodes, self.to_labels(priors.T - self.base[self.priors]).T)
