"""Opening a bundle, and refusing one that is not as it was written or that could do harm."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec

from ncg_sdk.bundle_files import damaged, read_small, reading
from ncg_sdk.bundle_files import file_hash as file_hash
from ncg_sdk.errors import BundleError
from ncg_sdk.familiarity import Familiarity
from ncg_sdk.graph import Graph
from ncg_sdk.manifest import FORMAT_VERSION, Manifest, content_id
from ncg_sdk.onnx_checks import check_model, signatures
from ncg_sdk.text import is_utf8, printable

MANIFEST = "manifest.json"
GRAPH = "graph.json"
EDGES = "edges.json"
WEIGHTS = "weights.safetensors"
ENCODER = "encoder.onnx"
REASONER = "reasoner.onnx"
ANYTHING_STATED = "anything_stated"  # The condition of the reasoner's `If`. Its first branch is right for any input.
MODEL = "model.onnx"
PROBE = "probe.png"
FAMILIARITY = "familiarity.npz"

_MAX_RECORD_MIB, _MAX_EDGES_MIB = 1, 128
_MAX_NESTING = 16


class Edge(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row of `edges.json`, `psm.json` or `drl.json`. Rows follow the graph's order of edges."""

    parent: str
    child: str
    weight: float
    standard_error: float | None = None


@dataclass(frozen=True)
class Bundle:
    """A folder whose files match its manifest and agree with each other.

    Anyone can recompute the hashes, so content is checked too: whatever loads one of its ONNX files reads only
    the bundle's own weights, and meets only operators that compute.
    """

    path: Path
    manifest: Manifest
    graph: Graph
    edges: list[Edge]
    _familiarity: Familiarity | None = field(default=None, repr=False, compare=False)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        folder = Path(path)
        manifest = read_manifest(folder)
        if not is_utf8(str(folder)):
            raise BundleError(
                f"The path {printable(str(folder))} is not valid UTF-8, and ONNX files cannot be loaded from such a "
                "path. Rename the folder, or give a symbolic link to it."
            )
        _check_hashes(folder, manifest)
        graph = Graph.of_bundle(folder)
        edges = _read_edges(folder, graph)
        _check_models(folder, manifest, graph)
        _check_known_answers(folder, manifest)
        return cls(folder, manifest, graph, edges, _read_familiarity(folder, manifest, graph))

    def familiarity(self) -> Familiarity | None:
        return self._familiarity

    def check_not_replaced(self) -> None:
        """For after opening files by path: training may have swapped the folder since they were verified."""
        if read_manifest(self.path).id != self.manifest.id:
            raise BundleError(f"The bundle {self.path} was replaced while it was being read. Try again.")


def read_manifest(folder: Path) -> Manifest:
    if not os.path.lexists(folder / MANIFEST):
        why = (
            f"{folder} has no {MANIFEST}, so it is not a bundle"
            if os.path.lexists(folder)
            else f"There is no bundle at {folder}"
        )
        raise BundleError(f"{why}. Name another with --bundle, or make one with `ncg train`.")
    with reading(folder / MANIFEST) as file:
        fields = msgspec.json.decode(read_small(file, _MAX_RECORD_MIB), type=dict[str, Any])
        if isinstance(version := fields.get("format_version"), int) and version > FORMAT_VERSION:
            raise BundleError(
                f"The bundle {folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade ncg-sdk."
            )
        _check_nesting(fields, _MAX_NESTING)
        manifest = msgspec.convert(fields, Manifest)
        if manifest.id != content_id(fields):
            raise damaged(file, "has been changed")
    return manifest


def _check_nesting(value: object, levels: int) -> None:
    """What only just fits the stack here would overflow it wherever the manifest is shown."""
    if isinstance(value, dict | list):
        if not levels:
            raise ValueError("it is nested too deeply")
        for item in value.values() if isinstance(value, dict) else value:
            _check_nesting(item, levels - 1)


def _check_hashes(folder: Path, manifest: Manifest) -> None:
    def check(name: str) -> None:
        with reading(folder / name) as file:
            if file_hash(file) != manifest.files[name]:
                raise damaged(file, "has been changed or cut short")

    needed = {GRAPH, EDGES, ENCODER, REASONER, MODEL}.union(
        *({PROBE, variant.file, variant.known_answer} for variant in manifest.encoder.variants)
    )
    if unlisted := needed - manifest.files.keys():
        raise damaged(folder / min(unlisted), "is not in the manifest")
    with ThreadPoolExecutor() as pool:
        list(pool.map(check, manifest.files))


def _read_edges(folder: Path, graph: Graph) -> list[Edge]:
    with reading(folder / EDGES) as file:
        edges = msgspec.json.decode(read_small(file, _MAX_EDGES_MIB), type=list[Edge])
        expected = [(parent, concept.id) for concept in graph.concepts for parent in concept.parents]
        if [(edge.parent, edge.child) for edge in edges] != expected:
            raise ValueError(f"its rows are not the edges of {GRAPH}, in their order")
    return edges


def _check_models(folder: Path, manifest: Manifest, graph: Graph) -> None:
    encoder, reasoner, joined = signatures(manifest, graph)
    for name in manifest.files:
        if name.endswith(".onnx"):
            with reading(folder / name) as file:
                check_model(file, manifest.files, {REASONER: reasoner, MODEL: joined}.get(name, encoder))


def _check_known_answers(folder: Path, manifest: Manifest) -> None:
    width = manifest.encoder.width
    for variant in manifest.encoder.variants:
        with reading(folder / variant.known_answer) as file:
            if len(msgspec.json.decode(read_small(file, _MAX_RECORD_MIB), type=list[float])) != width:
                raise ValueError(f"it should hold {width} features")


def _read_familiarity(folder: Path, manifest: Manifest, graph: Graph) -> Familiarity | None:
    if FAMILIARITY not in manifest.files:
        return None
    with reading(folder / FAMILIARITY) as file:
        return Familiarity.load(file, len(graph.labels), manifest.encoder.width)
