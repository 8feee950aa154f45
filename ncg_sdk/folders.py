"""Finding the files under a folder that may be images, for training and for scoring."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ncg_sdk.bundle import REASONER
from ncg_sdk.errors import DataError

UNFINISHED = ".unfinished"  # Ends the name of the folder in which a scoring job keeps its progress.

_SYSTEM_JUNK = {
    *(".ds_store", ".localized", ".spotlight-v100", ".fseventsd", ".trashes", ".appledouble", "__macosx"),
    *("icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *(".directory", ".gitkeep", "@eadir", "lost+found"),
}
_NOT_IMAGES = (
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".xlsx", ".docx", ".pdf"),
    *(".xmp", ".aae", ".py", ".ipynb", ".log", ".npy", ".zip", ".tar", ".gz", ".mp4", ".mov", ".avi"),
    *(".parquet", ".tgz", ".bz2", ".xz", ".zst", ".cls", ".idx", ".npz", ".pkl", ".pyd", ".pt", ".pth"),
    *("license", "readme"),
)

LeaveOut = Callable[[str, Path], None]  # Told the reason and the path.


class Folder(NamedTuple):
    """`place` leads to it from the root. A folder that links lead to again is empty, and says what it `repeats`."""

    place: tuple[str, ...]
    path: Path
    files: list[str]
    special_files: list[str]  # Reading a pipe would hang.
    has_subfolders: bool = False
    repeats: tuple[str, ...] | None = None


def is_junk(name: str) -> bool:
    """What programs leave in a folder, which is not worth a note."""
    return name.lower() in _SYSTEM_JUNK or name.startswith("._") or name.endswith(UNFINISHED)


def may_be_image(name: str) -> bool:
    return not name.lower().endswith(_NOT_IMAGES)


def entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """What a folder holds, without the junk, in no order."""
    try:
        with os.scandir(folder) as found:
            yield from (entry for entry in found if not is_junk(entry.name))
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from None


def is_folder(entry: os.DirEntry[str]) -> bool:
    # Asked directly, a link that leads to itself would raise.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def is_bundle(folder: os.PathLike[str]) -> bool:
    """`ncg train --data .` puts its bundle among the labels."""
    return os.access(Path(folder, REASONER), os.F_OK)


def walk(root: Path, leave_out: LeaveOut) -> Iterator[Folder]:
    """Each folder once, by name, and under its real name where it has one here, however it is linked."""
    visited: dict[str, tuple[str, ...]] = {}
    pending: deque[tuple[str, ...]] = deque([()])
    while pending:
        place = pending.popleft()
        path = root.joinpath(*place)
        real = path.resolve()
        if str(real) in visited or (place and path.parent.resolve().is_relative_to(real)):
            yield Folder(place, path, [], [], repeats=visited.get(str(real), ()))
            continue
        visited[str(real)] = place
        files, special_files, subfolders = _contents(path, leave_out)
        pending.extendleft((*place, entry.name) for entry in reversed(subfolders) if not entry.is_symlink())
        pending.extend((*place, entry.name) for entry in subfolders if entry.is_symlink())
        yield Folder(place, path, files, special_files, bool(subfolders))


def _contents(folder: Path, leave_out: LeaveOut) -> tuple[list[str], list[str], list[os.DirEntry[str]]]:
    files: list[str] = []
    special_files: list[str] = []
    subfolders = []
    for entry in entries(folder):
        if not is_folder(entry):
            (files if _is_file(entry) else special_files).append(entry.name)
        elif entry.name.startswith("."):
            leave_out("hidden folders", folder / entry.name)
        elif is_bundle(entry):
            leave_out("bundles", folder / entry.name)
        else:
            subfolders.append(entry)
    return sorted(files), sorted(special_files), sorted(subfolders, key=lambda entry: entry.name)


def _is_file(entry: os.DirEntry[str]) -> bool:
    """A broken link counts, so that it is reported with the broken images."""
    return Path(entry).is_file() or not Path(entry).exists() if entry.is_symlink() else entry.is_file()
