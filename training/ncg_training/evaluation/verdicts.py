"""Whether answers were right, and whether they were as sure as they should have been."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from ncg_sdk.arrays import Flags, Floats, Indices
from ncg_training.evaluation.report import ConfidenceBin

BINS = 15


class Verdicts(NamedTuple):
    """For each image, whether the top label was right, and its probability."""

    right: Flags
    confidence: Floats

    @classmethod
    def of(cls, probabilities: Floats, labels: Indices) -> Self:
        return cls(probabilities.argmax(1) == labels, probabilities.max(1))

    @classmethod
    def joined(cls, batches: Iterable[Verdicts]) -> Self:
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    @property
    def top1(self) -> float:
        return float(self.right.mean())

    @property
    def ece(self) -> float:
        """The expected calibration error: the mean gap between confidence and accuracy, over bins of equal width."""
        return sum(bin.images * abs(bin.confidence - bin.top1) for bin in self.bins()) / len(self.right)

    def bins(self) -> list[ConfidenceBin]:
        numbers = np.minimum(self.confidence * BINS, BINS - 1).astype(int)
        return [
            ConfidenceBin(int(within.sum()), float(self.confidence[within].mean()), float(self.right[within].mean()))
            for within in (numbers == number for number in np.unique(numbers))
        ]
