"""Encoders as training uses them: exported to ONNX once, and from then on read from the cache."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import Protocol

import msgspec
import torch
from filelock import FileLock

from ncg_sdk.bundle import ENCODER, file_hash
from ncg_sdk.images import Preprocessing
from ncg_sdk.progress import SILENT, Progress
from ncg_training.backbones import Backbone, load_backbone, local_files, split_name
from ncg_training.cache import cache_dir, digest
from ncg_training.onnx_files import export_module

# Raise it when a change to the export, or to the decoder's pixels, makes cached work stale.
CACHE_VERSION = 2


class _Export(msgspec.Struct):
    id: str
    width: int
    preprocessing: Preprocessing
    files: dict[str, str]


class Exported(Protocol):
    """All that it takes to compute features and to cache them. A bundle has as much."""

    id: str
    width: int
    preprocessing: Preprocessing
    path: Path


def encoder_id(file_hashes: dict[str, str], preprocessing: Preprocessing) -> str:
    return digest([CACHE_VERSION, file_hashes, preprocessing])


class Encoder:
    """A frozen encoder. `id` stands for its weights and preprocessing, and so for its features."""

    def __init__(self, name: str, progress: Progress = SILENT) -> None:
        self.name = name
        self._progress = progress
        source = [CACHE_VERSION, split_name(name), [file_hash(path) for path in local_files(name)]]
        self.folder = cache_dir("encoders") / digest(source)
        with FileLock(self.folder.with_suffix(".lock")):
            export = self._cached_export() or self._export()
        self.id, self.width, self.preprocessing = export.id, export.width, export.preprocessing
        self.files = [self.folder / name for name in export.files]
        self.path = self.folder / ENCODER

    @cached_property
    def backbone(self) -> Backbone:
        with self._progress.step(f"Loading {self.name}"):
            return load_backbone(self.name)

    def _cached_export(self) -> _Export | None:
        try:
            export = msgspec.json.decode((self.folder / "export.json").read_bytes(), type=_Export)
            intact = all(file_hash(self.folder / name) == expected for name, expected in export.files.items())
        except OSError, msgspec.DecodeError:
            return None
        return export if intact else None

    def _export(self) -> _Export:
        backbone, size = self.backbone, self.backbone.preprocessing.size
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        example = torch.zeros(2, size, size, 3, dtype=torch.uint8)
        with self._progress.step(f"Exporting {self.name} to ONNX"):
            export_module(backbone, {"image": example}, ["features"], self.folder / ENCODER)
        files = {path.name: file_hash(path) for path in sorted(self.folder.iterdir())}
        id = encoder_id(files, backbone.preprocessing)
        export = _Export(id, backbone(example[:1]).shape[1], backbone.preprocessing, files)
        (self.folder / "export.json").write_bytes(msgspec.json.encode(export))
        return export
