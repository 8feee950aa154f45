"""Choosing the default recipe's settings on validation folds."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ncg_sdk.progress import SILENT, Progress
from ncg_training.calibration import balanced_loss, fit_temperature, minimise
from ncg_training.examples import Examples
from ncg_training.label_head import MOST_EXAMPLES, HeadSettings, LabelHead, Spread, fit_head
from ncg_training.starts import Start
from ncg_training.validation import Fold

_CHOICES = {
    "penalty": (0.1, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 1e4, 1e5),
    "shrinkage": (0.03, 0.1, 0.3, 0.6, 1.0),
    "trust": (0.0, 0.2, 0.4, 0.7, 1.0, 1.5),
}
_TURNS = ("penalty", "shrinkage", "trust", "penalty")  # The best penalty moves with the others.
# A setting leaves its default only for a gain in loss of more than this share.
_WORTHWHILE = 0.003
# So many images outweigh the settings, and a sample of them would choose wrongly for the whole.
_PLENTY = 200_000
_PRETENDED_UNSEEN = 0.25


def choose_settings(start: Start, folds: Sequence[Fold], progress: Progress = SILENT, **fixed: float) -> HeadSettings:
    """Walks each setting that is not `fixed` downhill in turn, judged by the held-out loss after calibration."""
    best = HeadSettings(**fixed)
    if not folds or len(folds[0].train) > _PLENTY:
        return best
    rng = np.random.default_rng(0)
    folds = [Fold(fold.train.at_most(MOST_EXAMPLES, rng), fold.held_out) for fold in folds]
    spreads = [Spread.of(fold.train, len(start.weight)) for fold in folds]

    @cache
    def loss(settings: HeadSettings) -> float:
        results = [_held_out_logits(start, fold, settings, spread) for fold, spread in zip(folds, spreads, strict=True)]
        logits, labels = (torch.cat(part) for part in zip(*results, strict=True))
        return fit_temperature(logits, labels)[1]

    names = [name for name in _TURNS if name not in fixed and (name != "trust" or start.known.any())]
    for name in progress.track(names, "Choosing settings"):
        here = _CHOICES[name].index(getattr(best, name))
        for onward in (_CHOICES[name][here + 1 :], _CHOICES[name][:here][::-1]):
            before = best
            for value in onward:
                candidate = best._replace(**{name: value})
                if loss(candidate) > loss(best) * (1 - _WORTHWHILE):
                    break
                best = candidate
            if best != before:
                break
    return best


def fit_probe(labels: int, examples: Examples, folds: Sequence[Fold]) -> LabelHead:
    """The rival: plain logistic regression, with its penalty chosen on the folds."""
    start = Start.blank(labels, examples.matrix.shape[1])
    return fit_head(start, examples, choose_settings(start, folds, shrinkage=1.0))


def unseen_offset(start: Start, folds: Sequence[Fold], settings: HeadSettings, rng: np.random.Generator) -> float:
    """What to add to the logits of labels with no images, so that those with images do not drown them.

    It is measured by hiding the images of some labels that have them.
    """
    parts = []
    for fold in folds:
        seen = np.unique(fold.train.labels)
        if len(seen) > 2:
            hidden = rng.choice(seen, max(1, round(len(seen) * _PRETENDED_UNSEEN)), replace=False)
            train = fold.train[~np.isin(fold.train.labels, hidden)]
            logits, labels = _held_out_logits(start, Fold(train, fold.held_out), settings)
            is_hidden = torch.tensor(np.isin(np.arange(len(start.weight)), hidden), device=logits.device)
            parts.append((logits, labels, is_hidden.expand_as(logits)))
    if not parts:
        return 0.0
    logits, labels, is_hidden = (torch.cat(part) for part in zip(*parts, strict=True))
    return minimise(lambda offset: balanced_loss(logits + offset * is_hidden, labels), -10, 20)


def _held_out_logits(
    start: Start, fold: Fold, settings: HeadSettings, spread: Spread | None = None
) -> tuple[Tensor, Tensor]:
    head = fit_head(start, fold.train, settings, spread).requires_grad_(False)
    features, labels = fold.held_out.tensors()
    return head(features), labels
