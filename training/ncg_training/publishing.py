"""Putting a bundle in place in one step, and never over anything else."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from ncg_sdk.bundle import MANIFEST
from ncg_sdk.errors import BundleError
from ncg_sdk.names import listing

_LITTER = {".DS_Store", "Thumbs.db"}


class _Inventory(msgspec.Struct):
    """Enough of a manifest to recognise a bundle of any version, even a damaged one."""

    format_version: int
    encoder: dict[str, object]
    files: dict[str, str]


@contextmanager
def publishing(destination: Path) -> Iterator[Path]:
    """An empty folder that becomes `destination` if the block succeeds. Until then, `destination` is untouched."""
    target = destination.resolve()
    _check_replaceable(target)
    workshop = target.with_name(f".{target.name}.partial")
    staged, previous = workshop / "bundle", workshop / "previous"
    try:
        workshop.mkdir(parents=True, exist_ok=True)
        lock = FileLock(workshop / "lock").acquire(blocking=False)
    except Timeout:
        raise BundleError(f"Another run is writing {destination}. Wait for it, or name another folder.") from None
    except OSError as error:
        raise BundleError(f"Cannot write in {target.parent}: {error.strerror}. Name another folder.") from None
    try:
        with lock:
            _clear(staged, previous, target)  # After a killed run.
            staged.mkdir()
            try:
                yield staged
                _flush(staged)
                _check_replaceable(target)
                _replace(staged, previous, target)
            finally:
                _clear(staged, previous, target)
    finally:
        if not previous.exists():
            shutil.rmtree(workshop, ignore_errors=True)


def _check_replaceable(target: Path) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise BundleError(f"{target} is a file, so it will not be replaced. Name a folder with --bundle.")
    if os.path.ismount(target) or target == Path.cwd():
        raise BundleError(f"{target} is in use, so it cannot be replaced in one step. Name a folder inside it.")
    present = {path.name for path in target.iterdir()} - _LITTER
    if not present:
        return
    try:
        inventory = msgspec.json.decode((target / MANIFEST).read_bytes(), type=_Inventory)
    except OSError, msgspec.DecodeError:
        raise BundleError(
            f"{target} is not a bundle, so it will not be replaced. Name a new or empty folder."
        ) from None
    if foreign := sorted(present - {MANIFEST, *inventory.files}):
        raise BundleError(
            f"Replacing {target} would delete {listing(foreign)}, which is no part of the bundle. "
            "Move it, or name another folder."
        )


def _replace(staged: Path, previous: Path, target: Path) -> None:
    if target.exists():
        if _exchange(staged, target):
            return
        target.rename(previous)
    staged.rename(target)


def _clear(staged: Path, previous: Path, target: Path) -> None:
    if previous.exists() and not target.exists():  # Stopped between the two renames.
        previous.rename(target)
    for folder in (staged, previous):
        shutil.rmtree(folder, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders atomically, where the system and the file system can."""
    if sys.platform == "win32":
        return False
    libc, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    swap, at_cwd = 2, -100
    if hasattr(libc, "renameat2"):
        return bool(libc.renameat2(at_cwd, a, at_cwd, b, swap) == 0)
    return hasattr(libc, "renamex_np") and libc.renamex_np(a, b, swap) == 0


def _flush(folder: Path) -> None:
    """Otherwise a power cut could keep the rename and lose the content."""
    for path in folder.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
