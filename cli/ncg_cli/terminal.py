"""What every command's output has in common."""

import re
from collections.abc import Iterable, Iterator, Sequence

import typer

from ncg_sdk.errors import NcgError
from ncg_sdk.text import printable

_TRAIN_EXTRA = re.compile(
    r"(filelock|matplotlib|nltk|onnx|onnxscript|open_clip|platformdirs|safetensors|scipy|sklearn|timm|torch|transformers)\b"
)


def show(lines: Iterable[str]) -> None:
    typer.echo("\n".join(map(printable, lines)))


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
