"""The concept graph: labels, their ancestors, and edges from the general to the specific."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from importlib import resources
from pathlib import Path
from typing import Annotated, Self

import msgspec
import numpy as np

from ncg_sdk.arrays import Flags, Indices
from ncg_sdk.bundle_files import read_small, reading
from ncg_sdk.errors import GraphError
from ncg_sdk.names import NameIndex, listing
from ncg_sdk.text import is_utf8
from ncg_sdk.text_files import read_text

FORMAT_VERSION = 1
READY_GRAPHS = ("imagenet", "bird")
FILE_NAME = "graph.json"
MAX_LEVELS = 100
MAX_MIB = 32


class Concept(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A node. Whatever is this concept is also each of its `parents`, which are given by id."""

    id: Annotated[str, msgspec.Meta(min_length=1)]
    name: str = ""
    synonyms: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()


class GraphFile(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A concept graph. `labels` are the ids of the concepts that an image can be classified as."""

    format_version: Annotated[int, msgspec.Meta(ge=1, le=FORMAT_VERSION)]
    notice: str = ""
    concepts: list[Concept]
    labels: list[str]


class Graph:
    """An immutable DAG whose concepts are sorted by level, so each level is one slice of them.

    Arrays over concepts, labels and edges follow the order of `concepts`, `labels` and `edges`.
    """

    def __init__(self, concepts: Iterable[Concept], labels: Iterable[str], notice: str = "") -> None:
        given = [c if c.name else msgspec.structs.replace(c, name=c.id) for c in concepts]
        self.labels = tuple(labels)
        self.notice = notice
        _check_references(given, self.labels)
        level = _levels(given)
        self.concepts = tuple(sorted(given, key=lambda concept: level[concept.id]))
        self.index = {concept.id: i for i, concept in enumerate(self.concepts)}
        self.parents = [[self.index[parent] for parent in concept.parents] for concept in self.concepts]
        self.label_nodes: Indices = np.array([self.index[label] for label in self.labels])
        ends = np.bincount(list(level.values())).cumsum().tolist()
        self.levels = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @classmethod
    def from_json(cls, data: bytes | str, source: str = "The graph") -> Self:
        try:
            file = msgspec.json.decode(data, type=GraphFile)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            cause = _with_line(str(error), data)
            raise GraphError(f"{source} is not a graph file that this release can read: {cause}.") from None
        return cls(file.concepts, file.labels, file.notice)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> Self:
        """A ready graph by its name, a JSON file by its path, or the graph of a bundle by its folder."""
        if source in READY_GRAPHS:
            return cls.from_json((resources.files("ncg_sdk.ready_graphs") / f"{source}.json").read_bytes())
        if os.path.isdir(source):  # noqa: PTH112 (It never raises.)
            return cls.of_bundle(Path(source))
        return cls.from_json(read_text(source, GraphError, MAX_MIB), os.fspath(source))

    @classmethod
    def of_bundle(cls, folder: Path) -> Self:
        with reading(folder / FILE_NAME) as file:
            return cls.from_json(read_small(file, MAX_MIB).removeprefix(codecs.BOM_UTF8), "it")

    def to_json(self) -> bytes:
        """JSON with one concept to a line, so that it reads and diffs well."""
        file = GraphFile(
            format_version=FORMAT_VERSION,
            notice=self.notice,
            concepts=list(self.concepts),
            labels=list(self.labels),
        )
        # Inside a string the quotes would be escaped, so these match structure only.
        return (
            msgspec.json.encode(file).replace(b'{"id":', b'\n{"id":').replace(b'],"labels":', b'\n],"labels":') + b"\n"
        )

    def save(self, path: Path, replace: bool = False) -> None:
        try:
            with path.open("wb" if replace else "xb") as file:
                file.write(self.to_json())
        except FileExistsError:
            raise GraphError(f"{path} already exists. Choose another file, or replace it with --force.") from None
        except OSError as error:
            raise GraphError(f"Cannot write {path}: {error.strerror}. Choose another file.") from None

    def find(self, name: str) -> int:
        """The index of the one concept with this id, name or synonym."""
        return self.index[name] if name in self.index else self.index[self.names.resolve(name).id]

    @cached_property
    def names(self) -> NameIndex:
        return NameIndex(self.concepts)

    @cached_property
    def edges(self) -> Indices:
        """`[edges, 2]` of parent and child, sorted by child."""
        pairs = [(parent, child) for child, parents in enumerate(self.parents) for parent in parents]
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)

    @cached_property
    def first_edge(self) -> list[int]:
        """Concept `j` receives the edges from `first_edge[j]` up to `first_edge[j + 1]`."""
        return [0, *np.cumsum([len(parents) for parents in self.parents]).tolist()]

    @cached_property
    def priors(self) -> Indices:
        """The concepts that are not labels."""
        return np.setdiff1d(np.arange(len(self.concepts)), self.label_nodes)

    @cached_property
    def has_children(self) -> Flags:
        """True for the priors, and for any label that lies above another."""
        return self.flags(self.edges[:, 0])

    def flags(self, concepts: Iterable[int]) -> Flags:
        """`[concepts]`, true for these. It is read-only, so that threads can share it."""
        flags = np.zeros(len(self.concepts), dtype=bool)
        flags[list(concepts)] = True
        flags.setflags(write=False)
        return flags

    def spelling(self, concept: int) -> str:
        """The concept's name where that names no other, or else its id."""
        found = self.concepts[concept]
        return found.name if self.names.matches(found.name) == [found] else found.id

    def lineage(self, concept: int) -> list[int]:
        """A concept and all its ancestors, general first."""
        found, frontier = {concept}, {concept}
        while frontier := {parent for node in frontier for parent in self.parents[node]} - found:
            found |= frontier
        return sorted(found)

    @cached_property
    def membership(self) -> Indices:
        """`[pairs, 2]` of each concept and each label at or below it, sorted by concept."""
        lineages = [self.lineage(node) for node in self.label_nodes.tolist()]
        concepts = np.array([concept for lineage in lineages for concept in lineage])
        labels = np.repeat(np.arange(len(lineages)), [len(lineage) for lineage in lineages])
        return np.stack([concepts, labels], axis=1)[concepts.argsort(kind="stable")]

    def labels_under(self, concept: int) -> Indices:
        """The positions in `labels` of those at or below a concept."""
        return self._labels_under[concept]

    @cached_property
    def _labels_under(self) -> list[Indices]:
        concepts, labels = self.membership.T
        return np.split(np.ascontiguousarray(labels), np.flatnonzero(np.diff(concepts)) + 1)


def json_schema() -> bytes:
    """The JSON Schema of a graph file, as `graphs/graph.schema.json` holds it."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(GraphFile)}
    return msgspec.json.format(msgspec.json.encode(schema)) + b"\n"


def _with_line(message: str, data: bytes | str) -> str:
    """The parser counts bytes, and an editor counts lines."""
    if not (match := re.search(r"\(byte (\d+)\)$", message)):
        return message
    line = (data if isinstance(data, bytes) else data.encode()).count(b"\n", 0, int(match[1])) + 1
    return f"{message[: match.start()]}on line {line}"


def _check_references(concepts: list[Concept], labels: tuple[str, ...]) -> None:
    ids = [concept.id for concept in concepts]
    edges = [f"{parent} > {concept.id}" for concept in concepts for parent in concept.parents]
    for kind, items in [("concept", ids), ("label", labels), ("edge", edges)]:
        if repeated := [item for item, count in Counter(items).items() if count > 1]:
            raise GraphError(f"The graph repeats the {kind} {listing(repeated)}. List each once.")
    if garbled := [ascii(id) for id in ids if not id or not is_utf8(id)]:
        raise GraphError(f"The name {listing(garbled)} is empty or not valid UTF-8. Rename it.")
    if not labels:
        raise GraphError("The graph has no labels. List the ids of the concepts to classify into.")
    used = {*labels, *(parent for concept in concepts for parent in concept.parents)}
    if unknown := sorted(used - set(ids)):
        raise GraphError(f"The graph refers to {listing(unknown)}, which it does not list as a concept.")
    if barren := [id for id in ids if id not in used]:
        raise GraphError(f"No label lies at or below {listing(barren)}. Make it a label or remove it.")


def _levels(concepts: list[Concept]) -> dict[str, int]:
    """Each concept's longest distance from a root."""
    parents = {concept.id: concept.parents for concept in concepts}
    level: dict[str, int] = {}
    try:
        for id in TopologicalSorter(parents).static_order():
            level[id] = 1 + max((level[parent] for parent in parents[id]), default=-1)
            if level[id] >= MAX_LEVELS:
                raise GraphError(f"The graph is over {MAX_LEVELS} levels deep at {id}. Flatten it.")
    except CycleError as error:
        raise GraphError(f"The graph has a cycle: {' > '.join(error.args[1])}. Remove one edge.") from None
    return level
