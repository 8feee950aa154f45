"""A CSV or Parquet table with a row for each image: its path and, if wanted, what is known of it."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ncg_sdk.errors import DataError, InterventionError, first_line
from ncg_sdk.interventions import Do, parse_do
from ncg_sdk.names import listing
from ncg_sdk.scoring.inputs import Input
from ncg_sdk.tables import IMAGE_HEADINGS, Header, open_table

MANIFEST_SUFFIXES = (".csv", ".tsv", ".parquet")

_DO_HEADINGS = ("do", "interventions", "intervention")
# A name may hold a comma, and so may a number: 0,8 is to be refused, not read as 0.
_COMMA_AFTER_VALUE = re.compile(r"(=\s*[\w.]+)\s*,(?!\d)")

Note = Callable[[str], None]
_Row = tuple[int, str, str]  # Its number, its image and its interventions.


def read_manifest(file: Path, note: Note) -> Iterator[Input]:
    folder = os.path.join(file.absolute().parent, "")  # noqa: PTH118 (Strings, since this runs for every row.)
    is_parquet = file.suffix.lower() == ".parquet"
    for number, image, do in (_parquet_rows if is_parquet else _csv_rows)(file, note):
        if image:
            yield Input(image, os.path.join(folder, image.replace("\\", "/")), do)  # noqa: PTH118
        else:
            where = f"{'Row' if is_parquet else 'Line'} {number} of {file}"
            yield Input("", do=do, error=f"{where} names no image. Give a path, or remove the row.")


def with_cell(do: Do, cell: str) -> Do:
    """`do`, and also what a manifest's cell states, as `grouse=1; parrot=0` or as a JSON object."""
    if not cell:
        return do
    if cell.startswith("{"):
        try:
            stated = _as_statements(json.loads(cell, object_pairs_hook=list))
        except ValueError, RecursionError:
            raise InterventionError(f"Cannot read {cell[:100]!r} as JSON. Write grouse=1; parrot=0.") from None
    else:
        stated = re.split(r"[;\n]", _COMMA_AFTER_VALUE.sub(r"\1;", cell))
    return parse_do([*_as_statements(do.items()), *filter(str.strip, stated)])


def _as_statements(pairs: Iterable[tuple[object, object]]) -> list[str]:
    return [f"{name}={value}" for name, value in pairs if value is not None]


def _columns(header: Header, note: Note) -> tuple[int, int | None]:
    image, do = header.find(*IMAGE_HEADINGS), header.find(*_DO_HEADINGS)
    if image is None:
        raise DataError(f"{header.path} needs a header with the column image, but has {header.describe()}.")
    if unused := [repr(name[:40]) for index, name in enumerate(header.header) if name and index not in (image, do)]:
        note(f"Left out columns of {header.path}: {listing(unused)}. Interventions go in a column headed do.")
    return image, do


def _csv_rows(file: Path, note: Note) -> Iterator[_Row]:
    with open_table(file, DataError, IMAGE_HEADINGS) as (header, rows):
        image, do = _columns(header, note)
        for line, row in rows:
            yield line, row[image], "" if do is None else row[do]


def _parquet_rows(file: Path, note: Note) -> Iterator[_Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with file.open("rb") as stream, pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as table:
            names = table.schema_arrow.names
            wanted = [names[index] for index in _columns(Header(file, names), note) if index is not None]
            batches = table.iter_batches(4096, columns=wanted, use_threads=False)
            rows = (row for batch in batches for row in zip(*(batch[name].to_pylist() for name in wanted), strict=True))
            for number, (image, *do) in enumerate(rows, 1):
                if not isinstance(image, str | None):
                    raise DataError(f"The column {wanted[0]!r} of {file} does not hold text. Give paths in it.")
                yield number, (image or "").strip(), _as_cell(do[0]) if do else ""
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise DataError(f"Cannot read {file} as Parquet: {first_line(error)}. Write it again.") from None


def _as_cell(value: object) -> str:
    """Parquet may hold interventions as text, a struct, a map or a list of texts."""
    if isinstance(value, dict):
        value = list(value.items())
    if not isinstance(value, list):
        return "" if value is None else str(value).strip()
    is_map = all(isinstance(item, tuple) for item in value)
    return "; ".join(_as_statements(value) if is_map else map(str, value))
