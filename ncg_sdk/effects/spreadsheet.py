"""Average effects as a CSV file, with a row for each label and each of its ancestors."""

import csv
import os
from pathlib import Path

from ncg_sdk.effects.average import AverageEffects
from ncg_sdk.errors import NcgError
from ncg_sdk.text import never_a_formula

_HEADER = ("label_id", "label", "concept_id", "concept", "effect", "if_false", "if_true", "logit_effect")


def check_destination(path: Path, replace: bool = False) -> None:
    """Refuse another format, a missing folder, and unless `replace` any file but an earlier table."""
    if path.suffix.lower() != ".csv":
        raise NcgError(f"A folder's effects are saved as CSV, which {path} is not. End its name with .csv.")
    if not path.parent.is_dir():
        raise NcgError(f"Cannot write {path}: there is no such folder. Choose another output.")
    if path.exists() and not replace and not _is_ours(path):
        raise NcgError(f"{path} exists and is not one of our tables. Choose another output, or add --force.")


def save(averages: AverageEffects, path: str | os.PathLike[str], replace: bool = False) -> None:
    check_destination(path := Path(path), replace)
    rows = (
        [*map(never_a_formula, (label.id, label.name, e.id, e.name)), e.effect, e.if_false, e.if_true, e.logit_effect]
        for label in averages.labels
        for e in label.concepts
    )
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([_HEADER, *rows])
    except OSError as error:
        raise NcgError(f"Cannot write {path}: {error.strerror}. Choose another output.") from None


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    header = f"{','.join(_HEADER)}\r\n".encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header
