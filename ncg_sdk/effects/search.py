"""The fewest priors to set true or false so that a given label, the goal, becomes the answer.

A statement that disagrees with the goal would rule it out, so each prior has one usable value, and only the set is to
be chosen. The search finds the smallest sets that put the goal ahead of a few rivals, at first only the present
answer. No smaller set can put it ahead of every label, so any of these that does is a solution. If none does, the
labels that led join the rivals. Two facts keep the sets few without losing a smallest one:

- While a rival is ahead, only a prior that rules it out, or that moves its score or the goal's, can help.
- A statement that is idle in a set is idle in every larger set, and a smallest set has no idle statement.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ncg_sdk.arrays import Floats
from ncg_sdk.effects.trials import Trials
from ncg_sdk.graph import Graph
from ncg_sdk.interventions import Statements, hard

# The problem is as hard as set cover, and a server runs it for any caller, so the work has a limit.
MOST_TRIALS = 1024
_FEWEST_TRIALS = 64
_TRIALS_TIMES_GRAPH_SIZE = 1_000_000
_SETS_PER_TRIAL = 16  # Checking a set for idle statements is far cheaper than trying it, but not free.

Priors = frozenset[int]


class Found(NamedTuple):
    changes: Statements
    probability: float


class GaveUp(NamedTuple):
    """No set of fewer than `size` priors works. Larger ones were not all tried."""

    size: int


def trial_limit(graph: Graph) -> int:
    """A trial's cost grows with the graph, so a larger graph gets fewer."""
    return min(MOST_TRIALS, max(_FEWEST_TRIALS, _TRIALS_TIMES_GRAPH_SIZE // (len(graph.concepts) + len(graph.edges))))


class Search:
    """Labels go by their position. `probabilities` are the present answer's, in which `goal` is allowed."""

    def __init__(self, trials: Trials, probabilities: Floats, goal: int) -> None:
        self._trials, self._graph, self._goal = trials, trials.graph, goal
        self._held = hard(trials.given).keys()
        self._changeable = Priors(self._graph.priors.tolist()).difference(self._held)
        self._true = self._lineage(goal)
        self._outcomes = {Priors(): probabilities}
        self._rivals: dict[int, Priors] = {}  # With the priors that would rule each out.
        self._trials_left = trial_limit(self._graph)
        self._sets_left = _SETS_PER_TRIAL * self._trials_left

    def run(self) -> Found | GaveUp | None:
        """Of the smallest sets, the one that makes the goal likeliest. None means that no set of any size works."""
        passing, size = [Priors()], 1
        while passing:
            for leader in map(self._leader, passing):
                self._rivals[leader] = self._changeable & (self._lineage(leader) ^ self._true)
            passing, reached = self._smallest_to_pass_the_rivals()
            size = max(size, reached)
            if winning := [priors for priors in passing if self._leader(priors) == self._goal]:
                best = max(winning, key=lambda priors: self._outcomes[priors][self._goal])
                return Found(self._changes(best), float(self._outcomes[best][self._goal]))
            if self._is_spent():
                return GaveUp(size)
        return None

    def _smallest_to_pass_the_rivals(self) -> tuple[list[Priors], int]:
        """The sets, and the size that the search reached."""
        failing, size = [Priors()], 0
        while failing and not self._is_spent():
            failing, size = self._try(self._extensions(failing)), size + 1
            if passing := [priors for priors in failing if not self._ahead(priors)]:
                return passing, size
        return [], size

    def _extensions(self, failing: list[Priors]) -> Iterator[Priors]:
        """Each set with one more prior that could help it. Every rival must be passed, so any one will guide."""
        seen = set()
        for priors in failing:
            rival = min(self._ahead(priors), key=lambda rival: len(self._rivals[rival]))
            moving = self._changeable & self._moving([rival, self._goal], priors) - priors
            # Those that rule it out come first, in case the limit is near; then the most specific, which win ties.
            for helper in [*sorted(self._rivals[rival], reverse=True), *sorted(moving, reverse=True)]:
                if (larger := priors | {helper}) not in seen:
                    seen.add(larger)
                    yield larger

    def _try(self, sets: Iterable[Priors]) -> list[Priors]:
        """Those that are worth trying, as far as the limits allow. Their outcomes are then known."""
        offered = list(islice(sets, self._sets_left + 1))
        useful = [priors for priors in offered if not self._has_idle(priors)]
        new = [priors for priors in useful if priors not in self._outcomes]
        affordable = new[: self._trials_left]
        for priors, outcome in zip(affordable, self._trials.run(list(map(self._changes, affordable))), strict=True):
            self._outcomes[priors] = outcome.probabilities
        self._sets_left -= len(offered)
        self._trials_left -= len(new)
        return [priors for priors in useful if priors in self._outcomes]

    def _is_spent(self) -> bool:
        """Whether a limit has made the search pass over a set."""
        return min(self._sets_left, self._trials_left) < 0

    def _has_idle(self, priors: Priors) -> bool:
        """Whether one of them rules out no rival that the rest leave, and moves no score that is still in play."""
        objections = {rival: against & priors for rival, against in self._rivals.items()}
        moving = self._moving([self._goal, *(rival for rival in objections if not objections[rival])], priors)
        return any({prior} not in objections.values() for prior in priors - moving)

    def _moving(self, labels: list[int], fixed: Priors) -> set[int]:
        """The concepts with an uncut path to these labels, or to narrower ones: a label means "none of those"."""
        graph, nodes = self._graph, self._graph.label_nodes
        found = frontier = {node for label in labels for node in nodes[graph.labels_under(nodes[label])].tolist()}
        while frontier:
            uncut = (node for node in frontier if node not in fixed and node not in self._held)
            frontier = {parent for node in uncut for parent in graph.parents[node]} - found
            found |= frontier
        return found

    def _ahead(self, priors: Priors) -> list[int]:
        """The rivals that this set leaves ahead of the goal. One may lead by winning a tie."""
        chances, leader = self._outcomes[priors], self._leader(priors)
        return [rival for rival in self._rivals if rival == leader or chances[rival] > chances[self._goal]]

    def _leader(self, priors: Priors) -> int:
        return int(self._outcomes[priors].argmax())

    def _changes(self, priors: Priors) -> Statements:
        return {prior: float(prior in self._true) for prior in sorted(priors)}

    def _lineage(self, label: int) -> Priors:
        return Priors(self._graph.lineage(int(self._graph.label_nodes[label])))
