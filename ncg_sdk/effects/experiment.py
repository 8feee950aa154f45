"""The effect of a concept on a label: its score given `do(concept=1)`, less its score given `do(concept=0)`."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ncg_sdk.arrays import Indices
from ncg_sdk.beliefs import Doubles
from ncg_sdk.effects.trials import Trials
from ncg_sdk.graph import Graph
from ncg_sdk.prediction import Effect


class Experiment:
    """Measures the effect on some labels, given by their nodes, of each of their ancestors. Nothing else has any.

    Concepts with no label in common cannot disturb each other's measurement, so they share a trial. A taxonomy
    therefore takes about two trials for each level, however many concepts it has.
    """

    def __init__(self, graph: Graph, labels: Iterable[int]) -> None:
        self._graph = graph
        pairs = [(cause, label) for label in labels for cause in graph.lineage(label) if cause != label]
        self._causes, self._labels = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        groups = _independent_groups(pairs)
        self._trials = [dict.fromkeys(group, value) for group in groups for value in (0.0, 1.0)]
        self._pairs_by_group = [np.flatnonzero(np.isin(self._causes, group)) for group in groups]

    def measure(self, trials: Trials) -> Doubles:
        """`[3, pairs]`: the label's score with the concept false and true, and the difference in its logit.

        The mean of several images' measurements is a measurement too.
        """
        logits = np.empty((2, len(self._causes)))
        for trial, outcome in enumerate(trials.run(self._trials)):
            group, value = divmod(trial, 2)
            pairs = self._pairs_by_group[group]
            logits[value, pairs] = outcome.logits[self._labels[pairs]]
        return np.vstack([np.exp(-np.logaddexp(0, -logits)), logits[1] - logits[0]])

    def zeros(self) -> Doubles:
        """The start of a sum of measurements."""
        return np.zeros((3, len(self._causes)))

    def ranked(self, measured: Doubles) -> dict[int, tuple[Effect, ...]]:
        """The effects on each label that has an ancestor: the strongest first, and of equals the most specific."""
        if_false, if_true, on_logit = measured
        order: Indices = np.lexsort([-self._causes, -abs(on_logit), -abs(if_true - if_false)])
        effects = defaultdict(list)
        for pair, (false, true, logit) in zip(order, measured.T[order].tolist(), strict=True):
            cause = self._graph.concepts[self._causes[pair]]
            effects[int(self._labels[pair])].append(Effect(cause.id, cause.name, true - false, false, true, logit))
        return {label: tuple(found) for label, found in effects.items()}


def _independent_groups(pairs: list[tuple[int, int]]) -> list[list[int]]:
    """A greedy colouring of the causes, general first, in which no two of a colour share a label."""
    affected = defaultdict(set)
    for cause, label in pairs:
        affected[cause].add(label)
    groups: list[tuple[list[int], set[int]]] = []
    for cause, labels in sorted(affected.items()):
        group = next((group for group in groups if labels.isdisjoint(group[1])), None)
        if group is None:
            groups.append(group := ([], set()))
        group[0].append(cause)
        group[1].update(labels)
    return [causes for causes, _ in groups]
