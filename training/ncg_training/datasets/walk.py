"""Finding the files under a folder that may be images."""

import os
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

from ncg_sdk.bundle import REASONER
from ncg_sdk.errors import DataError
from ncg_training.datasets.dataset import Place

_SYSTEM_JUNK = {
    *(".ds_store", ".localized", ".spotlight-v100", ".fseventsd", ".trashes", ".appledouble", "__macosx"),
    *("icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *(".directory", ".gitkeep", "@eadir", "lost+found"),
}
_NOT_IMAGES = (
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".xlsx", ".docx", ".pdf"),
    *(".xmp", ".aae", ".py", ".ipynb", ".log", ".npy", ".zip", ".tar", ".gz", ".mp4", ".mov", ".avi"),
    *("license", "readme"),
)


@dataclass
class Tree:
    """The labels under one folder.

    `images` holds each folder that is a label. `aliases` are further places of those, made by links.
    `left_out` gives the paths that are not used, by the reason.
    """

    images: dict[Place, list[Path]] = field(default_factory=dict)
    aliases: list[Place] = field(default_factory=list)
    left_out: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What a folder holds, by name, without what operating systems leave in it."""
    try:
        with os.scandir(folder) as found:
            kept = [e for e in found if e.name.lower() not in _SYSTEM_JUNK and not e.name.startswith("._")]
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away.") from None
    return sorted(kept, key=lambda entry: entry.name)


def is_folder(entry: os.DirEntry[str]) -> bool:
    # Asked directly, a link that leads to itself would raise.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def is_bundle(entry: os.DirEntry[str]) -> bool:
    """`ncg train --data .` puts its bundle among the labels."""
    return os.access(Path(entry, REASONER), os.F_OK)


def walk(root: Path) -> Tree:
    """Visit each folder once, under its real name where it has one here, however it is linked."""
    tree = Tree()
    visited: dict[Path, Place] = {}
    pending: deque[Place] = deque([()])
    while pending:
        place = pending.popleft()
        folder = root.joinpath(*place)
        real = folder.resolve()
        if real in visited and visited[real] in tree.images and visited[real][-1] == place[-1]:
            tree.aliases.append(place)
        elif real in visited or (place and folder.parent.resolve().is_relative_to(real)):
            tree.left_out["links that loop or repeat a folder"].append(folder)
        else:
            visited[real] = place
            for subfolder in _visit(folder, place, tree):
                (pending.append if subfolder.is_symlink() else pending.appendleft)((*place, subfolder.name))
    tree.images = dict(sorted(tree.images.items()))
    return tree


def _visit(folder: Path, place: Place, tree: Tree) -> list[os.DirEntry[str]]:
    """Record one folder's files, and return its subfolders."""
    images: list[Path] = []
    others: list[Path] = []
    subfolders = []
    for entry in entries(folder):
        if not is_folder(entry):
            (images if _may_be_image(entry) else others).append(folder / entry.name)
        elif entry.name.startswith("."):
            tree.left_out["hidden folders"].append(folder / entry.name)
        elif is_bundle(entry):
            tree.left_out["bundles"].append(folder / entry.name)
        else:
            subfolders.append(entry)
    tree.left_out["files that are not images"] += others
    if not place:
        tree.left_out["files outside any label's folder"] += images
    elif images or not (subfolders or others):
        tree.images[place] = images
    elif not subfolders:
        tree.left_out["folders that hold files but no images"].append(folder)
    return subfolders


def _may_be_image(entry: os.DirEntry[str]) -> bool:
    """A broken link counts, so that it is reported with the broken images. Reading a pipe would hang."""
    if entry.name.lower().endswith(_NOT_IMAGES):
        return False
    return Path(entry).is_file() or not Path(entry).exists() if entry.is_symlink() else entry.is_file()
