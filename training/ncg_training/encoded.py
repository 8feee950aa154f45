"""A dataset's images as examples, with those that cannot be read left out and reported."""

from pathlib import Path
from typing import NamedTuple

import torch

from ncg_sdk.errors import DataError, DeviceError
from ncg_sdk.graph import Graph
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.sessions import Device
from ncg_training.datasets import Split, label_indices
from ncg_training.encoders import Exported
from ncg_training.examples import Examples
from ncg_training.features import extract_features


class Encoded(NamedTuple):
    """`paths` and `groups` go with the rows of `examples`."""

    examples: Examples
    paths: list[Path]
    groups: list[str] | None
    skipped: int


def encode_split(
    split: Split,
    graph: Graph,
    encoder: Exported,
    device: Device,
    progress: Progress = SILENT,
    variant: Path | None = None,
) -> Encoded:
    labels, fit_on = label_indices(graph, split), torch_device(device)
    extraction = extract_features(split.paths, encoder, device, progress, variant)
    kept = [position for position in range(len(split.paths)) if position not in extraction.failures]
    if not kept:
        raise DataError(f"None of the {len(split.paths)} files is a readable image. {extraction.failures[0]}")
    for error in extraction.failures.values():
        progress.note(f"Skipped: {error}")
    return Encoded(
        Examples.of(extraction.features, labels[kept], fit_on),
        [split.paths[position] for position in kept],
        None if split.groups is None else [split.groups[position] for position in kept],
        len(extraction.failures),
    )


def torch_device(device: Device) -> str:
    if device == "cuda" and not torch.cuda.is_available():
        raise DeviceError("Cannot train on CUDA: torch sees no GPU. Install a CUDA build of it, or use --device cpu.")
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
