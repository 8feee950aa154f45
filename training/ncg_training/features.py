"""Features of image files, computed once for each content and encoder."""

import hashlib
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ncg_sdk.arrays import Floats
from ncg_sdk.batching import Batcher
from ncg_sdk.errors import ImageError, NcgError
from ncg_sdk.images import read_bytes
from ncg_sdk.onnx_runtime import Int8Encoder
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.runtime import ImageEncoder, encode_decodable
from ncg_sdk.sessions import Device
from ncg_training.cache import cache_dir
from ncg_training.cuda import exact_encoder
from ncg_training.encoders import Exported

# Half precision moves a feature by 0.05%, and halves the disk and memory that training needs.
Halves = NDArray[np.float16]


@dataclass(frozen=True)
class Extraction:
    """`features` has a row for each path that could be read; `failures` gives the rest by position."""

    features: Halves
    failures: dict[int, ImageError]


class FeatureCache:
    """An SQLite table from an image's SHA-256 to its features. A killed run keeps what it finished."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, features BLOB NOT NULL)"
        )

    def get(self, image: bytes) -> Halves | None:
        row = self._database.execute("SELECT features FROM features WHERE image = ?", [image]).fetchone()
        return None if row is None else np.frombuffer(row[0], np.float16)

    def __contains__(self, image: bytes) -> bool:
        return bool(self._database.execute("SELECT 1 FROM features WHERE image = ?", [image]).fetchone())

    def put(self, image: bytes, features: Floats) -> None:
        row = image, features.astype(np.float16).tobytes()
        self._database.execute("INSERT OR IGNORE INTO features VALUES (?, ?)", row)


def extract_features(
    paths: Sequence[Path],
    encoder: Exported,
    device: Device = "auto",
    progress: Progress = SILENT,
    variant: Path | None = None,
) -> Extraction:
    """The features lie in a temporary file, so that a large set is paged in as it is used.

    `variant` is a reduced-precision form of the encoder to run in its place.
    """
    digests: dict[int, bytes] = {}
    failures: dict[int, ImageError] = {}
    for position, path in enumerate(progress.track(paths, "Reading images")):
        try:
            digests[position] = hashlib.sha256(read_bytes(path)).digest()
        except ImageError as error:
            failures[position] = error

    with _open_cache(f"{encoder.id}-{variant.stem}" if variant else encoder.id) as cache:
        missing = [position for position, digest in digests.items() if digest not in cache]
        if missing:
            side = encoder.preprocessing.size
            runner = Int8Encoder(variant) if variant else exact_encoder(encoder.path, side, device)
            results = _encode([paths[position] for position in missing], runner, encoder)
            for result, position in zip(progress.track(results, "Encoding images", len(missing)), missing, strict=True):
                if isinstance(result, ImageError):
                    failures[position] = result
                    del digests[position]
                else:
                    cache.put(digests[position], result)

        features = on_disk(len(digests), encoder.width)
        for row, digest in enumerate(digests.values()):
            features[row] = cache.get(digest)
    return Extraction(features, dict(sorted(failures.items())))


@contextmanager
def _open_cache(name: str) -> Iterator[FeatureCache]:
    path = cache_dir("features") / f"{name}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            yield FeatureCache(database)
    except sqlite3.Error as error:
        raise NcgError(f"Cannot use the cache {path}: {error}. Delete it, or point NCG_CACHE elsewhere.") from None


def _encode(paths: Sequence[Path], runner: ImageEncoder, encoder: Exported) -> Iterator[Floats | ImageError]:
    encode = partial(encode_decodable, runner, preprocessing=encoder.preprocessing)
    with closing(Batcher[Path, Floats](encode, runner.streams, runner.batch_size)) as batcher:
        yield from batcher.map(paths)


def on_disk(rows: int, width: int) -> Halves:
    """A zeroed array in a file that goes when the array does."""
    with tempfile.TemporaryFile(dir=cache_dir("features")) as file:
        return np.asarray(np.memmap(file, np.float16, "w+", shape=(max(rows, 1), width)))[:rows]
