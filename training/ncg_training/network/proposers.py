"""Proposers: from features `[N, width]` to each concept's own evidence `[concepts, N, heads]`."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ncg_sdk.graph import Graph
from ncg_training.network.links import labels_to_broader_labels
from ncg_training.network.propagation import FIXED_LOGIT, Flow, Propagation
from ncg_training.network.runs import SumUp

_ALMOST_ONE = 1 - 1e-4  # Any nearer, and float32 rounding would show in a logit.


class DenseProposer(nn.Module):
    """The paper's: one linear layer, or two with a hidden layer as wide as the features.

    The features are centred, and one constant gives them a mean square of one, so that a learning rate suits every
    encoder. Left all positive, as a ResNet's are, they would add up Adam's steps and throw every logit far off.
    """

    centre: Tensor
    gain: Tensor

    def __init__(self, sample: Tensor, concepts: int, heads: int, hidden: bool) -> None:
        super().__init__()
        self.heads, width = heads, sample.shape[1]
        self.register_buffer("centre", sample.mean(0))
        self.register_buffer("gain", (sample - self.centre).square().mean().clamp(min=1e-12).rsqrt())
        first = [nn.Linear(width, width), nn.ReLU()] if hidden else []
        self.layers = nn.Sequential(*first, nn.Linear(width, concepts * heads))

    def forward(self, features: Tensor) -> Tensor:
        proposals: Tensor = self.layers((features - self.centre) * self.gain).unflatten(1, (-1, self.heads))
        return proposals.transpose(0, 1).contiguous()  # Every later step is several times slower on a view.

    @torch.no_grad()
    def start_at(self, proposals: Tensor) -> None:
        """What every head proposes for an average image, `[concepts]`."""
        self.layers[-1].get_parameter("bias").copy_(proposals.repeat_interleave(self.heads))


class LabelProposer(nn.Module):
    """Proposes what makes the graph, left alone, answer exactly as a linear classifier of the labels does.

    The classifier's probabilities are summed up the graph into concept logits `z`. With `c = z / w`, the
    proposal is `g = c - A^T c`, so the parents' messages restore `c`, and an intervention changes them.
    """

    label_nodes: Tensor

    def __init__(self, graph: Graph, classifier: nn.Module) -> None:
        super().__init__()
        self.classifier = classifier
        self.sum_up = SumUp(graph)
        self.sum_narrower = labels_to_broader_labels(graph)
        self._nesting = 0 if self.sum_narrower is None else int(self.sum_narrower.source.bincount().max())
        self.register_buffer("label_nodes", torch.tensor(graph.label_nodes), persistent=False)

    def forward(self, features: Tensor, propagation: Propagation) -> Flow:
        """The proposals, with the rest of the pass that they give, which is known already."""
        log_p = self.classifier(features).log_softmax(1).T.contiguous()
        mass = self.sum_up(log_p.exp()).clamp(1 - _ALMOST_ONE, _ALMOST_ONE)
        # Were a prior's state below the fixed value, calling it false would raise its children.
        bound = FIXED_LOGIT * propagation.scale.clamp(max=1.0)
        priors = torch.maximum(torch.minimum((mass / (1 - mass)).log(), bound), -bound)
        logits = priors.index_copy(0, self.label_nodes, self._label_logits(log_p))
        return propagation.at_rest((logits / propagation.scale).unsqueeze(-1))

    def _label_logits(self, log_p: Tensor) -> Tensor:
        """The logits from which the readout recovers `log_p`, `[labels, N]`."""
        logits = _logit(log_p)
        if self.sum_narrower is not None:
            for _ in range(self._nesting):  # Each pass settles the labels one step further from the leaves.
                logits = _logit(log_p + self.sum_narrower(softplus(logits)))
        return logits


def _logit(log_p: Tensor) -> Tensor:
    return log_p - (1 - log_p.exp().clamp(max=_ALMOST_ONE)).log()
