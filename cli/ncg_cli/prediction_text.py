"""A prediction, laid out for a terminal."""

from collections.abc import Iterator

from ncg_cli.terminal import columns, percent
from ncg_sdk.prediction import Prediction, Step


def describe(prediction: Prediction) -> Iterator[str]:
    facts = ", ".join(f"{step.name}={step.do:g}" for step in prediction.trace if step.do is not None)
    yield f"{prediction.image}, given {facts}" if facts else f"{prediction.image}"
    yield from columns(
        [[percent(label.probability), label.name, _id(label.id, label.name)] for label in prediction.labels],
        "><<",
    )
    if facts:
        best, was = prediction.labels[0], prediction.labels_before[0]
        verdict = "also " if best.id == was.id else ""
        yield f"  Without the interventions, the answer was {verdict}{was.name} ({percent(was.probability)})."
    yield from (f"  Warning: {warning}" for warning in prediction.warnings)
    yield ""
    header = ["concept", "own evidence", "+ messages from parents", "= value", "score", "probability"]
    yield from columns([header, *(row for step in prediction.trace for row in _rows(step))], "<><>>>")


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
