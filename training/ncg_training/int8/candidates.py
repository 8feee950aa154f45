"""The int8 encoders that are worth measuring. Each is made once, and then read from the cache."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ncg_sdk.images import decode
from ncg_sdk.progress import SILENT, Progress
from ncg_training.cache import cached_file, digest
from ncg_training.encoders import Encoder
from ncg_training.int8.convolutions import Range, is_convolutional, measure_ranges, quantise_convolutions
from ncg_training.int8.stand_ins import blotches
from ncg_training.int8.transformers import METHOD_VERSION, quantise_transformer


def candidates(encoder: Encoder, calibration: Sequence[Path], progress: Progress) -> Iterator[Path]:
    """The fastest first."""
    if is_convolutional(encoder.path):
        yield _calibrated(encoder, calibration, progress)
    else:
        yield from (transformer(encoder, merge, progress) for merge in (True, False))


def without_photos(encoder: Encoder, ranges: list[Range], progress: Progress = SILENT) -> Path:
    """`ranges` are for a convolutional encoder, and were measured beforehand."""
    if not is_convolutional(encoder.path):
        return transformer(encoder, True, progress)
    probe = blotches(encoder.preprocessing.size)
    return _cached(
        encoder, digest(ranges), lambda out: quantise_convolutions(encoder.path, ranges, probe, out), progress
    )


def transformer(encoder: Encoder, merge: bool, progress: Progress = SILENT) -> Path:
    size, key = encoder.preprocessing.size, digest([METHOD_VERSION, merge])
    return _cached(encoder, key, lambda out: quantise_transformer(encoder.path, size, out, merge), progress)


def _calibrated(encoder: Encoder, calibration: Sequence[Path], progress: Progress) -> Path:
    images = np.stack([decode(path, encoder.preprocessing) for path in calibration])
    return _cached(
        encoder,
        hashlib.sha256(images.tobytes()).hexdigest()[:24],
        lambda out: quantise_convolutions(encoder.path, measure_ranges(encoder.path, images), images[0], out),
        progress,
    )


def _cached(encoder: Encoder, key: str, quantise: Callable[[Path], None], progress: Progress) -> Path:
    def write(output: Path) -> None:
        with progress.step("Quantising the encoder"):
            quantise(output)

    return cached_file(encoder.folder / f"int8-{key}.onnx", write)
