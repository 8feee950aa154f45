"""Concept graphs from whatever people have: folders, tables, outlines or just names."""

import os
from pathlib import Path

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import FILE_NAME, READY_GRAPHS, Graph
from ncg_sdk.names import listing
from ncg_sdk.progress import SILENT, Progress
from ncg_training.datasets import Dataset
from ncg_training.datasets.folders import read_folders
from ncg_training.datasets.labels import concept_ids
from ncg_training.graphs.folders import from_folders
from ncg_training.graphs.name_list import from_names
from ncg_training.graphs.options import Options, parse_senses
from ncg_training.graphs.outline import from_outline
from ncg_training.graphs.table import from_table

__all__ = ["Options", "build_graph", "graph_or_bundle", "parse_senses", "training_graph"]

_TABLES = (".csv", ".tsv")


def build_graph(source: str | list[str], options: Options | None = None, progress: Progress = SILENT) -> Graph:
    """The graph that `source` stands for: a ready name, a file, a folder, or the labels' names."""
    options = options or Options()
    if isinstance(source, list):
        return from_names(source, options, progress)
    path = Path(source)
    suffix = path.suffix.lower()
    if options.columns and suffix not in _TABLES:
        raise GraphError(f"--column chooses among the columns of a .csv or .tsv file, and {source} is not one.")
    if source in READY_GRAPHS or suffix == ".json" or _exists(path / FILE_NAME):
        return Graph.load(source)
    if not source or not _exists(path):
        if "," in source and suffix not in (*_TABLES, ".txt"):
            return from_names([name for typed in source.split(",") if (name := typed.strip())], options, progress)
        raise GraphError(
            f"There is no graph {source!r}. Give a file, a folder, names with commas between them, "
            f"or one of {', '.join(READY_GRAPHS)}."
        )
    if path.is_dir():
        return from_folders(read_folders(path, progress), options, progress)
    return (from_table if suffix in _TABLES else from_outline)(path, options, progress)


def graph_or_bundle(source: str | None, bundle: Path, progress: Progress = SILENT) -> Graph:
    """The graph that `source` stands for or, without one, the bundle's."""
    if source is not None:
        return build_graph(source, progress=progress)
    if not _exists(bundle / FILE_NAME):
        raise GraphError(f"There is no bundle in {bundle}. Give one with --bundle, or a graph, as in --graph imagenet.")
    return Graph.load(bundle)


def training_graph(source: str | None, dataset: Dataset | None, progress: Progress = SILENT) -> Graph:
    """The graph that `ncg train` uses. Every label of the dataset is one of its labels."""
    if dataset is None:
        return build_graph("imagenet" if source is None else source, progress=progress)
    graph = from_folders(dataset, Options(), progress) if source is None else build_graph(source, progress=progress)
    labels = set(graph.labels)
    priors = {id: name for name, id in concept_ids(graph, dataset.labels).items() if id not in labels}
    if not priors:
        return graph
    progress.note(f"These have images of their own, so they are labels too: {listing(list(priors.values()))}.")
    return Graph(graph.concepts, [*graph.labels, *priors], graph.notice)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a list of names too long for a path.)
