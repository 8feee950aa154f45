"""Matching a dataset's labels to a graph's concepts."""

from collections.abc import Iterable

import numpy as np

from ncg_sdk.arrays import Indices
from ncg_sdk.errors import DataError
from ncg_sdk.graph import Graph
from ncg_sdk.names import leading_wnid, listing
from ncg_training.datasets.dataset import Split


def label_indices(graph: Graph, split: Split) -> Indices:
    """Each image's position in `graph.labels`."""
    ids = concept_ids(graph, dict.fromkeys(split.labels))
    position = {id: i for i, id in enumerate(graph.labels)}
    if priors := [name for name, id in ids.items() if id not in position]:
        raise DataError(
            f"The graph has {listing(priors)} above its labels, not among them. "
            "Sort those images into labels, or train with them."
        )
    return np.array([position[ids[label]] for label in split.labels], dtype=np.int64)


def concept_ids(graph: Graph, names: Iterable[str]) -> dict[str, str]:
    """The id of the concept that each name means. A label is preferred to a prior of the same name."""
    labels = set(graph.labels)
    ids, missing = {}, []
    for name in names:
        id = name if name in graph.index else leading_wnid(name)
        matches = [graph.concepts[graph.index[id]]] if id in graph.index else graph.names.matches(name)
        matches = [concept for concept in matches if concept.id in labels] or matches
        if len(matches) > 1:
            candidates = listing([graph.names.describe(concept) for concept in matches])
            raise DataError(f"The label {name!r} could be any of {candidates}. Rename it to the id of one.")
        if matches:
            ids[name] = matches[0].id
        else:
            missing.append(name)
    if missing:
        similar = graph.names.suggest(missing[0], most=1)
        hint = f" (is {missing[0]!r} the graph's {similar[0]!r}?)" if similar else ""
        raise DataError(
            f"The graph lacks the label {listing([repr(name) for name in missing])}{hint}. "
            "Rename each to match the graph, or add it to the graph."
        )
    return ids
