"""A prediction in words, for the pictures and the page alike."""

from collections.abc import Iterator
from typing import Literal

from ncg_sdk.prediction import Prediction, Question, Step
from ncg_sdk.text import percent


def verdict(value: float) -> Literal["true", "false", "unsure"]:
    return "true" if value == 1 else "false" if value == 0 else "unsure"


def stated(value: float) -> str:
    """What an intervention says of its concept."""
    return "not sure" if value == 0.5 else f"{100 * value:.3g}% sure" if 0 < value < 1 else verdict(value)


def addition(step: Step) -> list[tuple[str, str]]:
    """The terms of a concept's value after the interventions, each with its figure, and then their sum."""
    state, fixed = step.after, step.do in (0, 1)
    messages = [
        (f"from {message.name} (weight {message.weight:.2f})", "cut" if fixed else f"{message.value:+.2f}")
        for message in state.messages
    ]
    own = ("fixed at" if fixed else "own evidence", f"{state.evidence:+.2f}")
    return [own, *messages, (f"value (score {state.score:.2f})", f"{state.value:+.2f}")]


def is_confident(prediction: Prediction) -> bool:
    return prediction.backed_off is not None and prediction.backed_off.stopped == "label"


def open_question(prediction: Prediction) -> Question | None:
    """The question to put to the reader, unless the answer is confident enough without it."""
    return prediction.questions[0] if prediction.questions and not is_confident(prediction) else None


def warnings(prediction: Prediction) -> Iterator[str]:
    if prediction.unfamiliar:
        yield "This photo is unfamiliar: it may show none of the labels."
    yield from prediction.warnings


def remarks(prediction: Prediction) -> Iterator[str]:
    """The answer without the interventions, and the backed-off answer."""
    if prediction.do:
        best, was = prediction.labels[0], prediction.labels_before[0]
        yield f"The photo alone {'also ' if best.id == was.id else ''}says {was.name} ({percent(was.probability)})."
    if (safe := prediction.backed_off) and not is_confident(prediction):
        yield f"Safe answer: {safe.name} ({percent(safe.probability)}). {safe.reason}" if safe.name else safe.reason


def small_print(prediction: Prediction) -> str:
    """How far the probabilities and the unfamiliar flag can be trusted."""
    calibration = f"Probabilities are {'' if prediction.calibrated else 'not '}calibrated."
    if prediction.unfamiliar is None:
        return f"{calibration} There is no data to judge whether the photo is unfamiliar."
    return calibration if prediction.unfamiliar else f"{calibration} The photo looks familiar."
