"""Validation that does not flatter: near-duplicates, and named groups, stay on one side of each split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.model_selection import GroupKFold

from ncg_sdk.arrays import Floats, Indices
from ncg_training.examples import Examples

FOLDS = 5
# More folds are used until this many images are held out; past the most, the figures gain nothing.
ENOUGH_HELD_OUT, MOST_HELD_OUT = 2000, 10_000
FEWEST_HELD_OUT = 20
_ALIKE = 0.35  # A cosine distance between centred features.
_COPY = 0.1  # A share of the usual distance within a label.
_MOST_CLUSTERED = 1000
_NEVER_HELD_OUT = -1


class Fold(NamedTuple):
    train: Examples
    held_out: Examples


def make_folds(examples: Examples, groups: Sequence[str] | None, rng: np.random.Generator) -> list[Fold]:
    """No folds where too few images can be spared."""
    parts = max(FOLDS, len(examples) // MOST_HELD_OUT)
    named = groups is not None and len(set(groups)) > 1
    fold_of = _by_name(groups, parts, rng) if groups and named else _by_likeness(examples, parts, rng)
    folds: list[Fold] = []
    for fold in range(FOLDS):
        if _held_out(folds) >= ENOUGH_HELD_OUT:
            break
        train, held_out = examples[fold_of != fold], examples[fold_of == fold]
        held_out = without_copies(held_out[np.isin(held_out.labels, train.labels)], train)
        if len(held_out):
            folds.append(Fold(train, held_out.at_most(MOST_HELD_OUT, rng)))
    return folds if _held_out(folds) >= FEWEST_HELD_OUT else []


def without_copies(held_out: Examples, train: Examples) -> Examples:
    """Leaves out each image that is also trained on, under whatever name, label or group. Copies share features."""
    trained = {hash(train.matrix[row].tobytes()) for row in train.rows}
    return held_out[np.array([hash(held_out.matrix[row].tobytes()) not in trained for row in held_out.rows], bool)]


def _held_out(folds: list[Fold]) -> int:
    return sum(len(fold.held_out) for fold in folds)


def _by_name(groups: Sequence[str], parts: int, rng: np.random.Generator) -> Indices:
    fold_of = np.empty(len(groups), dtype=np.int64)
    splitter = GroupKFold(min(parts, len(set(groups))), shuffle=True, random_state=int(rng.integers(2**31)))
    for fold, (_, held_out) in enumerate(splitter.split(fold_of, groups=groups)):
        fold_of[held_out] = fold
    return fold_of


def _by_likeness(examples: Examples, parts: int, rng: np.random.Generator) -> Indices:
    """Deals each label's clusters of look-alikes to the folds, largest first, keeping them even."""
    centre = examples.at_most(MOST_HELD_OUT, rng).tensors()[0].mean(0).cpu().numpy()
    fold_of = np.full(len(examples), _NEVER_HELD_OUT)
    order = examples.labels.argsort(kind="stable")
    labels = np.split(order, np.flatnonzero(np.diff(examples.labels[order])) + 1)
    # With more folds than a label has images, it would be judged only while it has fewer than its rivals.
    folds = int(np.clip(np.median([len(members) for members in labels]), 2, parts))
    for members in labels:
        clusters = _clusters(examples.matrix[examples.rows[members]].astype(np.float32) - centre, rng)
        sizes = np.bincount(clusters)
        if len(sizes) > 1:
            load = rng.random(folds)  # Below one image, so it only breaks ties.
            cluster_fold = np.empty_like(sizes)
            for cluster in np.lexsort([rng.random(len(sizes)), -sizes]):
                cluster_fold[cluster] = load.argmin()
                load[load.argmin()] += sizes[cluster]
            fold_of[members] = cluster_fold[clusters]
    return fold_of


def _clusters(features: Floats, rng: np.random.Generator) -> Indices:
    """Look-alikes share a number. A label that is all one burst is still cut in `FOLDS`, where it is least alike."""
    if len(features) == 1:
        return np.zeros(1, dtype=np.int64)
    units = features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12)
    anchors = units[rng.permutation(len(units))[:_MOST_CLUSTERED]]
    distances = (1 - anchors @ anchors.T).clip(min=0)[np.triu_indices(len(anchors), 1)]
    tree = linkage(distances, "average")
    leaves_enough = tree[-FOLDS, 2] if len(tree) >= FOLDS else 0
    numbers = fcluster(tree, max(1e-5, _COPY * np.median(distances), min(_ALIKE, leaves_enough)), "distance")
    nearest = np.concatenate([(part @ anchors.T).argmax(1) for part in np.array_split(units, len(units) // 4096 + 1)])
    groups: Indices = np.unique_inverse(numbers[nearest]).inverse_indices
    return groups
