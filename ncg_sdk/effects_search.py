"""The fewest priors to set true or false so that a given label becomes the answer.

A statement that disagrees with the goal would rule it out, so each prior has one usable value, and only the set is
to be chosen. Sets are tried in order of size. Two facts keep them few without losing a smallest one:

- While a rival is ahead of the goal, only a prior that bears on one of the two can help.
- A statement that is idle in a set is idle in every larger set, and a smallest set has no idle statement.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ncg_sdk.arrays import Flags, Floats
from ncg_sdk.effects_trials import Trials
from ncg_sdk.graph import Graph
from ncg_sdk.interventions import Statements, excluded_labels, hard

# The problem is as hard as set cover, and a server runs it for any caller, so the work has a limit.
MOST_TRIALS = 1024
_MOST_TRIALS_TIMES_SIZE = 1_000_000
_SETS_PER_TRIAL = 8  # Checking a set for idle statements is far cheaper than trying it, but not free.

Priors = frozenset[int]


class Found(NamedTuple):
    changes: Statements
    probability: float


class GaveUp(NamedTuple):
    """No set of fewer than `size` priors works. Larger ones were not all tried."""

    size: int


def trial_limit(graph: Graph) -> int:
    """A trial's cost grows with the graph, so a larger graph gets fewer."""
    return min(MOST_TRIALS, max(64, _MOST_TRIALS_TIMES_SIZE // (len(graph.concepts) + len(graph.edges))))


class Search:
    """`allowed` flags the labels that the user's statements leave. `goal` is the position of one of them."""

    def __init__(self, trials: Trials, allowed: Flags, goal: int) -> None:
        self._trials, self._graph, self._allowed, self._goal = trials, trials.graph, allowed, goal
        self._held = hard(trials.given).keys()
        self._changeable = set(self._graph.priors.tolist()) - self._held
        self._true = set(self._graph.lineage(int(self._graph.label_nodes[goal])))
        self._broad_labels = np.flatnonzero(np.isin(self._graph.label_nodes, self._graph.inner))
        self._bearing: dict[int, Priors] = {}

    def run(self, probabilities: Floats) -> Found | GaveUp | None:
        """From the present answer's `probabilities`. None means that no set of any size works."""
        trials_left = trial_limit(self._graph)
        sets_left, size = _SETS_PER_TRIAL * trials_left, 0
        failed = {Priors(): self._helpers(probabilities)}
        while failed:
            size += 1
            larger = list(islice(_extensions(failed), sets_left + 1))
            useful = [priors for priors in larger[:sets_left] if not self._has_idle(priors)]
            tried, failed, found = useful[:trials_left], {}, []
            for priors, outcome in zip(tried, self._trials.run(list(map(self._changes, tried))), strict=True):
                if outcome.probabilities.argmax() == self._goal:
                    found.append(Found(self._changes(priors), float(outcome.probabilities[self._goal])))
                else:
                    failed[priors] = self._helpers(outcome.probabilities)
            if found:
                return max(found, key=lambda each: each.probability)
            sets_left, trials_left = sets_left - len(larger), trials_left - len(useful)
            if min(sets_left, trials_left) < 0:
                return GaveUp(size)
        return None

    def _changes(self, priors: Priors) -> Statements:
        return {prior: float(prior in self._true) for prior in sorted(priors)}

    def _helpers(self, probabilities: Floats) -> Priors:
        """Priors of which one more is needed. Every rival must be passed, so the one with the fewest will do."""
        rivals = [int(probabilities.argmax()), *np.flatnonzero(probabilities > probabilities[self._goal]).tolist()]
        ours = self._bearing_on(self._goal)
        return min((ours | self._bearing_on(rival) for rival in rivals), key=len)

    def _bearing_on(self, label: int) -> Priors:
        """A label stands for "this, and none of the labels below", so their ancestors bear on it as its own do."""
        if label not in self._bearing:
            nodes = self._graph.label_nodes[self._graph.labels_under(self._graph.label_nodes[label])]
            ancestors = (ancestor for node in nodes.tolist() for ancestor in self._graph.lineage(node))
            self._bearing[label] = Priors(self._changeable.intersection(ancestors))
        return self._bearing[label]

    def _has_idle(self, priors: Priors) -> bool:
        """Whether one of them rules out no label that the rest leave, and moves the score of none that is left."""
        excluded = {prior: excluded_labels(self._graph, prior, value) for prior, value in self._changes(priors).items()}
        objections = (~self._allowed).astype(np.int64)
        for labels in excluded.values():
            objections[labels] += 1
        counted = objections == 0
        for label in self._broad_labels[counted[self._broad_labels]]:
            counted[self._graph.labels_under(self._graph.label_nodes[label])] = True
        return any(
            (objections[labels] > 1).all() and not self._reaches(prior, counted, priors)
            for prior, labels in excluded.items()
        )

    def _reaches(self, prior: int, labels: Flags, fixed: Priors) -> bool:
        """Whether a path that no statement cuts leads from `prior` to one of the `labels`."""
        graph, seen, waiting = self._graph, {prior}, [prior]
        while waiting:
            node = waiting.pop()
            below = graph.labels_under(node)
            if not len(wanted := below[labels[below]]):
                continue
            if node in graph.label_nodes[wanted]:
                return True
            children = graph.edges[graph.edges[:, 0] == node, 1].tolist()
            onward = [child for child in children if not (child in seen or child in fixed or child in self._held)]
            seen.update(onward)
            waiting += onward
        return False


def _extensions(failed: dict[Priors, Priors]) -> Iterator[Priors]:
    """Each failed set with one more of its helpers, and none twice."""
    seen = set()
    for priors, helpers in failed.items():
        for helper in sorted(helpers - priors, reverse=True):  # The most specific first, which then win ties.
            if (larger := priors | {helper}) not in seen:
                seen.add(larger)
                yield larger
