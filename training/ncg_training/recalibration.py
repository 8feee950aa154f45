"""Calibrating a finished bundle on labelled images that it was not fitted to."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ncg_sdk import bundle as files
from ncg_sdk.bundle import Bundle
from ncg_sdk.errors import DataError
from ncg_sdk.familiarity import Familiarity
from ncg_sdk.manifest import Manifest, Recalibration
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.sessions import Device, require
from ncg_training import export
from ncg_training.bundled import BundledEncoder, load_reasoner
from ncg_training.calibration import cool, honest_temperature
from ncg_training.datasets import Dataset, Split, read_splits
from ncg_training.encoded import encode_split
from ncg_training.examples import Examples
from ncg_training.familiarity import clues, fit_familiarity, ranked_against
from ncg_training.learning import Trial, held_out_scores
from ncg_training.network import Reasoner
from ncg_training.publishing import publishing
from ncg_training.validation import FEWEST_HELD_OUT, MOST_HELD_OUT, make_folds

_OVERCONFIDENT = "which would make it overconfident. Give a folder of other labelled images."


class Recalibrated(NamedTuple):
    reasoner: Reasoner
    familiarity: Familiarity | None
    record: Recalibration


def calibrate(
    bundle: str | os.PathLike[str],
    data: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    progress: Progress = SILENT,
) -> Manifest:
    """What `ncg calibrate` does. The result replaces `bundle` once it is complete, unless `output` is given."""
    require(device)
    source = Bundle.open(bundle)
    with publishing(Path(output or bundle)) as folder:
        split = _unseen_split(read_splits(Path(data), progress), source.manifest, Path(data))
        encoded = encode_split(split, source.graph, BundledEncoder(source), device, progress)
        if encoded.examples.fingerprint() == source.manifest.data.fingerprint:
            raise DataError(f"The bundle was fitted to the images in {data}, {_OVERCONFIDENT}")
        with progress.step("Calibrating"):
            result = recalibrated(source, encoded.examples, encoded.groups)
        with progress.step("Writing the bundle"):
            return _write(folder, source, result)


def recalibrated(bundle: Bundle, examples: Examples, groups: list[str] | None = None) -> Recalibrated:
    if len(examples) < FEWEST_HELD_OUT:
        raise DataError(f"Calibration needs {FEWEST_HELD_OUT} images, and there are {len(examples)}. Add more.")
    rng, reasoner = np.random.default_rng(0), load_reasoner(bundle).to(examples.device)
    sample = examples.at_most(MOST_HELD_OUT, rng)
    temperature = honest_temperature(*held_out_scores([Trial(reasoner, sample)]))
    cool(reasoner, temperature)
    # The scores that mark an image as unfamiliar depend on the temperature, and on where the images come from.
    if known := bundle.familiarity():
        familiarity = ranked_against(known.likeness, clues(known.likeness, reasoner, sample))
    else:
        folds = make_folds(examples, groups, rng)
        familiarity = fit_familiarity(examples, folds, [reasoner] * len(folds), len(bundle.graph.labels))
    return Recalibrated(reasoner, familiarity, Recalibration(len(sample), round(temperature, 4)))


def _unseen_split(dataset: Dataset, manifest: Manifest, source: Path) -> Split:
    """Never the test split, which would then measure nothing; nor a training split that the bundle may know."""
    if dataset.val:
        return dataset.val
    if not dataset.train.paths:
        raise DataError(f"{source} has only a test split, which is kept for measuring. Name part of it val.")
    if dataset.test and manifest.data.images:
        raise DataError(f"{source} has no val split, only images to fit to, {_OVERCONFIDENT}")
    return dataset.train


def _write(folder: Path, source: Bundle, result: Recalibrated) -> Manifest:
    for name in source.manifest.files.keys() - {files.FAMILIARITY}:
        shutil.copyfile(source.path / name, folder / name)
    export.write_reasoner(folder, result.reasoner, source.manifest.encoder.width)
    manifest = msgspec.structs.replace(
        source.manifest,
        calibrated=True,
        recalibration=result.record,
        familiar_labels=export.write_familiarity(folder, result.familiarity),
    )
    return export.seal(folder, manifest)
