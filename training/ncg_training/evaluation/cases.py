"""Labelled images, and a reasoner to put statements about them to."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ncg_sdk.arrays import Flags, Floats, Indices
from ncg_sdk.beliefs import Taxonomy
from ncg_sdk.graph import Graph
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.runtime import GraphReasoner, Reasoning
from ncg_sdk.sessions import cpu_count
from ncg_training.examples import Examples

# Larger batches fall out of the CPU's cache, and are slower for each image.
_BATCH = 32


class Batch(NamedTuple):
    """`truth` is `[N, concepts]`, and `plain` is the reasoning without interventions."""

    reasoner: GraphReasoner
    features: Floats
    labels: Indices
    truth: Flags
    plain: Reasoning
    rng: np.random.Generator

    def told(self, stated: Flags) -> Reasoning:
        """The reasoning once the `stated` concepts have their true values."""
        return self.reasoner(self.features, stated.astype(np.float32), self.truth.astype(np.float32))


class Cases:
    """Runs a measurement over the images a batch at a time, so that memory does not grow with images by concepts."""

    def __init__(
        self, graph: Graph, reasoner: GraphReasoner, examples: Examples, seed: int = 0, progress: Progress = SILENT
    ) -> None:
        self.graph, self.taxonomy, self.examples = graph, Taxonomy(graph), examples
        self._reasoner, self._seed, self._progress = reasoner, seed, progress
        concepts, labels = graph.membership.T
        self._lineages = csr_array((np.ones(len(labels), np.float32), (labels, concepts)))

    def run[Outcome](self, description: str, trial: Callable[[Batch], Outcome]) -> list[Outcome]:
        """Each batch's outcome, in order. Every trial meets the same random numbers."""
        starts = range(0, len(self.examples), _BATCH)
        pool = ThreadPoolExecutor(cpu_count())
        try:
            outcomes = pool.map(lambda start: trial(self._batch(start)), starts)
            return list(self._progress.track(outcomes, description, len(starts)))
        finally:
            pool.shutdown(cancel_futures=True)  # Otherwise Ctrl-C would wait for every batch.

    def agreeing(self, stated: Flags, truth: Flags) -> Flags:
        """`[N, labels]`: those that lie under every stated concept that is true, and under none that is false."""
        signs = np.where(truth, 1, -1) * stated
        agrees: Flags = signs @ self._lineages.T == (stated & truth).sum(1, keepdims=True)
        return agrees

    def _batch(self, start: int) -> Batch:
        part = self.examples[start : start + _BATCH]
        features, truth = part.matrix[part.rows].astype(np.float32), self._lineages[part.labels].toarray() > 0
        nothing = np.zeros(truth.shape, np.float32)
        plain = self._reasoner(features, nothing, nothing)
        return Batch(self._reasoner, features, part.labels, truth, plain, np.random.default_rng([self._seed, start]))
