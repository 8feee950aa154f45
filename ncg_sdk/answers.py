"""From the reasoner's arrays to a prediction that a person can read."""

import math
from dataclasses import dataclass

import numpy as np

from ncg_sdk.arrays import Indices
from ncg_sdk.bundle import Bundle
from ncg_sdk.interventions import Statements, excluded_labels, hard
from ncg_sdk.names import listing
from ncg_sdk.prediction import Label, Message, State, Step
from ncg_sdk.runtime import Reasoning

# Below this probability, the image speaks strongly against a statement.
SURPRISING = 0.01


@dataclass(frozen=True)
class Answer:
    """One image, reasoned about `before` and `after` the statements."""

    bundle: Bundle
    statements: Statements
    before: Reasoning
    after: Reasoning

    def labels(self, top: int) -> tuple[Label, ...]:
        return self._ranked(self.after, hard(self.statements), top)

    def labels_before(self, top: int) -> tuple[Label, ...]:
        return self._ranked(self.before, {}, top)

    def trace(self) -> tuple[Step, ...]:
        graph = self.bundle.graph
        was, now = (int(graph.label_nodes[run.probabilities.argmax()]) for run in (self.before, self.after))
        return tuple(self._step(node) for node in sorted({*graph.lineage(now), *self.statements, was}))

    def warnings(self) -> tuple[str, ...]:
        graph, certain = self.bundle.graph, hard(self.statements)
        if self._support(certain) >= SURPRISING:
            return ()
        doubted = {node: value for node, value in certain.items() if self._support({node: value}) < SURPRISING}
        doubted = doubted or certain
        support = self._support(doubted)
        return (
            "The image speaks strongly against "
            f"{listing([f'{graph.concepts[node].name}={value:g}' for node, value in doubted.items()])} "
            f"({'under 0.01%' if support < 1e-4 else f'{support:.2%}'} likely). The answer obeys it all the same.",
        )

    def _support(self, certain: Statements) -> float:
        return float(self.before.probabilities[self._allowed(certain)].sum())

    def _allowed(self, certain: Statements) -> Indices:
        allowed = np.ones(len(self.bundle.graph.labels), dtype=bool)
        for node, value in certain.items():
            allowed[excluded_labels(self.bundle.graph, node, value)] = False
        return np.flatnonzero(allowed)

    def _ranked(self, run: Reasoning, certain: Statements, top: int) -> tuple[Label, ...]:
        graph, allowed = self.bundle.graph, self._allowed(certain)
        best = allowed[np.argsort(-run.probabilities[allowed], kind="stable")[:top]]
        concepts = [graph.concepts[node] for node in graph.label_nodes[best]]
        return tuple(Label(c.id, c.name, p) for c, p in zip(concepts, run.probabilities[best].tolist(), strict=True))

    def _step(self, node: int) -> Step:
        concept, before = self.bundle.graph.concepts[node], self._state(self.before, node)
        after = self._state(self.after, node) if self.statements else before
        return Step(concept.id, concept.name, self.statements.get(node), before, after)

    def _state(self, run: Reasoning, node: int) -> State:
        graph = self.bundle.graph
        messages = tuple(
            Message(
                graph.concepts[parent].id,
                graph.concepts[parent].name,
                self.bundle.edges[edge].weight,
                float(run.messages[edge]),
            )
            for edge, parent in enumerate(graph.parents[node], graph.first_edge[node])
        )
        return State(
            evidence=float(run.evidence[node]),
            messages=messages,
            value=float(run.values[node]),
            score=(1 + math.tanh(run.logits[node] / 2)) / 2,  # The sigmoid, in a form that cannot overflow.
            probability=min(1.0, float(run.probabilities[graph.labels_under(node)].sum(dtype=np.float64))),
        )
