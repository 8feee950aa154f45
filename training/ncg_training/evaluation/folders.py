"""Evaluating a bundle on images on disk."""

import os
from pathlib import Path

import msgspec

from ncg_sdk.bundle import Bundle
from ncg_sdk.errors import DataError, DeviceError
from ncg_sdk.folders import may_be_image, walk
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.sessions import Device, require
from ncg_training.bundled import BundledEncoder
from ncg_training.datasets import Dataset, Split, read_splits
from ncg_training.encoded import encode_split
from ncg_training.evaluation.measuring import measure
from ncg_training.evaluation.report import Report
from ncg_training.features import Halves, extract_features


def evaluate(
    bundle: str | os.PathLike[str],
    data: str | os.PathLike[str],
    outside: str | os.PathLike[str] | None = None,
    precision: str = "fp32",
    seed: int = 0,
    device: Device = "auto",
    progress: Progress = SILENT,
) -> Report:
    """What `ncg eval` does. `outside` is a folder of images that are none of the labels."""
    require(device)
    if (precision, device) == ("int8", "cuda"):
        raise DeviceError("The int8 encoder runs only on a CPU. Drop --device cuda, or use --precision fp32.")
    opened = Bundle.open(bundle)
    encoder = BundledEncoder(opened, precision)
    name, split = _held_out(read_splits(Path(data), progress))
    others = None if outside is None else _unlabelled(Path(outside), encoder, device, progress)
    encoded = encode_split(split, opened.graph, encoder, device, progress, encoder.variant)
    report = measure(opened, encoded.examples, others, seed, progress)
    return msgspec.structs.replace(report, split=name, encoder_precision=precision, skipped=encoded.skipped)


def _held_out(dataset: Dataset) -> tuple[str | None, Split]:
    """The test split, or else the validation split, or else all there is."""
    return ("test", dataset.test) if dataset.test else ("val", dataset.val) if dataset.val else (None, dataset.train)


def _unlabelled(folder: Path, encoder: BundledEncoder, device: Device, progress: Progress) -> Halves:
    found = walk(folder, lambda reason, path: None) if folder.is_dir() else ()
    paths = [inner.path / name for inner in found for name in inner.files if may_be_image(name)]
    extraction = extract_features(paths, encoder, device, progress, encoder.variant)
    if not len(extraction.features):
        raise DataError(f"{folder} is not a folder with a readable image. Put photos of other things in it.")
    if extraction.failures:
        progress.note(f"Skipped {len(extraction.failures):,} files in {folder} that are not readable images.")
    return extraction.features
