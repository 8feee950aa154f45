"""Choosing what to ask: the concepts whose answers are expected to tell most about the label."""

import math

import numpy as np

from ncg_sdk.arrays import Flags
from ncg_sdk.beliefs import Beliefs
from ncg_sdk.interventions import Statements
from ncg_sdk.prediction import Question

NOT_SURE = 0.5
# A reliable answer that is 99.9% foreseen is worth about this many bits.
LEAST_INFORMATION = 0.01
_EXAMPLES = 3
_TIE = 1e-5  # Between equally good questions, rounding must not decide.


def suggest(
    beliefs: Beliefs, statements: Statements, askable: Flags, reliability: float, most: int
) -> tuple[Question, ...]:
    questions = []
    for node in worth_asking(beliefs, statements, askable, reliability, most):
        concept = beliefs.concept(node)
        below = beliefs.likeliest(beliefs.graph.labels_under(node), _EXAMPLES)
        questions.append(
            Question(
                concept.id,
                concept.name,
                concept.probability,
                information=information(concept.probability, reliability),
                yes=stated_value(True, reliability),
                no=stated_value(False, reliability),
                examples=tuple(label.name for label in below if label.probability > 0 and label.id != concept.id),
            )
        )
    return tuple(questions)


def worth_asking(beliefs: Beliefs, statements: Statements, askable: Flags, reliability: float, most: int) -> list[int]:
    """Concepts, best first. Of those that have the same labels, only the most specific is offered.

    Nor is an answered question asked again in other words: the second answer would be no new evidence.
    """
    kind, stated = beliefs.taxonomy.kind, list(statements)
    # Whatever the reliability, information rises as the probability nears one half.
    doubt = np.minimum(beliefs.concepts, 1 - beliefs.concepts) * askable
    if stated:
        answered = beliefs.graph.flags(kind[[node for node in stated if statements[node] != NOT_SURE]])
        doubt[answered[kind]] = doubt[stated] = 0
    best: list[int] = []
    while len(best) < most:
        if best:
            doubt[kind == kind[best[-1]]] = 0
        node = len(doubt) - 1 - int((doubt >= doubt.item(doubt.argmax()) - _TIE)[::-1].argmax())
        if information(doubt.item(node), reliability) < LEAST_INFORMATION:
            break
        best.append(node)
    return best


def information(probability: float, reliability: float) -> float:
    """The mutual information, in bits, between the label and an answer that is right with this `reliability`."""
    says_yes = probability * reliability + (1 - probability) * (1 - reliability)
    return _entropy(says_yes) - _entropy(reliability)


def stated_value(answer: bool | None, reliability: float) -> float:
    """What to put in `do` for yes, no or not sure. Weighting the labels by it is Bayes' rule."""
    return NOT_SURE if answer is None else reliability if answer else round(1 - reliability, 12)


def _entropy(p: float) -> float:
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p) if 0 < p < 1 else 0.0
