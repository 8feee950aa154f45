"""A prediction, laid out for a terminal."""

import shlex
from collections.abc import Iterable, Iterator

from ncg_cli.terminal import columns
from ncg_sdk.graph import Graph
from ncg_sdk.prediction import BackedOff, Label, Prediction, Question, Step
from ncg_sdk.text import percent


def describe(prediction: Prediction, graph: Graph) -> Iterator[str]:
    yield from answer_lines(prediction, graph)
    for question in prediction.questions:
        yield f"  Worth asking: {question_text(question)}"
        yield f"    {question.information:.2f} bits. Answer with --do {_answers(question)}."
    if prediction.trace:
        header = ["concept", "own evidence", "+ messages from parents", "= value", "score", "probability"]
        yield ""
        yield from columns([header, *(row for step in prediction.trace for row in _rows(step))], "<><>>>")


def answer_lines(prediction: Prediction, graph: Graph) -> Iterator[str]:
    yield given(f"{prediction.image}", prediction.do, graph)
    yield from columns(
        [[percent(label.probability), label.name, _id(label.id, label.name)] for label in prediction.labels],
        "><<",
    )
    if prediction.do:
        best, was = prediction.labels[0], prediction.labels_before[0]
        verdict = "also " if best.id == was.id else ""
        yield f"  Without the interventions, the answer was {verdict}{was.name} ({percent(was.probability)})."
    if prediction.concepts:
        yield f"  Concepts: {_with_chances(prediction.concepts)}"
    if prediction.backed_off:
        yield from _backed_off(prediction.backed_off, prediction.calibrated)
    yield from cautions(prediction)


def given(subject: str, do: dict[str, float], graph: Graph) -> str:
    facts = ", ".join(f"{graph.concepts[graph.index[id]].name}={value:g}" for id, value in do.items())
    return f"{subject}, given {facts}" if facts else subject


def standing(prediction: Prediction) -> str:
    return _with_chances(prediction.labels[:3])


def cautions(prediction: Prediction) -> Iterator[str]:
    if prediction.unfamiliar:
        yield "  Unfamiliar: this image is unlike those of the labels, and may be none of them."
    yield from (f"  Warning: {warning}" for warning in prediction.warnings)


def question_text(question: Question) -> str:
    examples = f" (such as {', '.join(question.examples)})" if question.examples else ""
    return f"{question.name}{examples}?"


def _answers(question: Question) -> str:
    return " or ".join(shlex.quote(f"{question.id}={value:g}") for value in (question.yes, question.no))


def _backed_off(answer: BackedOff, calibrated: bool) -> Iterator[str]:
    concept = "no concept" if answer.name is None else f"{answer.name} ({percent(answer.probability)})"
    candidates = "" if answer.stopped == "label" else "; " + " or ".join(label.name for label in answer.candidates)
    yield f"  At {100 * answer.confidence:g}% confidence: {concept}{candidates}"
    yield f"    {answer.reason}" + ("" if calibrated else " The bundle is not calibrated; see `ncg calibrate`.")


def _with_chances(concepts: Iterable[Label]) -> str:
    return ", ".join(f"{concept.name} {percent(concept.probability)}" for concept in concepts)


def _rows(step: Step) -> Iterator[list[str]]:
    """One row, and one more for each further parent."""
    before, after, fixed = step.before, step.after, step.do in (0, 1)
    messages = [
        f"cut from {now.name}" if fixed else f"{_change(f'{was.value:+.2f}', f'{now.value:+.2f}')} {now.name}"
        for was, now in zip(before.messages, after.messages, strict=True)
    ]
    yield [
        step.name if step.do is None else f"{step.name} = {step.do:g}",
        f"{'fixed at ' if fixed else ''}{after.evidence:+.2f}",
        messages[0] if messages else "",
        _change(f"{before.value:+.2f}", f"{after.value:+.2f}"),
        _change(f"{before.score:.2f}", f"{after.score:.2f}"),
        _change(percent(before.probability), percent(after.probability)),
    ]
    yield from (["", "", message, "", "", ""] for message in messages[1:])


def _change(before: str, after: str) -> str:
    return after if before == after else f"{before} -> {after}"


def _id(id: str, name: str) -> str:
    return "" if id == name else id
