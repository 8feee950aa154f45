"""Where work that need not be repeated is kept."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
import platformdirs

from ncg_sdk.errors import NcgError


def cache_dir(kind: str) -> Path:
    """A folder under `$NCG_CACHE`, or else under the user's cache. Deleting it loses only time."""
    folder = Path(os.environ.get("NCG_CACHE") or platformdirs.user_cache_dir("ncg"), kind)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise NcgError(f"Cannot make the cache {folder}: {error.strerror}. Point NCG_CACHE elsewhere.") from None
    return folder


def digest(value: object) -> str:
    """A file name that stands for any value that JSON can hold."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:24]


def cached_file(path: Path, write: Callable[[Path], object]) -> Path:
    """`path`, made by `write` unless it is there already. It appears whole or not at all."""
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch, path.name))
            Path(scratch, path.name).replace(path)
    return path
