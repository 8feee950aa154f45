"""Dialogues with someone who knows the answers, and is sometimes wrong."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ncg_sdk.arrays import Flags, Indices
from ncg_sdk.beliefs import Beliefs
from ncg_sdk.interventions import Statements, as_arrays
from ncg_sdk.options import Options, Query
from ncg_sdk.questions import stated_value, worth_asking
from ncg_training.evaluation.cases import Batch, Cases
from ncg_training.evaluation.report import QuestionCurve
from ncg_training.evaluation.verdicts import Verdicts

QUESTIONS = 10
ERROR_RATE = 0.1


class Turn(NamedTuple):
    """All that a policy may know when it picks a question."""

    beliefs: Beliefs
    statements: Statements
    askable: Flags
    reliability: float
    rng: np.random.Generator


def most_informative(turn: Turn) -> int | None:
    """The SDK's own."""
    return next(iter(worth_asking(turn.beliefs, turn.statements, turn.askable, turn.reliability, most=1)), None)


def at_random(turn: Turn) -> int | None:
    unsettled = _unsettled(turn)
    return int(turn.rng.choice(unsettled)) if len(unsettled) else None


def top_down(turn: Turn) -> int | None:
    """The likeliest concept of the highest level that is still unsettled."""
    if not len(unsettled := _unsettled(turn)):
        return None
    end = next(level.stop for level in turn.beliefs.graph.levels if unsettled[0] < level.stop)
    highest = unsettled[unsettled < end]
    return int(highest[turn.beliefs.concepts[highest].argmax()])


class Questioner(NamedTuple):
    """Answers are wrong at `error_rate`, and the model is told that they have this `reliability`."""

    policy: Callable[[Turn], int | None]
    error_rate: float = 0.0
    reliability: float = 1.0


QUESTIONERS = {
    "informative": Questioner(most_informative),
    "top_down": Questioner(top_down),
    "random": Questioner(at_random),
    "noisy_as_unsure": Questioner(most_informative, ERROR_RATE, reliability=1 - ERROR_RATE),
    "noisy_as_certain": Questioner(most_informative, ERROR_RATE),
}


def question_curve(cases: Cases, name: str, top1_all_priors: float) -> QuestionCurve:
    batches = cases.run(f"Asking ({name.replace('_', ' ')})", lambda batch: _converse(cases, batch, QUESTIONERS[name]))
    rounds = [Verdicts.joined(parts) for parts in zip(*batches, strict=True)]
    top1 = [verdicts.top1 for verdicts in rounds]
    winnable = top1_all_priors - top1[0]
    gain = [(figure - top1[0]) / winnable for figure in top1] if winnable > 0 else None
    return QuestionCurve(top1, gain, [verdicts.ece for verdicts in rounds])


def _converse(cases: Cases, batch: Batch, questioner: Questioner) -> list[Verdicts]:
    """The verdicts before any question and after each. An image with nothing left to ask keeps its answer."""
    askable = Query.of(cases.graph, None, Options()).askable
    replies = batch.truth ^ (batch.rng.random(batch.truth.shape) < questioner.error_rate)
    probabilities = batch.plain.probabilities.copy()
    statements: list[Statements] = [{} for _ in batch.labels]

    def ask(row: int) -> bool:
        beliefs = Beliefs(cases.taxonomy, probabilities[row])
        node = questioner.policy(Turn(beliefs, statements[row], askable, questioner.reliability, batch.rng))
        if node is not None:
            statements[row][node] = stated_value(bool(replies[row, node]), questioner.reliability)
        return node is not None

    rows, rounds = list(range(len(statements))), [Verdicts.of(probabilities, batch.labels)]
    for _ in range(QUESTIONS):
        if rows := [row for row in rows if ask(row)]:
            told = as_arrays(cases.graph, [statements[row] for row in rows])
            probabilities[rows] = batch.reasoner(batch.features[rows], *told).probabilities
        rounds.append(Verdicts.of(probabilities, batch.labels))
    return rounds


def _unsettled(turn: Turn) -> Indices:
    """What earlier answers do not imply. The rival policies would be straw men if they asked anything else."""
    possible = turn.beliefs.labels > 0
    below = turn.beliefs.taxonomy.sum_up(possible)
    return np.flatnonzero(turn.askable & (below > 0) & (below < possible.sum()))
