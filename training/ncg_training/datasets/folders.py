"""A folder with a subfolder for each label, or a root that holds such a folder for each split."""

from collections import Counter
from pathlib import Path

from ncg_sdk.errors import DataError
from ncg_sdk.folders import entries, is_bundle, is_folder
from ncg_sdk.names import listing, normalise
from ncg_sdk.progress import Progress
from ncg_training.datasets.dataset import Dataset, Place, Split, split_named
from ncg_training.datasets.walk import Tree, walk


def read_folders(root: Path, progress: Progress) -> Dataset:
    trees = {split: walk(folder) for split, folder in _split_folders(root, progress).items()}
    for tree in trees.values():
        _report_left_out(tree, root, progress)
    train = trees.get("train", Tree())
    held_out = {name: _split(tree) for name, tree in trees.items() if name != "train" and any(tree.images.values())}

    # A label may sit elsewhere in another split. The first split that has it says where it belongs.
    places: list[Place] = []
    for tree in trees.values():
        known = {normalise(place[-1]) for place in places}
        places += [place for place in [*tree.images, *tree.aliases] if normalise(place[-1]) not in known]
    trained = {normalise(place[-1]) for place, images in train.images.items() if images}
    if trained and (empty := [place[-1] for place in places if normalise(place[-1]) not in trained]):
        progress.note(f"No training images for {listing(empty)}. Add some, or remove what is not a label.")

    folders_named = Counter(place[-1] for place in train.images)
    namesakes = [place for place in train.images if folders_named[place[-1]] > 1]
    return Dataset(_split(train), held_out.get("val"), held_out.get("test"), places, namesakes)


def _split_folders(root: Path, progress: Progress) -> dict[str, Path]:
    """The folder of each split, train first. Beside `car/` and `bus/`, a `train/` is only a label."""
    folders = _subfolders(root)
    if len(folders) == 1 and _are_splits(inner := _subfolders(folders[0])):
        folders = inner  # An archive unpacked into a folder of its own.
    if not _are_splits(folders):
        return {"train": root}
    splits: dict[str, Path] = {}
    for folder in folders:
        if (split := split_named(folder.name)) is None:
            progress.note(f"Left out {folder}: it lies beside the splits, and is not one of them.")
        elif splits.setdefault(split, folder) != folder:
            raise DataError(f"Both {splits[split]} and {folder} are the {split} split. Keep one.")
    return {split: splits[split] for split in ("train", "val", "test") if split in splits}


def _subfolders(folder: Path) -> list[Path]:
    visible = (entry for entry in entries(folder) if not entry.name.startswith("."))
    return sorted(Path(entry) for entry in visible if is_folder(entry) and not is_bundle(entry))


def _are_splits(folders: list[Path]) -> bool:
    count = sum(split_named(folder.name) is not None for folder in folders)
    return count > 1 or count == len(folders) == 1


def _split(tree: Tree) -> Split:
    paths = [path for images in tree.images.values() for path in images]
    return Split(paths, [place[-1] for place, images in tree.images.items() for _ in images])


def _report_left_out(tree: Tree, root: Path, progress: Progress) -> None:
    for reason, paths in tree.left_out.items():
        if paths:
            names = [str(path.relative_to(root)) for path in sorted(paths)]
            progress.note(f"Left out {reason}: {listing(names, most=5)}.")
