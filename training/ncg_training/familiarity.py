"""Learning what known images look like, so that others can be flagged."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch.nn.functional import pad

from ncg_sdk.arrays import Floats
from ncg_sdk.familiarity import Familiarity, Likeness
from ncg_training.examples import Examples
from ncg_training.label_head import MOST_EXAMPLES, Spread, label_means
from ncg_training.network import Reasoner
from ncg_training.validation import FEWEST_HELD_OUT, Fold

_RANK = 128
_SHRINKAGE = 0.2
_QUANTILES = 201
# Where every held-out image was easy, slight doubt between two known labels must not look strange.
_LEAST_SPREADS = (0.01, 0.1)


def fit_familiarity(
    examples: Examples, folds: Sequence[Fold], reasoners: Sequence[Reasoner], labels: int
) -> Familiarity | None:
    """Each fold has a reasoner that was fitted without its held-out images. None if there are too few of those."""
    if not folds:
        return None
    likeness = fit_likeness(examples, labels)
    held_out = (
        clues(likeness if fold.train is examples else fit_likeness(fold.train, labels), reasoner, fold.held_out)
        for fold, reasoner in zip(folds, reasoners, strict=True)
    )
    return ranked_against(likeness, (row for rows in held_out for row in rows))


def fit_likeness(examples: Examples, labels: int) -> Likeness:
    examples = examples.at_most(MOST_EXAMPLES, np.random.default_rng(0))
    spread = Spread.of(examples, labels)
    width, spanned = spread.axes.shape
    variances = pad(spread.variances, (width - spanned, 0))
    variances = (1 - _SHRINKAGE) * variances + _SHRINKAGE * variances.mean() + 1e-12
    # Whitening, at a fraction of its cost: the lesser axes are alike enough to be left as they are.
    rank = min(_RANK, width // 2, spanned)
    damping = 1 - (variances[:-rank].mean() / variances[-rank:]).sqrt()
    counts, means = examples.counts(labels)[:, None], label_means(*examples.tensors(), labels)
    arrays = (spread.centre, spread.axes[:, -rank:].T, damping, means)
    likeness = Likeness(*(array.contiguous().cpu().numpy() for array in arrays))
    return likeness._replace(prototypes=likeness.direction(likeness.prototypes) * (counts > 0).cpu().numpy())


@torch.no_grad()
def clues(likeness: Likeness, reasoner: Reasoner, examples: Examples) -> Iterator[Floats]:
    """Those of each example that has any."""
    for features, _ in examples.batches(512):
        probabilities = reasoner.label_logits(features).softmax(1)
        rows = map(likeness.clues, features.cpu().numpy(), probabilities.cpu().numpy(), strict=True)
        yield from (row for row in rows if row is not None)


def ranked_against(likeness: Likeness, held_out: Iterable[Floats]) -> Familiarity | None:
    """Gives the clues equal say, by their spread over held-out images."""
    known = np.array(list(held_out))
    if len(known) < FEWEST_HELD_OUT:
        return None
    weights = (1 / np.maximum(known.std(0), _LEAST_SPREADS)).astype(np.float32)
    scores = np.quantile(known @ weights, np.linspace(0, 1, _QUANTILES))
    return Familiarity(likeness, weights, scores.astype(np.float32))
