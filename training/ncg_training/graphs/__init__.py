"""Concept graphs from whatever people have: folders, tables, outlines or just names."""

import os
from pathlib import Path

from ncg_sdk.errors import GraphError
from ncg_sdk.graph import READY_GRAPHS, Graph
from ncg_sdk.names import listing
from ncg_training.datasets import Dataset
from ncg_training.datasets.folders import read_folders
from ncg_training.datasets.labels import concept_ids
from ncg_training.graphs.folders import from_folders
from ncg_training.graphs.name_list import from_names
from ncg_training.graphs.options import Options
from ncg_training.graphs.outline import from_outline
from ncg_training.graphs.table import from_table
from ncg_training.progress import SILENT, Progress

__all__ = ["Options", "build_graph", "training_graph"]


def build_graph(source: str, options: Options | None = None, progress: Progress = SILENT) -> Graph:
    """The graph that `source` stands for: a ready name, a file, a folder, or names with commas between."""
    options = options or Options()
    path = Path(source)
    suffix = path.suffix.lower()
    if source in READY_GRAPHS or suffix == ".json" or os.path.isfile(path / "graph.json"):  # noqa: PTH113
        return Graph.load(source)
    if not source or not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long list of names.)
        if "," not in source or suffix in (".csv", ".tsv", ".txt"):
            raise GraphError(
                f"There is no graph {source!r}. Give a file, a folder, names with commas between them, "
                f"or one of {', '.join(READY_GRAPHS)}."
            )
        return from_names([name for typed in source.split(",") if (name := typed.strip())], options, progress)
    if path.is_dir():
        return from_folders(read_folders(path, progress), options, progress)
    return (from_table if suffix in (".csv", ".tsv") else from_outline)(path, options, progress)


def training_graph(source: str | None, dataset: Dataset | None, progress: Progress = SILENT) -> Graph:
    """The graph that `ncg train` uses. Every label of the dataset is one of its labels."""
    if dataset is None:
        return build_graph("imagenet" if source is None else source, progress=progress)
    graph = (
        from_folders(dataset, Options(), progress)
        if source is None
        else build_graph(source, progress=progress)
    )
    labels = set(graph.labels)
    priors = {id: name for name, id in concept_ids(graph, dataset.labels).items() if id not in labels}
    if not priors:
        return graph
    progress.note(
        f"These have images of their own, so they are labels too: {listing(list(priors.values()))}."
    )
    return Graph(graph.concepts, [*graph.labels, *priors], graph.notice)
