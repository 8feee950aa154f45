"""A CSV of parents and children, or with a column for each rank."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import Concept, Graph
from ncg_sdk.names import Spellings, cell_name, listing
from ncg_sdk.progress import Progress
from ncg_sdk.tables import Table, read_table
from ncg_training.datasets.dataset import Place
from ncg_training.graphs.columns import CHILD, PARENT, edge_columns, named_columns, rank_columns
from ncg_training.graphs.hierarchy import from_places, rooted
from ncg_training.graphs.name_list import from_names
from ncg_training.graphs.options import Options


def from_table(file: Path, options: Options, progress: Progress) -> Graph:
    table = read_table(file, GraphError, options.columns or PARENT)
    edges = edge_columns(table)
    columns = named_columns(table, options.columns) or edges or rank_columns(table)
    if not options.columns and (not edges or len(table.header) > 2):
        if len(columns) == 1 and table.find(*CHILD) != columns[0]:
            raise GraphError(f"{file} has one column of names. Head it `label`, or choose it with --column.")
        progress.note(f"Took the taxonomy from the columns {' > '.join(repr(table.header[c]) for c in columns)}.")
    names = _names(table, columns[1]) if columns == edges else {}
    rows = _rows(table, columns, names, progress)
    if len(columns) == 1:
        return from_names([name for (name,) in rows], options, progress)
    if len(columns) > 2:
        return from_places([tuple(filter(None, row)) for row in rows], progress)
    if columns == edges and (loops := [child for parent, child in rows if parent == child]):
        raise GraphError(f"The graph has a cycle: {loops[0]} is its own parent. Leave a top's parent empty.")
    return _from_edges(rows, names)


def _rows(table: Table, columns: list[int], ids: Iterable[str], progress: Progress) -> list[Place]:
    """The distinct rows, cut down to these columns. `ids` keep their spelling wherever they are referred to."""
    spellings = Spellings()
    for id in ids:
        spellings.first(id)
    rows = {line: tuple(spellings.first(cell_name(row[c])) for c in columns) for line, row in table.rows.items()}
    counts = Counter(row for row in rows.values() if any(row))
    if not counts:
        raise GraphError(f"The chosen columns of {table.path} are empty. Its columns are {table.describe()}.")
    if respelt := spellings.respelt():
        progress.note(f"Read {listing(respelt)}.")
    if repeated := [" > ".join(filter(None, row)) for row, count in counts.items() if count > 1]:
        progress.note(f"Listed more than once, and taken once: {listing(repeated)}.")
    _report_strays(rows, progress)
    return list(counts)


def _report_strays(rows: dict[int, Place], progress: Progress) -> None:
    """Merged cells, which are saved as empty ones, and footers would otherwise join the top unnoticed."""
    tops = {row[0] for row in rows.values() if row[0] and any(row[1:])}
    if strays := [str(line) for line, row in rows.items() if any(row) and tops.isdisjoint(row)]:
        progress.note(f"No parent is given on line {listing(strays)}, so each of those starts at the top.")


def _names(table: Table, ids: int) -> dict[str, str]:
    """What to call each concept, where the table gives ids and names both."""
    names = table.find("name", "child name", "class name")
    if names is None or names == ids:
        return {}
    return {cell_name(row[ids]): cell_name(row[names]) for row in table.rows.values()}


def _from_edges(rows: list[Place], names: dict[str, str]) -> Graph:
    """The labels are what has no child, and what stands in both columns of a row (Avocado, Avocado)."""
    parents: dict[str, list[str]] = {id: [] for row in rows for id in row if id}
    for parent, child in rows:
        if parent and child and parent != child:
            parents[child].append(parent)
    priors = {parent for above in parents.values() for parent in above} - {a for a, b in rows if a == b}
    concepts = [Concept(id, names.get(id, id), parents=tuple(above)) for id, above in parents.items()]
    return rooted(concepts, [id for id in parents if id not in priors])
