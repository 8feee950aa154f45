"""Labelled images on disk: folders named after labels, or a CSV of paths and labels."""

from pathlib import Path

from ncg_sdk.errors import DataError
from ncg_sdk.progress import SILENT, Progress
from ncg_training.datasets.dataset import Dataset, Split
from ncg_training.datasets.folders import read_folders
from ncg_training.datasets.labels import label_indices
from ncg_training.datasets.manifest import read_manifest

__all__ = ["Dataset", "Split", "label_indices", "read_dataset", "read_splits"]


def read_splits(source: Path, progress: Progress = SILENT) -> Dataset:
    """List the images and their labels, in a fixed order. No image is opened, and any one split is enough."""
    with progress.step("Listing images"):
        dataset = read_folders(source, progress) if source.is_dir() else read_manifest(source, progress)
    if not (dataset.train.paths or dataset.val or dataset.test):
        raise DataError(f"{source} holds no labelled images. Put each label's images in a subfolder named after it.")
    return dataset


def read_dataset(source: Path, progress: Progress = SILENT) -> Dataset:
    """`read_splits`, for training."""
    dataset = read_splits(source, progress)
    if not dataset.train.paths:
        raise DataError(f"{source} has no train split, only images that are held out. Add one, or rename another.")
    return dataset
