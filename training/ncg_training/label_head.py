"""The default recipe's classifier of labels: a start, and a penalised change to it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from ncg_training.examples import Examples
from ncg_training.starts import Start

# The convex fit reads its examples many times over, so it takes a sample. The graph's fit then sees them all.
MOST_EXAMPLES = 40_000
_CHUNK = 8192
_ITERATIONS = 30


class HeadSettings(NamedTuple):
    """`trust` scales the start. `penalty` holds the change back. `shrinkage` of 1 turns the whitening off."""

    trust: float = 0.7
    shrinkage: float = 0.3
    penalty: float = 10.0


def label_means(features: Tensor, targets: Tensor, labels: int) -> Tensor:
    """`[labels, width]`, zero for a label with no examples."""
    counts = targets.bincount(minlength=labels).clamp(min=1)
    return features.new_zeros(labels, features.shape[1]).index_add(0, targets, features) / counts[:, None]


class Spread(NamedTuple):
    """Where the features lie, and the axes and variances of their scatter within a label.

    Few examples span few axes. Nothing varies or is learnt along the others, so those are left out.
    """

    centre: Tensor
    axes: Tensor
    variances: Tensor
    between: Tensor  # The variance of the labels' means along the same axes.
    doubt: float  # The least shrinkage that so few examples call for.

    @classmethod
    def of(cls, examples: Examples, labels: int) -> Spread:
        features, targets = examples.tensors()
        counts = examples.counts(labels)
        means = label_means(features, targets, labels)
        width = features.shape[1]
        span = torch.linalg.qr(features.T).Q if len(features) < width else None
        features -= means[targets]
        scatter = features if span is None else features @ span
        variances, axes = torch.linalg.eigh(scatter.T @ scatter / len(features))
        axes, means = axes if span is None else span @ axes, means[counts > 0]
        doubt = _oracle_shrinkage(variances, width, len(features) - len(means))
        return cls(means.mean(0), axes, variances.clamp(min=0), (means @ axes).var(0, correction=0), doubt)

    def whitening(self, shrinkage: float) -> Tensor:
        """`[width, axes]`. It damps what varies within a label (pose, light), and leaves a mean square of one."""
        shrinkage = 1 - (1 - shrinkage) * (1 - self.doubt)
        total, width = self.variances + self.between + 1e-12, len(self.centre)
        # With one image a label there is no scatter, and the floor makes this a plain scaling.
        damping = (1 - shrinkage) * self.variances + (shrinkage * self.variances.sum() + 1e-4 * total.sum()) / width
        return self.axes * (damping * (total / damping).sum() / width).rsqrt()


class LabelHead(nn.Module):
    start_weight: Tensor
    start_bias: Tensor
    centre: Tensor
    whitening: Tensor

    def __init__(self, start: Start, spread: Spread, settings: HeadSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("start_weight", settings.trust * start.weight)
        self.register_buffer("start_bias", settings.trust * start.bias)
        self.register_buffer("centre", spread.centre)
        self.register_buffer("whitening", spread.whitening(settings.shrinkage))
        self.change = nn.Parameter(torch.zeros(len(start.weight), len(spread.variances) + 1))
        self.to(spread.centre.device)

    def forward(self, features: Tensor) -> Tensor:
        return linear(features, *self.weight_and_bias())

    def weight_and_bias(self) -> tuple[Tensor, Tensor]:
        weight = self.change[:, :-1] @ self.whitening.T
        # The bias is held back as one feature of this size would be: loosely.
        bias = self.change[:, -1] * len(self.centre) ** 0.5 / 4
        return self.start_weight + weight, self.start_bias + bias - weight @ self.centre

    def penalty(self) -> Tensor:
        """To set against the loss summed over all examples."""
        return self.settings.penalty / 2 * self.change.square().sum()


def log_frequencies(examples: Examples, labels: int) -> Tensor:
    """Added to the logits in the loss, this keeps a label's share of the images out of what is learnt.

    A rare label is then not marked down for being rare, and one with no images is left as it started.
    """
    return examples.counts(labels).log().clamp(min=-1e4)


def fit_head(start: Start, examples: Examples, settings: HeadSettings, spread: Spread | None = None) -> LabelHead:
    examples = examples.at_most(MOST_EXAMPLES, np.random.default_rng(0))
    labels = len(start.weight)
    head = LabelHead(start, spread or Spread.of(examples, labels), settings)
    offsets, chunks = log_frequencies(examples, labels), list(examples.batches(_CHUNK))
    optimiser = torch.optim.LBFGS(
        head.parameters(), max_iter=_ITERATIONS, history_size=8, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        total = _backward(head.penalty() / len(examples))
        for features, targets in chunks:
            total += _backward(cross_entropy(head(features) + offsets, targets, reduction="sum") / len(examples))
        return total

    optimiser.step(objective)
    return head


def as_linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], device=weight.device)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def _oracle_shrinkage(variances: Tensor, width: int, degrees_of_freedom: int) -> float:
    """Chen, Wiesel, Eldar and Hero's OAS estimate, from the eigenvalues of a sample covariance."""
    trace, squares = float(variances.sum()), float(variances.square().sum())
    unevenness = (degrees_of_freedom + 1) * (squares - trace**2 / width)
    return min(1.0, (squares + trace**2) / unevenness) if unevenness > 0 else 1.0


def _backward(loss: Tensor) -> Tensor:
    loss.backward()
    return loss.detach()
