"""One image, reasoned about under many sets of statements."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ncg_sdk.arrays import Floats
from ncg_sdk.graph import Graph
from ncg_sdk.interventions import Statements, as_arrays
from ncg_sdk.runtime import GraphReasoner, Reasoning

_ROWS_AT_ONCE = 16  # More would take more memory and no less time.


class Trials(NamedTuple):
    """`given` is what the user has said of the image. It holds in every trial that does not say otherwise."""

    graph: Graph
    reasoner: GraphReasoner
    features: Floats
    given: Statements

    def run(self, trials: Sequence[Statements]) -> Iterator[Reasoning]:
        for start in range(0, len(trials), _ROWS_AT_ONCE):
            rows = [self.given | trial for trial in trials[start : start + _ROWS_AT_ONCE]]
            batch = self.reasoner(np.tile(self.features, (len(rows), 1)), *as_arrays(self.graph, rows))
            yield from map(batch.row, range(len(rows)))
