"""From the reasoner's arrays to a prediction that a person can read."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ncg_sdk.arrays import Floats, Indices
from ncg_sdk.backing_off import back_off
from ncg_sdk.beliefs import Beliefs, Taxonomy
from ncg_sdk.bundle import Bundle
from ncg_sdk.effects.experiment import Experiment
from ncg_sdk.effects.runner_up import counterfactual
from ncg_sdk.effects.trials import Trials
from ncg_sdk.interventions import Statements, excluded_labels, hard
from ncg_sdk.names import listing
from ncg_sdk.options import Query
from ncg_sdk.prediction import BackedOff, Effects, Label, Message, Question, State, Step, score_of
from ncg_sdk.questions import suggest
from ncg_sdk.runtime import GraphReasoner, Reasoning

# Below this probability, the image speaks strongly against a statement.
SURPRISING = 0.01


class _Steps(Sequence[Step]):
    """A whole trace whose steps are made as they are read: a drawing reads a few dozen of many thousands."""

    def __init__(self, step: Callable[[int], Step], count: int) -> None:
        self._step, self._nodes = step, range(count)

    def __len__(self) -> int:
        return len(self._nodes)

    def __getitem__(self, node: Any) -> Any:
        return self._step(self._nodes[node])


class Answer:
    """One image, reasoned about `before` and `after` the statements."""

    def __init__(self, bundle: Bundle, taxonomy: Taxonomy, query: Query, before: Reasoning, after: Reasoning) -> None:
        self.bundle, self.query, self.before, self.after = bundle, query, before, after
        self.statements, self.options = query.statements, query.options
        self.beliefs_before = Beliefs(taxonomy, before.probabilities)
        self.beliefs = Beliefs(taxonomy, after.probabilities) if self.statements else self.beliefs_before

    def labels(self) -> tuple[Label, ...]:
        return self._likeliest(self.options.top)

    def labels_before(self) -> tuple[Label, ...]:
        return self.beliefs_before.likeliest(self._allowed({}), self.options.top)

    def questions(self) -> tuple[Question, ...]:
        if not self.options.questions:
            return ()
        return suggest(
            self.beliefs, self.statements, self.query.askable, self.options.reliability, self.options.questions
        )

    def backed_off(self) -> BackedOff | None:
        return None if self.options.confidence is None else back_off(self.beliefs, self.options.confidence)

    def concepts(self) -> tuple[Label, ...]:
        return tuple(map(self.beliefs.concept, self.query.chosen))

    def effects(self, reasoner: GraphReasoner, features: Floats) -> Effects | None:
        node = self.query.effects_on
        if node is None and not self.options.effects:
            return None
        graph, (best, *others) = self.bundle.graph, self._likeliest(2)
        node = graph.index[best.id] if node is None else node
        trials, experiment = Trials(graph, reasoner, features, self.statements), Experiment(graph, [node])
        return Effects(
            id=graph.concepts[node].id,
            name=graph.concepts[node].name,
            score=score_of(float(self.after.logits[node])),
            concepts=experiment.ranked(experiment.measure(trials)).get(node, ()),
            runner_up=counterfactual(trials, self.after.probabilities, others[0]) if others else None,
        )

    def trace(self) -> Sequence[Step]:
        graph = self.bundle.graph
        if self.options.trace != "default":
            return _Steps(self._step, len(graph.concepts)) if self.options.trace == "all" else ()
        was, now = (graph.label_nodes.item(run.probabilities.argmax()) for run in (self.before, self.after))
        return tuple(map(self._step, sorted({*graph.lineage(now), *self.statements, was})))

    def warnings(self) -> tuple[str, ...]:
        graph, certain = self.bundle.graph, hard(self.statements)
        if not certain or self._support(certain) >= SURPRISING:
            return ()
        doubted = {node: value for node, value in certain.items() if self._support({node: value}) < SURPRISING}
        doubted = doubted or certain
        support = self._support(doubted)
        return (
            "The image speaks strongly against "
            f"{listing([f'{graph.concepts[node].name}={value:g}' for node, value in doubted.items()])} "
            f"({'under 0.01%' if support < 1e-4 else f'{support:.2%}'} likely). The answer obeys it all the same.",
        )

    def _likeliest(self, most: int) -> tuple[Label, ...]:
        return self.beliefs.likeliest(self._allowed(hard(self.statements)), most)

    def _support(self, certain: Statements) -> float:
        return float(self.before.probabilities[self._allowed(certain)].sum())

    def _allowed(self, certain: Statements) -> Indices:
        if not certain:
            return np.arange(len(self.bundle.graph.labels))
        allowed = np.ones(len(self.bundle.graph.labels), dtype=bool)
        for node, value in certain.items():
            allowed[excluded_labels(self.bundle.graph, node, value)] = False
        return np.flatnonzero(allowed)

    def _step(self, node: int) -> Step:
        concept, before = self.bundle.graph.concepts[node], self._state(self.before, self.beliefs_before, node)
        after = self._state(self.after, self.beliefs, node) if self.statements else before
        return Step(concept.id, concept.name, self.statements.get(node), before, after)

    def _state(self, run: Reasoning, beliefs: Beliefs, node: int) -> State:
        graph = self.bundle.graph
        messages = tuple(
            Message(
                graph.concepts[parent].id,
                graph.concepts[parent].name,
                self.bundle.edges[edge].weight,
                run.messages.item(edge) + 0.0,  # A cut edge may carry a negative zero.
            )
            for edge, parent in enumerate(graph.parents[node], graph.first_edge[node])
        )
        return State(
            evidence=run.evidence.item(node),
            messages=messages,
            value=run.values.item(node),
            score=score_of(run.logits.item(node)),
            probability=beliefs.concepts.item(node),
        )
