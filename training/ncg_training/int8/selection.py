"""Deciding whether int8 has earned a place in a bundle."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from timeit import Timer

import numpy as np
import torch
from torch import Tensor

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.bundle import file_hash
from ncg_sdk.errors import first_line
from ncg_sdk.familiarity import Familiarity, is_unfamiliar
from ncg_sdk.onnx_runtime import Int8Encoder, fp32_encoder
from ncg_sdk.progress import Progress
from ncg_sdk.runtime import cosine_distance
from ncg_sdk.sessions import open_cpu
from ncg_training.encoders import Encoder
from ncg_training.features import Halves, extract_features
from ncg_training.int8.candidates import candidates, without_photos
from ncg_training.int8.shipped import shipped_for
from ncg_training.int8.stand_ins import blotches
from ncg_training.learning import Trial, held_out_scores

MOST_TOP1_LOSS = 0.007  # The promise is one point, and a sample of images can flatter.
FEWEST_IMAGES, MOST_IMAGES = 200, 3000  # On a thousand, luck moves a counted loss by half a point.
_MOST_EXTRA_FLAGS = 0.02
_CALIBRATION_IMAGES = 48
_LARGEST_ENCODER = 1_900_000_000  # The quantiser holds a model in one protobuf message.
_LARGEST_PROBE_DISTANCE = 0.1
_LEAST_SPEED_UP, _TIMINGS = 1.2, 5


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
    """For a bundle that answers with its start: the label names, or the checkpoint's own classifier."""
    if (shipped := shipped_for(encoder)) is None or shipped.top1_loss > MOST_TOP1_LOSS:
        return None
    return _earned(encoder, without_photos(encoder, shipped.ranges, progress), shipped.top1_loss, shipped.measured_on)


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
    exact, labels = held_out_scores(trials)
    fault = "gave no faster encoder"
    for int8 in _worth_measuring(encoder, candidates(encoder, [paths[row] for row in calibration], progress), progress):
        matrix = extract_features([paths[row] for row in rows], encoder, "cpu", progress, variant=int8).features
        again = _with_features(trials, matrix)
        if (loss := top1_loss(exact, held_out_scores(again)[0], labels)) > MOST_TOP1_LOSS:
            fault = f"could cost too much top-1 ({100 * loss:.1f} points measured)"
        elif familiarity and _flagged(again, familiarity) - _flagged(trials, familiarity) > _MOST_EXTRA_FLAGS:
            fault = "would make known images look unfamiliar"
        elif earned := _earned(encoder, int8, loss, f"{len(rows):,} held-out images"):
            return earned
        else:
            fault = "strays too far on the image that checks each CPU"
    progress.note(f"int8 {fault}, so the bundle keeps only the fp32 encoder.")
    return None


def _worth_measuring(encoder: Encoder, makers: Iterable[Callable[[], Path]], progress: Progress) -> Iterator[Path]:
    """Those that can be made, are new, and are faster: rounding costs a small encoder more than it saves."""
    seen = set()
    for make in makers:
        try:
            int8 = make()
            faster = _speed_up(int8, encoder) >= _LEAST_SPEED_UP
        except Exception as error:  # Any architecture may be named, and the fitted model must not be lost to this.
            progress.note(f"An int8 form of {encoder.name} could not be made: {first_line(error)}")
            continue
        if faster and (content := file_hash(int8)) not in seen:
            seen.add(content)
            yield int8


def _speed_up(int8: Path, encoder: Encoder) -> float:
    """In turns and by the thread's own clock, so that other work sways both alike."""
    feed = {"image": blotches(encoder.preprocessing.size)[None]}
    timers = [Timer(partial(open_cpu(model).run, None, feed), timer=time.thread_time) for model in (encoder.path, int8)]
    exact, reduced = np.min([[timer.timeit(1) for timer in timers] for _ in range(_TIMINGS)], axis=0)
    return float(exact / max(reduced, 1e-9))


def top1_loss(exact: Tensor, reduced: Tensor, labels: Tensor) -> float:
    """The worse of the counted loss and the one that the exact model expects, which luck sways less."""
    before, after = exact.argmax(1, keepdim=True), reduced.argmax(1, keepdim=True)
    counted = (before[:, 0] == labels).float().mean() - (after[:, 0] == labels).float().mean()
    probabilities = exact.softmax(1)
    expected = (probabilities.gather(1, before) - probabilities.gather(1, after)).mean()
    return round(float(torch.maximum(counted, expected)), 5)


def _with_features(trials: Sequence[Trial], matrix: Halves) -> list[Trial]:
    """`matrix` has the held-out examples of each trial in turn."""
    ends = np.cumsum([len(trial.held_out) for trial in trials])
    return [
        Trial(model, replace(held_out, matrix=matrix, rows=np.arange(end - len(held_out), end)))
        for (model, held_out), end in zip(trials, ends, strict=True)
    ]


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


def _earned(encoder: Encoder, int8: Path, loss: float, measured_on: str) -> Earned | None:
    probe = blotches(encoder.preprocessing.size)
    known_answer = fp32_encoder(encoder.path)(probe[None])[0]
    distance = cosine_distance(Int8Encoder(int8)(probe[None])[0], known_answer)
    if not distance < _LARGEST_PROBE_DISTANCE:
        return None
    # Room for another CPU's rounding, but not for its overflow.
    return Earned(int8, loss, measured_on, probe, known_answer, tolerance=round(1.5 * distance + 0.001, 5))
