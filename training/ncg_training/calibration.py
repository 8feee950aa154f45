"""Making probabilities mean what they say, from logits of images that the model was not fitted to."""

import math
from collections.abc import Callable

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ncg_training.network import LabelProposer, Reasoner


def balanced_loss(logits: Tensor, labels: Tensor) -> float:
    """Cross-entropy in which each label counts the same, however many images it has."""
    return float(cross_entropy(logits, labels, reduction="none") @ _balancing(labels))


def honest_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor with which the top label's probability best foretells whether it is right.

    That probability is the one that people act on, and `fit_temperature` leaves it a point or so too high.
    """
    top, answers = logits.max(1, keepdim=True)
    rivals = (logits - top).scatter(1, answers, -math.inf)
    targets, weights = (answers[:, 0] == labels) * (1 - _doubt(labels)), _balancing(labels)

    def loss(log_temperature: float) -> float:
        log_odds = -(rivals / math.exp(log_temperature)).logsumexp(1)
        return float(binary_cross_entropy_with_logits(log_odds, targets, weights, reduction="sum"))

    return math.exp(minimise(loss, -3, 3))


def fit_temperature(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    """The divisor of the logits with the least cross-entropy, and that loss, by which models are compared."""
    doubt = _doubt(labels)
    rivals = logits.scatter(1, labels[:, None], -math.inf).argmax(1)

    def loss(log_temperature: float) -> float:
        scaled = logits / math.exp(log_temperature)
        return (1 - doubt) * balanced_loss(scaled, labels) + doubt * float(cross_entropy(scaled, rivals))

    log_temperature = minimise(loss, -3, 3)
    return math.exp(log_temperature), loss(log_temperature)


@torch.no_grad()
def cool(model: Reasoner, temperature: float) -> None:
    """Divide the model's label logits by `temperature`."""
    if isinstance(model.proposer, LabelProposer):
        # At the source, so that the scores in a trace are calibrated too.
        for parameter in model.proposer.classifier.parameters():
            parameter.div_(temperature)
    else:
        model.readout.temperature.mul_(temperature)


def minimise(function: Callable[[float], float], low: float, high: float) -> float:
    return float(minimize_scalar(function, bounds=(low, high), options={"xatol": 0.01}).x)


def _balancing(labels: Tensor) -> Tensor:
    """A weight for each image, summing to one."""
    weights = 1 / torch.bincount(labels)[labels]
    return weights / weights.sum()


def _doubt(labels: Tensor) -> float:
    """As if one more image had been got wrong: a small set with no mistakes must not buy certainty."""
    return 1 / (len(labels) + 2)
