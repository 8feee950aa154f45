"""Which of a table's columns hold the taxonomy, and in what order."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ncg_sdk.errors import GraphError
from ncg_sdk.names import Spellings, cell_name
from ncg_sdk.tables import Table

PARENT = ("parent", "parent name", "parent id", "parent class", "parent category")
CHILD = (
    "child",
    "child name",
    "child id",
    "name",
    "label",
    "class",
    "class name",
    "concept",
    "category",
    "id",
)

_REMARKS = ("remark", "remarks", "note", "notes", "comment", "comments", "description")
_NUMBER_OR_FILE = re.compile(r"[-+.,\s0-9]+|.*[/\\].*\.\w{2,4}|https?://.*")


def named_columns(table: Table, names: Sequence[str]) -> list[int]:
    columns = []
    for name in names:
        if (column := table.find(name)) is None:
            raise GraphError(f"{table.path} has no column {name!r}. Its columns are {table.describe()}.")
        if column in columns:
            raise GraphError(f"The column {name!r} is chosen twice. Give each once, general first.")
        columns.append(column)
    return columns


def edge_columns(table: Table) -> list[int] | None:
    """The parent column and the one that it refers to, if the header says that this is a list of edges."""
    parent = table.find(*PARENT)
    children = [column for name in CHILD if (column := table.find(name)) is not None]
    if parent is None or not children:
        return None
    spellings = Spellings()
    parents = set(_names_in(table, parent, spellings)) - {""}
    return [parent, max(children, key=lambda column: len(parents.intersection(_names_in(table, column, spellings))))]


def rank_columns(table: Table) -> list[int]:
    """The columns of names, general first, provided that they plainly nest from left to right or back."""
    remarks = {table.find(heading) for heading in _REMARKS}
    columns = [c for c in range(len(table.header)) if c not in remarks and _holds_names(table.column(c))]
    if repeated := [table.header[c] for c in columns if table.header[c] and table.header[c] in table.column(c)]:
        raise GraphError(f"{table.path} seems to start with data ({repeated[0][:40]}). Add a row of column names.")
    spellings = Spellings()
    for order in (columns, columns[::-1]):
        cells = [_names_in(table, column, spellings) for column in order]
        if order and all(_decides(fine, coarse) and not _decides(coarse, fine) for coarse, fine in pairwise(cells)):
            return order
    raise GraphError(
        f"Cannot tell which columns of {table.path} are the taxonomy: it has {table.describe()}. "
        "Name them, general first, with `ncg graph build FILE --column NAME --column NAME "
        "--output graph.json`, and use graph.json."
    )


def _names_in(table: Table, column: int, spellings: Spellings) -> list[str]:
    return [spellings.first(cell_name(cell)) for cell in table.column(column)]


def _holds_names(cells: list[str]) -> bool:
    """Judged by most of the cells, since a column of numbers may hold the odd "n/a"."""
    names = [not _NUMBER_OR_FILE.fullmatch(cell[-300:]) for cell in cells if cell]
    return sum(names) > len(names) / 2


def _decides(these: list[str], those: list[str]) -> bool:
    """Whether each of these always stands beside the same one of those."""
    pairs = {(this, that) for this, that in zip(these, those, strict=True) if this}
    return len(pairs) == len({this for this, _ in pairs})
