"""CSV files as spreadsheets save them: any separator, title rows, empty rows and stray spaces."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import TextIO

from ncg_sdk.errors import NcgError
from ncg_sdk.names import listing, normalise
from ncg_sdk.text_files import open_text, read_text

IMAGE_HEADINGS = ("path", "image path", "file path", "filepath", "filename", "file name", "image", "file")

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 50
_SAMPLE_CHARACTERS = 100_000
_MAX_LINE = 1 << 25

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Header:
    path: Path
    header: list[str]

    def find(self, *names: str) -> int | None:
        """The column headed by the first of these names that the table has."""
        for spell in (normalise, _heading):
            headings = [spell(cell) for cell in self.header]
            for name in map(normalise, names):
                if name in headings:
                    return headings.index(name)
        return None

    def describe(self) -> str:
        """The columns, for a message that asks the user to choose among them."""
        return listing([repr(cell[:40]) for cell in self.header if cell], most=12)


@dataclass(frozen=True)
class Table(Header):
    """`rows` are keyed by their line in the file, and are as wide as `header`."""

    rows: dict[int, list[str]]

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows.values()]


def read_table(path: Path, failure: type[NcgError], expected: Collection[str] = (), max_mib: int = 32) -> Table:
    """The table in a file. A row that holds an `expected` heading is preferred as its header."""
    header, rows = _parse(io.StringIO(read_text(path, failure, max_mib)), path, failure, expected)
    return Table(path, header.header, dict(rows))


@contextmanager
def open_table(path: Path, failure: type[NcgError], expected: Collection[str] = ()) -> Iterator[tuple[Header, Rows]]:
    """`read_table` for a file of any length: rows are read, and their faults raised, as they are asked for."""
    with open_text(path, failure) as file:
        yield _parse(file, path, failure, expected)


def _parse(file: TextIO, path: Path, failure: type[NcgError], expected: Collection[str]) -> tuple[Header, Rows]:
    sample = file.read(_SAMPLE_CHARACTERS)
    headings = {normalise(name) for name in expected}
    separator = _separator(sample, headings)
    lines = chain(io.StringIO(sample + file.readline(_MAX_LINE)), iter(partial(file.readline, _MAX_LINE), ""))

    def all_rows() -> Rows:
        try:
            yield from _rows(lines, separator)
        except csv.Error as error:
            raise failure(f"{path} is not valid CSV: {error}. Look for a quote that is not closed.") from None

    rows = all_rows()
    if not (first := dict(islice(rows, _SAMPLE_ROWS))):
        raise failure(f"{path} is empty. Give it a header, then the rows.")
    start = _header_line(first, headings)
    header = first[start]

    def body() -> Rows:
        empty = True
        for line, row in chain(first.items(), rows):
            if line <= start or row == header:
                continue
            if len(row) > len(header):
                raise failure(
                    f"Line {line} of {path} has {len(row)} cells, but the header on line {start} has "
                    f"{len(header)}. Name every column, and quote text that holds {separator!r}."
                )
            empty = False
            yield line, row + [""] * (len(header) - len(row))
        if empty:
            raise failure(f"{path} has no rows under its header, on line {start}. Add some.")

    return Header(path, header), body()


def _rows(lines: Iterable[str], separator: str) -> Rows:
    """Each row that holds anything, without its trailing empty cells, and the line that it is on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _separator(sample: str, expected: set[str]) -> str:
    """The one that splits the header, and then the most rows. Cells may hold the others without quotes."""

    def evidence(separator: str) -> tuple[bool, int]:
        rows = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
        filled = list(islice((row for row in rows if any(map(str.strip, row))), _SAMPLE_ROWS))
        header_widths = [len(row) for row in filled if expected.intersection(map(_heading, row))]
        if header_widths and max(header_widths) == 1:  # One column, so whatever splits a row is part of a cell.
            return False, 0
        return bool(header_widths), sum(len(row) > 1 for row in filled)

    return max(_SEPARATORS, key=evidence)


def _header_line(rows: dict[int, list[str]], expected: set[str]) -> int:
    """Titles and remarks above a header are narrower than the table."""
    wide = {line: row for line, row in rows.items() if len(row) > 1} or rows
    single_column = rows if 2 * len(wide) < len(rows) else {}  # There, a title with a comma is the wider row.
    named = (line for line, row in [*wide.items(), *single_column.items()] if expected.intersection(map(_heading, row)))
    usual = median_high(map(len, wide.values()))
    return next(named, None) or next(line for line, row in wide.items() if len(row) >= usual)


def _heading(cell: str) -> str:
    """A heading without its remark: "Class Name (str)" is the class name."""
    return normalise(cell.partition("(")[0])
