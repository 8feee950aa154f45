"""`ncg ask`"""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from ncg_cli.options import (
    DEFAULT_BUNDLE,
    AskableOption,
    BundleOption,
    DeviceOption,
    DoOption,
    JsonOption,
    PrecisionOption,
    ReliabilityOption,
    TopOption,
)

if TYPE_CHECKING:
    from ncg_sdk import Dialogue

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False} | dict.fromkeys(["?", "s", "not sure", "unsure", "skip"])
_UNDO, _QUIT = ("u", "undo"), ("q", "quit")
_KEYS = "y (yes), n (no), ? (not sure), u (undo) or q (quit)"
_ENDINGS = {"confident": "Confident", "no question helps": "No question would help", None: "Stopped"}


def ask(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="An image file.")],
    bundle: BundleOption = DEFAULT_BUNDLE,
    do: DoOption = None,
    confidence: Annotated[
        float | None, typer.Option(metavar="P", help="Stop when a label is this probable. Default: 0.95.")
    ] = None,
    reliability: ReliabilityOption = 1.0,
    askable: AskableOption = None,
    top: TopOption = 5,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Classify an image by asking you the questions that matter most."""
    import json

    from ncg_cli.prediction_text import answer_lines
    from ncg_cli.terminal import show
    from ncg_sdk import Dialogue, load
    from ncg_sdk.interventions import parse_do

    facts = parse_do(do or ())
    with load(bundle, device, precision) as model:
        dialogue = Dialogue(
            model, image, facts, top=top, confidence=confidence, reliability=reliability, askable=askable or None
        )
        _Conversation(dialogue, on_stderr=as_json).hold()
    if as_json:
        typer.echo(json.dumps(dialogue.prediction.to_dict()))
    else:
        show(answer_lines(dialogue.prediction, model.graph))


class _Conversation:
    def __init__(self, dialogue: Dialogue, on_stderr: bool) -> None:
        self._dialogue, self._on_stderr = dialogue, on_stderr

    def hold(self) -> None:
        dialogue = self._dialogue
        if dialogue.question:
            self._say([f"Answer {_KEYS}."])
        while (reply := self._prompt()) not in _QUIT:
            if reply in _ANSWERS:
                dialogue.answer(_ANSWERS[reply])
            elif reply not in _UNDO:
                self._say([f"Please answer {_KEYS}."])
            elif not dialogue.undo():
                self._say(["There is no answer to undo."])
        count = f"{dialogue.answered} question{'' if dialogue.answered == 1 else 's'}"
        self._say(["", f"{_ENDINGS[dialogue.stopped]} after {count}."])

    def _prompt(self) -> str:
        from ncg_cli.prediction_text import cautions, question_text, standing

        dialogue, question = self._dialogue, self._dialogue.question
        if question is None and not dialogue.answered:
            return "quit"
        self._say(["", f"  So far: {standing(dialogue.prediction)}", *cautions(dialogue.prediction)])
        if question is None:  # A slip of the finger may be what ended it.
            return "undo" if self._read("Press Enter to finish, or u to undo.") in _UNDO else "quit"
        return self._read(f"{dialogue.answered + 1}. {question_text(question)}")

    def _read(self, prompt: str) -> str:
        from ncg_sdk.text import printable

        typer.echo(f"{printable(prompt)} ", nl=not sys.stdin.isatty(), err=self._on_stderr)
        line = sys.stdin.buffer.readline()
        return line.decode(errors="replace").strip().lower() if line else "quit"

    def _say(self, lines: Iterable[str]) -> None:
        from ncg_sdk.text import printable

        typer.echo("\n".join(map(printable, lines)), err=self._on_stderr)
