"""Labelled features, read a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ncg_sdk.arrays import Flags, Indices
from ncg_training.cache import digest
from ncg_training.features import Halves


@dataclass(frozen=True)
class Examples:
    """Some `rows` of a feature matrix that may lie on disk. `labels` has a position in the graph's labels for each."""

    matrix: Halves
    rows: Indices
    labels: Indices
    device: str = "cpu"

    @classmethod
    def of(cls, matrix: Halves, labels: Indices, device: str = "cpu") -> Self:
        return cls(matrix, np.arange(len(matrix)), labels, device)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Indices | Flags | slice) -> Self:
        return replace(self, rows=self.rows[chosen], labels=self.labels[chosen])

    def tensors(self) -> tuple[Tensor, Tensor]:
        """Features `[N, width]` and labels `[N]`, in memory."""
        features = torch.from_numpy(self.matrix[self.rows]).to(self.device).float()
        return features, torch.tensor(self.labels, device=self.device)

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        return (self[start : start + size].tensors() for start in range(0, len(self), size))

    def shuffled_forever(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        while True:
            yield from self[rng.permutation(len(self))].batches(size)

    def fingerprint(self) -> str:
        """The same for the same images in any order: sums of half-precision numbers are exact in double."""
        total = sum(features.cpu().double().sum(0) for features, _ in self.batches(8192))
        return digest(torch.as_tensor(total).tolist())

    def counts(self, labels: int) -> Tensor:
        """How many examples each label has."""
        return torch.tensor(np.bincount(self.labels, minlength=labels), device=self.device).float()

    def at_most(self, limit: int, rng: np.random.Generator) -> Self:
        """A random sample that takes from the commonest labels first, so that rare ones keep all they have."""
        if len(self) <= limit:
            return self
        shuffled = rng.permutation(len(self))
        by_label = shuffled[self.labels[shuffled].argsort(kind="stable")]
        sorted_labels = self.labels[by_label]
        turn = np.arange(len(self)) - np.searchsorted(sorted_labels, sorted_labels)
        return self[np.sort(by_label[np.lexsort([rng.random(len(self)), turn])[:limit]])]
