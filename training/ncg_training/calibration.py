"""Making probabilities mean what they say, from logits of images that the model was not fitted to."""

import math
from collections.abc import Callable

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import cross_entropy

from ncg_training.network import LabelProposer, Reasoner


def balanced_loss(logits: Tensor, labels: Tensor) -> float:
    """Cross-entropy in which each label counts the same, however many images it has."""
    weights = 1 / torch.bincount(labels, minlength=logits.shape[1]).clamp(min=1)
    return float(cross_entropy(logits, labels, weight=weights))


def fit_temperature(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    """The best divisor of the logits, and the loss that it leaves."""
    # As if one more image had been got wrong: a small set with no mistakes must not buy certainty.
    doubt = 1 / (len(labels) + 2)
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
