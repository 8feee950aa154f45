"""A CSV with a row for each image: its path, its label and, if wanted, its group and its split."""

from pathlib import Path

from ncg_sdk.errors import DataError
from ncg_sdk.names import Spellings, cell_name, listing, normalise
from ncg_sdk.progress import Progress
from ncg_sdk.tables import IMAGE_HEADINGS, Table, read_table
from ncg_training.datasets.dataset import Dataset, Split, split_named

MAX_MIB = 512
_LABEL = ("label", "label name", "class", "class name", "category")


def read_manifest(file: Path, progress: Progress) -> Dataset:
    table = read_table(file, DataError, IMAGE_HEADINGS, MAX_MIB)
    path, label, group, split = (
        table.find(*IMAGE_HEADINGS),
        table.find(*_LABEL),
        table.find("group"),
        table.find("split"),
    )
    if path is None or label is None:
        raise DataError(f"{file} needs a header with the columns path and label, but has {table.describe()}.")

    splits = {name: Split([], [], None if group is None else []) for name in ("train", "val", "test")}
    spellings = Spellings()
    folder = file.parent
    incomplete = []
    for line, row in table.rows.items():
        if not row[path] or not (name := cell_name(row[label])):
            incomplete.append(str(line))
            continue
        into = splits["train" if split is None else _split_name(table, line, split)]
        into.paths.append(folder / row[path].replace("\\", "/"))
        into.labels.append(spellings.first(name))
        if group is not None and into.groups is not None:
            into.groups.append(normalise(cell_name(row[group])) or f"line {line} alone")
    if incomplete:
        progress.note(f"Left out rows of {file} that lack a path or a label: line {listing(incomplete)}.")
    if respelt := spellings.respelt():
        progress.note(f"Read {listing(respelt)}.")
    train, val, test = splits.values()
    if len(incomplete) == len(table.rows):
        raise DataError(f"{file} has no row with both a path and a label. Add some.")
    places = sorted({(label,) for split in splits.values() for label in set(split.labels)})
    return Dataset(train, val if val.paths else None, test if test.paths else None, list(places))


def _split_name(table: Table, line: int, column: int) -> str:
    cell = table.rows[line][column]
    if (name := split_named(cell)) is None:
        raise DataError(f"Line {line} of {table.path} has the split {cell[:40]!r}. Use train, val or test.")
    return name
