"""The int8 encoders that are worth measuring. Each is made once, and then read from the cache."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from ncg_sdk.images import decode
from ncg_sdk.progress import SILENT, Progress
from ncg_training.cache import cached_file, digest
from ncg_training.encoders import Encoder
from ncg_training.int8.convolutions import Range, is_convolutional, measure_ranges, quantise_convolutions
from ncg_training.int8.factors import factorise
from ncg_training.int8.stand_ins import collages, varied_images
from ncg_training.int8.transformers import quantise_transformer

# Raise it when a change to any step makes cached files and their features stale. Then rerun `benchmarks/int8.py`.
_METHOD_VERSION = 5


def candidates(encoder: Encoder, calibration: Sequence[Path], progress: Progress) -> list[Callable[[], Path]]:
    """What makes each. The first is the fastest: it cuts corners, by factorised convolutions or merged tokens."""
    if not is_convolutional(encoder.path):
        return [partial(transformer, encoder, merge, progress) for merge in (True, False)]
    images = np.stack([decode(path, encoder.preprocessing) for path in calibration])
    ranges, key = cache(lambda: measure_ranges(encoder.path, images)), hashlib.sha256(images.tobytes()).hexdigest()
    return [partial(_convolutional, encoder, factorised, ranges, key, progress) for factorised in (True, False)]


def without_photos(encoder: Encoder, ranges: list[Range], progress: Progress = SILENT, fastest: bool = True) -> Path:
    """`ranges` are for a convolutional encoder, and were measured beforehand."""
    if not is_convolutional(encoder.path):
        return transformer(encoder, fastest, progress)
    return _convolutional(encoder, fastest, lambda: ranges, digest(ranges), progress)


def transformer(encoder: Encoder, merge: bool, progress: Progress = SILENT) -> Path:
    size = encoder.preprocessing.size
    return _cached(encoder, [merge], lambda out: quantise_transformer(encoder.path, size, out, merge), progress)


def _convolutional(
    encoder: Encoder, factorised: bool, ranges: Callable[[], list[Range]], key: str, progress: Progress
) -> Path:
    def quantise(output: Path) -> None:
        form, images = encoder.path, varied_images(size := encoder.preprocessing.size)
        if factorised:
            path = encoder.folder / f"factorised-{_METHOD_VERSION}.onnx"
            form = cached_file(path, lambda out: factorise(encoder.path, images + collages(size), out))
        quantise_convolutions(encoder.path, form, ranges(), images, output)

    return _cached(encoder, [factorised, key], quantise, progress)


def _cached(encoder: Encoder, key: list[object], quantise: Callable[[Path], None], progress: Progress) -> Path:
    def write(output: Path) -> None:
        with progress.step("Quantising the encoder"):
            quantise(output)

    return cached_file(encoder.folder / f"int8-{digest([_METHOD_VERSION, *key])}.onnx", write)
