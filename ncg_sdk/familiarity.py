"""Noticing a photo of something that is none of the labels."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ncg_sdk.arrays import Floats
from ncg_sdk.npz import read_floats

# An image is flagged if it looks less familiar than all but this share of known images.
UNFAMILIAR = 0.05

_CLUES = 2
_TINY = 1e-30


class Likeness(NamedTuple):
    """How much an image resembles the mean image of a label, leaving aside what varies within labels."""

    centre: Floats  # [width]
    axes: Floats  # [rank, width]; the directions of most scatter within a label, such as pose and light
    damping: Floats  # [rank]; the share of each to take away
    prototypes: Floats  # [labels, width]; each label's mean as a direction, or zeros if it had no images

    def direction(self, features: Floats) -> Floats:
        """`[..., width]` to unit vectors of the same shape."""
        centred = features - self.centre
        # Not matmul: its threads would spin after each call, on cores that the encoder needs.
        scatter = np.einsum("...w,rw->...r", centred, self.axes) * self.damping
        damped = centred - np.einsum("...r,rw->...w", scatter, self.axes)
        unit: Floats = damped / (np.linalg.norm(damped, axis=-1, keepdims=True) + _TINY)
        return unit

    def clues(self, features: Floats, probabilities: Floats) -> Floats | None:
        """The cosine to the likeliest label, and the answer's negative entropy. None if that label had no images."""
        prototype = self.prototypes[probabilities.argmax()]
        if not prototype.any():
            return None
        cosine = (self.direction(features) * prototype).sum()
        return np.array([cosine, (probabilities * np.log(probabilities + _TINY)).sum()], dtype=np.float32)


class Familiarity(NamedTuple):
    """Scores an image by its clues, and ranks the score among those of known images that were held out."""

    likeness: Likeness
    weights: Floats  # [clues]
    known_scores: Floats  # [quantiles], ascending

    def __call__(self, features: Floats, probabilities: Floats) -> float | None:
        """The share of known images that look less familiar. `probabilities` are those without interventions."""
        clues = self.likeness.clues(features, probabilities)
        if clues is None:
            return None
        return float(np.interp(clues @ self.weights, self.known_scores, np.linspace(0, 1, len(self.known_scores))))

    @classmethod
    def load(cls, path: Path, labels: int, width: int) -> Self:
        """Raises ValueError unless the file suits a model of this many labels and features."""
        *likeness, weights, known_scores = read_floats(path, [*Likeness._fields, "weights", "known_scores"])
        rank, quantiles = Likeness(*likeness).damping.size, max(known_scores.size, 1)
        expected = [(width,), (rank, width), (rank,), (labels, width), (_CLUES,), (quantiles,)]
        if (shapes := [array.shape for array in (*likeness, weights, known_scores)]) != expected:
            raise ValueError(f"its arrays have the shapes {shapes}, but the model calls for {expected}")
        return cls(Likeness(*likeness), weights, known_scores)

    def save(self, path: Path) -> None:
        np.savez(path, **self.likeness._asdict(), weights=self.weights, known_scores=self.known_scores)


def is_unfamiliar(familiarity: float | None) -> bool | None:
    return None if familiarity is None else familiarity < UNFAMILIAR
