"""Deciding whether int8 has earned a place in a bundle."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.familiarity import Familiarity, is_unfamiliar
from ncg_sdk.images import decode
from ncg_sdk.onnx_runtime import Int8Encoder, cosine_distance, fp32_encoder
from ncg_training.cache import cached_file, digest
from ncg_training.encoders import Encoder
from ncg_training.features import extract_features
from ncg_training.int8.quantisation import (
    Range,
    is_convolutional,
    measure_ranges,
    quantise_convolutions,
    quantise_products,
)
from ncg_training.int8.shipped import shipped_for
from ncg_training.learning import Trial, held_out_scores
from ncg_training.progress import Progress

MOST_TOP1_LOSS = 0.007  # The promise is one point, and a sample of images can flatter.
FEWEST_IMAGES, MOST_IMAGES = 200, 1000
_MOST_EXTRA_FLAGS = 0.02
_CALIBRATION_IMAGES = 48
_LARGEST_ENCODER = 1_900_000_000  # The quantiser holds a model in one protobuf message.
_LARGEST_PROBE_DISTANCE = 0.1


@dataclass(frozen=True)
class Earned:
    """An int8 encoder with its evidence, and the known answer that each CPU must reproduce."""

    path: Path
    top1_loss: float
    measured_on: str
    probe: Pixels
    known_answer: Floats
    tolerance: float


def earned_beforehand(encoder: Encoder, progress: Progress) -> Earned | None:
    """For a bundle that answers with the checkpoint's own classifier."""
    if (shipped := shipped_for(encoder)) is None or shipped.top1_loss > MOST_TOP1_LOSS:
        return None
    with progress.step("Quantising the encoder"):
        return _earned(encoder, with_ranges(encoder, shipped.ranges), shipped.top1_loss, shipped.measured_on)


def earn_by_measurement(
    encoder: Encoder,
    trials: Sequence[Trial],
    paths: Sequence[Path],
    familiarity: Familiarity | None,
    progress: Progress,
) -> Earned | None:
    """Encodes held-out images again in int8 and compares the answers. `paths` go with the examples' rows."""
    rng = np.random.default_rng(0)
    total = sum(len(trial.held_out) for trial in trials)
    if total < FEWEST_IMAGES or sum(file.stat().st_size for file in encoder.files) > _LARGEST_ENCODER:
        return None
    trials = [
        Trial(model, held_out.at_most(MOST_IMAGES * len(held_out) // total + 1, rng)) for model, held_out in trials
    ]
    rows = np.concatenate([trial.held_out.rows for trial in trials])
    others = np.setdiff1d(np.arange(len(paths)), rows)
    calibration = rng.permutation(others if len(others) >= _CALIBRATION_IMAGES else rows)[:_CALIBRATION_IMAGES]
    with progress.step("Quantising the encoder"):
        int8 = _quantised(encoder, [paths[row] for row in calibration])

    matrix = extract_features([paths[row] for row in rows], encoder, "cpu", progress, variant=int8).features
    ends = np.cumsum([len(trial.held_out) for trial in trials])
    again = [
        Trial(model, replace(held_out, matrix=matrix, rows=np.arange(end - len(held_out), end)))
        for (model, held_out), end in zip(trials, ends, strict=True)
    ]
    exact, labels = held_out_scores(trials)
    loss = top1_loss(exact, held_out_scores(again)[0], labels)
    if loss > MOST_TOP1_LOSS:
        progress.note(
            f"int8 could cost too much top-1 ({100 * loss:.1f} points measured), so the bundle keeps only fp32."
        )
        return None
    if familiarity and _flagged(again, familiarity) - _flagged(trials, familiarity) > _MOST_EXTRA_FLAGS:
        progress.note("int8 would make known images look unfamiliar, so the bundle keeps only the fp32 encoder.")
        return None
    return _earned(encoder, int8, loss, f"{len(rows):,} held-out images")


def top1_loss(exact: Tensor, reduced: Tensor, labels: Tensor) -> float:
    """The worse of the counted loss and the one that the exact model expects, which luck sways less."""
    before, after = exact.argmax(1, keepdim=True), reduced.argmax(1, keepdim=True)
    counted = (before[:, 0] == labels).float().mean() - (after[:, 0] == labels).float().mean()
    probabilities = exact.softmax(1)
    expected = (probabilities.gather(1, before) - probabilities.gather(1, after)).mean()
    return round(float(torch.maximum(counted, expected)), 5)


def with_ranges(encoder: Encoder, ranges: list[Range]) -> Path:
    path = encoder.folder / f"int8-{digest(ranges)}.onnx"
    return cached_file(path, lambda output: quantise_convolutions(encoder.path, ranges, _probe(encoder), output))


@torch.no_grad()
def _flagged(trials: Sequence[Trial], familiarity: Familiarity) -> float:
    """The share of the held-out images that would be called unfamiliar."""
    flags = [
        bool(is_unfamiliar(familiarity(row.cpu().numpy(), probabilities.cpu().numpy())))
        for reasoner, held_out in trials
        for features, _ in held_out.batches(512)
        for row, probabilities in zip(features, reasoner.label_logits(features).softmax(1), strict=True)
    ]
    return sum(flags) / len(flags)


def _quantised(encoder: Encoder, calibration: list[Path]) -> Path:
    if not is_convolutional(encoder.path):
        return cached_file(encoder.folder / "int8-dynamic.onnx", lambda output: quantise_products(encoder.path, output))
    images = np.stack([decode(path, encoder.preprocessing) for path in calibration])
    return cached_file(
        encoder.folder / f"int8-{hashlib.sha256(images.tobytes()).hexdigest()[:24]}.onnx",
        lambda output: quantise_convolutions(encoder.path, measure_ranges(encoder.path, images), images[0], output),
    )


def _earned(encoder: Encoder, int8: Path, loss: float, measured_on: str) -> Earned | None:
    probe = _probe(encoder)
    known_answer = fp32_encoder(encoder.path, "cpu")(probe[None])[0]
    distance = cosine_distance(Int8Encoder(int8)(probe[None])[0], known_answer)
    if not distance < _LARGEST_PROBE_DISTANCE:
        return None
    # Room for another CPU's rounding, but not for its overflow.
    return Earned(int8, loss, measured_on, probe, known_answer, tolerance=round(1.5 * distance + 0.001, 5))


def _probe(encoder: Encoder) -> Pixels:
    """Blotches at several scales, as a photo has. Never one of the user's images, since bundles are passed on."""
    rng, size = np.random.default_rng(0), (encoder.preprocessing.size,) * 2
    layers = [
        np.asarray(Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size), np.float32) - 128
        for cells in (3, 7, 17, 41, 97)
    ]
    return np.array((128 + np.sum(layers, axis=0) / 2).clip(0, 255), np.uint8)
