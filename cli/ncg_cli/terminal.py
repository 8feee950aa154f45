"""What every command's output has in common."""

import re
from collections.abc import Iterable, Iterator, Sequence

import typer

from ncg_sdk.errors import NcgError

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TRAIN_EXTRA = re.compile(
    r"(filelock|matplotlib|nltk|onnx|onnxscript|open_clip|platformdirs|safetensors|scipy|sklearn|timm|torch)\b"
)


def printable(text: str) -> str:
    """Text from a file or a user, with no character left that a terminal would obey."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(lines: Iterable[str]) -> None:
    typer.echo("\n".join(map(printable, lines)))


def percent(fraction: float) -> str:
    """Never 0% or 100% for what is merely close to it."""
    if 1e-3 <= fraction <= 0.999 or fraction == 0 or fraction > 1 - 1e-6:
        return f"{fraction:.1%}"
    return "<0.1%" if fraction < 0.5 else ">99.9%"


def columns(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    """Indented, aligned rows. `alignments` has a `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{align}{width}}" for cell, align, width in zip(row, alignments, widths, strict=True))
        yield "  ".join(["", *cells]).rstrip()


def explain_failure(error: Exception) -> str:
    """The one line for a failure that the user can fix. Any other is a fault of ours, and is raised."""
    if isinstance(error, NcgError):
        message = str(error)
    elif isinstance(error, ModuleNotFoundError) and _TRAIN_EXTRA.match(error.name or ""):
        message = f"This command needs {error.name}. Install the `train` extra: pip install '.[train]' in a checkout."
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    else:
        raise error
    return f"Error: {printable(message)}"
