"""CSV files as spreadsheets save them: any separator, title rows, empty rows and stray spaces."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high

from ncg_sdk.errors import NcgError
from ncg_sdk.names import listing, normalise
from ncg_sdk.text_files import read_text

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Table:
    """`rows` are keyed by their line in the file, and are as wide as `header`."""

    path: Path
    header: list[str]
    rows: dict[int, list[str]]

    def find(self, *names: str) -> int | None:
        """The column headed by the first of these names that the table has."""
        for spell in (normalise, _heading):
            headings = [spell(cell) for cell in self.header]
            for name in map(normalise, names):
                if name in headings:
                    return headings.index(name)
        return None

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows.values()]

    def describe(self) -> str:
        """The columns, for a message that asks the user to choose among them."""
        return listing([repr(cell[:40]) for cell in self.header if cell], most=12)


def read_table(path: Path, failure: type[NcgError], expected: Collection[str] = (), max_mib: int = 32) -> Table:
    """The table in a file. A row that holds an `expected` heading is preferred as its header."""
    text = read_text(path, failure, max_mib)
    try:
        separator = max(_SEPARATORS, key=lambda separator: _rows_split_by(text, separator))
        rows = dict(_rows(text, separator, strict=True))
    except csv.Error as error:
        raise failure(f"{path} is not valid CSV: {error}. Look for a quote that is not closed.") from None
    if not rows:
        raise failure(f"{path} is empty. Give it a header, then the rows.")
    start = _header_line(dict(islice(rows.items(), _SAMPLE_ROWS)), {normalise(name) for name in expected})
    header = rows[start]
    body = {line: row for line, row in rows.items() if line > start and row != header}
    if not body:
        raise failure(f"{path} has no rows under its header, on line {start}. Add some.")
    for line, row in body.items():
        if len(row) > len(header):
            raise failure(
                f"Line {line} of {path} has {len(row)} cells, but the header on line {start} has "
                f"{len(header)}. Name every column, and quote text that holds {separator!r}."
            )
        row += [""] * (len(header) - len(row))
    return Table(path, header, body)


def _rows(text: str, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, without its trailing empty cells, and the line that it is on."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _rows_split_by(text: str, separator: str) -> int:
    return sum(len(row) > 1 for _, row in islice(_rows(text[:100_000], separator), _SAMPLE_ROWS))


def _header_line(rows: dict[int, list[str]], expected: set[str]) -> int:
    """Titles and remarks above a header are narrower than the table."""
    wide = {line: row for line, row in rows.items() if len(row) > 1} or rows
    named = (line for line, row in wide.items() if expected.intersection(map(_heading, row)))
    usual = median_high(map(len, wide.values()))
    return next(named, None) or next(line for line, row in wide.items() if len(row) >= usual)


def _heading(cell: str) -> str:
    """A heading without its remark: "Class Name (str)" is the class name."""
    return normalise(cell.partition("(")[0])
