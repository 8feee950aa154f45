"""Which of the folders under a root are labels."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ncg_sdk import folders
from ncg_training.datasets.dataset import Place


@dataclass
class Tree:
    """The labels under one folder.

    `images` holds each folder that is a label. `aliases` are further places of those, made by links.
    `left_out` gives the paths that are not used, by the reason.
    """

    images: dict[Place, list[Path]] = field(default_factory=dict)
    aliases: list[Place] = field(default_factory=list)
    left_out: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


def walk(root: Path) -> Tree:
    tree = Tree()
    for folder in folders.walk(root, lambda reason, path: tree.left_out[reason].append(path)):
        if folder.repeats is None:
            _record(folder, tree)
        elif folder.repeats in tree.images and folder.repeats[-1] == folder.place[-1]:
            tree.aliases.append(folder.place)
        else:
            tree.left_out["links that loop or repeat a folder"].append(folder.path)
    tree.images = dict(sorted(tree.images.items()))
    return tree


def _record(folder: folders.Folder, tree: Tree) -> None:
    images = [folder.path / name for name in folder.files if folders.may_be_image(name)]
    others = [name for name in folder.files if not folders.may_be_image(name)] + folder.special_files
    tree.left_out["files that are not images"] += [folder.path / name for name in others]
    if not folder.place:
        tree.left_out["files outside any label's folder"] += images
    elif images or not (folder.has_subfolders or others):
        tree.images[folder.place] = images
    elif not folder.has_subfolders:
        tree.left_out["folders that hold files but no images"].append(folder.path)
