"""The kinds of output. Workers `encode` the rows, which leaves the parent only to `join` bytes."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, Protocol

import msgspec

from ncg_sdk.scoring.errors import OutputError
from ncg_sdk.scoring.rows import Row
from ncg_sdk.text import never_a_formula


class Format(Protocol):
    def encode(self, rows: Sequence[Row]) -> bytes: ...

    def join(self, parts: Iterable[bytes], file: BinaryIO) -> None: ...


def format_of(output: Path, top: int) -> Format:
    match output.suffix.lower():
        case ".parquet":
            from ncg_sdk.scoring.parquet import Parquet  # pyarrow is slow to load, and large.

            return Parquet()
        case ".csv":
            return Csv(top)
        case ".jsonl":
            return JsonLines()
    raise OutputError(f"Cannot tell which format {output} is to have. End its name in .parquet, .csv or .jsonl.")


class JsonLines:
    def encode(self, rows: Sequence[Row]) -> bytes:
        return msgspec.json.Encoder().encode_lines(rows)

    def join(self, parts: Iterable[bytes], file: BinaryIO) -> None:
        file.writelines(parts)


class Csv:
    """A cell cannot hold a list, so the labels after the best have numbered columns at the end."""

    _FIELDS = tuple(field for field in Row.__struct_fields__ if field != "labels")

    def __init__(self, top: int) -> None:
        numbered = (f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label_id", "label", "probability"))
        self._header = [*self._FIELDS, *numbered]

    def encode(self, rows: Sequence[Row]) -> bytes:
        return _csv(map(self._cells, rows))

    def join(self, parts: Iterable[bytes], file: BinaryIO) -> None:
        file.write(_csv([self._header]))
        file.writelines(parts)

    def _cells(self, row: Row) -> list[object]:
        cells = [getattr(row, field) for field in self._FIELDS]
        for label in (row.labels or ())[1:]:
            cells += label.id, label.name, label.probability
        cells += [None] * (len(self._header) - len(cells))
        return [never_a_formula(cell) if isinstance(cell, str) else cell for cell in cells]


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
