"""Opening a bundle, and refusing one that is not as it was written."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from ncg_sdk.errors import BundleError
from ncg_sdk.familiarity import Familiarity
from ncg_sdk.graph import Graph
from ncg_sdk.manifest import FORMAT_VERSION, Manifest, content_id

MANIFEST = "manifest.json"
GRAPH = "graph.json"
EDGES = "edges.json"
WEIGHTS = "weights.safetensors"
ENCODER = "encoder.onnx"
REASONER = "reasoner.onnx"
MODEL = "model.onnx"
PROBE = "probe.png"
FAMILIARITY = "familiarity.npz"

_REPAIR = "Copy the bundle again, or make a new one with `ncg train`."


class Edge(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row of `edges.json`, `psm.json` or `drl.json`. Rows follow the graph's order of edges."""

    parent: str
    child: str
    weight: float
    standard_error: float | None = None


@dataclass(frozen=True)
class Bundle:
    """A folder whose every file has been checked against its manifest."""

    path: Path
    manifest: Manifest
    graph: Graph
    edges: list[Edge]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        folder = Path(path)
        manifest = read_manifest(folder)
        needed = {GRAPH, EDGES, ENCODER, REASONER}.union(
            *({PROBE, variant.file, variant.known_answer} for variant in manifest.encoder.variants)
        )
        if unlisted := needed - manifest.files.keys():
            raise _damaged(folder, min(unlisted), "is not in the manifest")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda item: _verify(folder, *item), manifest.files.items()))
        try:
            edges = msgspec.json.decode((folder / EDGES).read_bytes(), type=list[Edge])
        except msgspec.DecodeError as error:
            raise _damaged(folder, EDGES, f"is invalid ({error})") from None
        return cls(folder, manifest, Graph.load(folder / GRAPH), edges)

    def familiarity(self) -> Familiarity | None:
        return Familiarity.load(self.path / FAMILIARITY) if FAMILIARITY in self.manifest.files else None

    def check_not_replaced(self) -> None:
        """For after opening files by path: training may have swapped the folder since they were verified."""
        if read_manifest(self.path).id != self.manifest.id:
            raise BundleError(f"The bundle {self.path} was replaced while it was being read. Try again.")


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        why = (
            f"{folder} has no {MANIFEST}, so it is not a bundle"
            if folder.exists()
            else f"There is no bundle at {folder}"
        )
        raise BundleError(f"{why}. Name another with --bundle, or make one with `ncg train`.")
    try:
        fields = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict[str, Any])
        if isinstance(version := fields.get("format_version"), int) and version > FORMAT_VERSION:
            raise BundleError(
                f"The bundle {folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade ncg-sdk."
            )
        manifest = msgspec.convert(fields, Manifest)
    except (OSError, msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise _damaged(folder, MANIFEST, f"cannot be read ({error})") from None
    if manifest.id != content_id(fields):
        raise _damaged(folder, MANIFEST, "has been changed")
    return manifest


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _verify(folder: Path, name: str, expected: str) -> None:
    if not (folder / name).is_file():
        raise _damaged(folder, name, "is missing")
    try:
        if file_hash(folder / name) != expected:
            raise _damaged(folder, name, "has been changed or cut short")
    except OSError as error:
        raise _damaged(folder, name, f"cannot be read ({error.strerror})") from None


def _damaged(folder: Path, name: str, problem: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {name} {problem}. {_REPAIR}")
