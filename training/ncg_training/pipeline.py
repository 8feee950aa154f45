"""Training from end to end: labels -> graph -> features -> edge effects -> fit -> calibrate -> export."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ncg_sdk.errors import DataError, NcgError
from ncg_sdk.familiarity import Familiarity
from ncg_sdk.graph import Graph
from ncg_sdk.manifest import Accuracy, DataCounts, EdgeWeights, EncoderInfo, Manifest
from ncg_sdk.names import listing
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.sessions import Device, require
from ncg_training import export
from ncg_training.datasets import Dataset, read_dataset
from ncg_training.effects import Effects, closed_form_psm, graph_effects
from ncg_training.encoded import Encoded, encode_split
from ncg_training.encoders import Encoder
from ncg_training.examples import Examples
from ncg_training.familiarity import fit_familiarity
from ncg_training.graphs import training_graph
from ncg_training.int8 import Earned, earn_by_measurement, earned_beforehand
from ncg_training.learning import Learned, Trial, edge_weights, held_out_scores, learn, without_images
from ncg_training.publishing import publishing
from ncg_training.recipes import Recipe
from ncg_training.starts import Start, find_start
from ncg_training.validation import FEWEST_HELD_OUT, MOST_HELD_OUT, Fold, make_folds, without_copies

IMAGENET_ENCODER, GENERAL_ENCODER = "resnet50", "clip-b32"


@dataclass(frozen=True)
class _Outcome:
    summary: str
    learned: Learned
    psm: Effects
    drl: Effects | None
    int8: Earned | None
    data: DataCounts
    accuracy: Accuracy | None = None
    familiarity: Familiarity | None = None


def train(
    bundle: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    graph: str | None = None,
    encoder: str | None = None,
    recipe: Recipe | None = None,
    device: Device = "auto",
    progress: Progress = SILENT,
) -> Manifest:
    """Make a bundle, as `ncg train` does. Whatever was at `bundle` stays until the new one is complete."""
    recipe = recipe or Recipe()
    require(device)
    if data is None and (recipe.name == "paper" or recipe.weights in ("drl", "learn")):
        wanted = "--recipe paper" if recipe.name == "paper" else f"--weights {recipe.weights}"
        raise NcgError(f"{wanted} needs images to learn from. Add --data.")

    with publishing(Path(bundle)) as folder:
        dataset = None if data is None else read_dataset(Path(data), progress)
        concepts = training_graph(graph, dataset, progress)
        if len(concepts.labels) < 2:
            raise DataError(f"There is only one label, {concepts.labels[0]}. A classifier needs at least two.")
        frozen = Encoder(encoder or _default_encoder(concepts, dataset), progress)
        start = (
            find_start(frozen, concepts, progress)
            if recipe.name == "default"
            else Start.blank(len(concepts.labels), frozen.width)
        )
        if dataset is None:
            outcome = _from_start(concepts, frozen, start, recipe, progress)
        else:
            outcome = _from_images(dataset, concepts, frozen, start, recipe, device, progress)
        with progress.step("Writing the bundle"):
            return _write(folder, concepts, frozen, recipe, outcome)


def _default_encoder(graph: Graph, dataset: Dataset | None) -> str:
    own_classifier_fits = dataset is None and set(graph.labels) <= set(Graph.load("imagenet").labels)
    return IMAGENET_ENCODER if own_classifier_fits else GENERAL_ENCODER


def _from_start(graph: Graph, encoder: Encoder, start: Start, recipe: Recipe, progress: Progress) -> _Outcome:
    if unknown := [label for label, known in zip(graph.labels, start.known, strict=True) if not known]:
        raise DataError(
            f"{encoder.name} knows nothing of {listing(unknown, 3)} without images. "
            f"Add --data, or use an encoder that reads names, such as {GENERAL_ENCODER}."
        )
    psm = closed_form_psm(graph)
    return _Outcome(
        f"No images were used: the answers are those of {start.source}.",
        without_images(graph, start, edge_weights(graph, recipe, psm, None), recipe),
        psm,
        drl=None,
        int8=earned_beforehand(encoder, progress),
        data=DataCounts(images=0, skipped=0, labels_with_images=0),
    )


def _from_images(
    dataset: Dataset,
    graph: Graph,
    encoder: Encoder,
    start: Start,
    recipe: Recipe,
    device: Device,
    progress: Progress,
) -> _Outcome:
    rng = np.random.default_rng(recipe.seed)
    training = encode_split(dataset.train, graph, encoder, device, progress)
    val, test = (
        split and encode_split(split, graph, encoder, device, progress) for split in (dataset.val, dataset.test)
    )
    skipped = sum(part.skipped for part in (training, val, test) if part)
    examples, seen = training.examples, training.examples.counts(len(graph.labels)).cpu() > 0
    if lost := [label for label, reachable in zip(graph.labels, seen | start.known, strict=True) if not reachable]:
        progress.note(f"{encoder.name} has no image of {listing(lost)} to learn from, so will not predict them.")

    with progress.step("Estimating edge effects"):
        psm, drl = graph_effects(graph, examples.matrix, examples.labels, recipe.seed, examples.device)
    val, test = (split and _unseen(split, examples, progress) for split in (val, test))
    if val and len(val.examples) < FEWEST_HELD_OUT:
        progress.note(f"The validation split has under {FEWEST_HELD_OUT} images, too few to judge by, so it is unused.")
        val = None
    if val:
        folds, method = [Fold(examples, val.examples.at_most(MOST_HELD_OUT, rng))], "the validation split"
    else:
        folds = make_folds(examples, training.groups, rng)
        method = f"cross-validation, with {'named groups' if training.groups else 'look-alikes'} kept together"
    learned = learn(graph, start, edge_weights(graph, recipe, psm, drl), examples, folds, recipe, progress)

    trials, accuracy = learned.trials, None
    if test:
        trials, method = [Trial(learned.reasoner, test.examples)], "the test split"
    if trials:
        scores, labels = held_out_scores(trials)
        accuracy = Accuracy(round(float((scores.argmax(1) == labels).float().mean()), 5), len(labels), method)
    familiarity = fit_familiarity(examples, folds, [trial.reasoner for trial in learned.trials], len(graph.labels))
    return _Outcome(
        f"Fitted to {len(examples):,} images, starting from {start.source}.",
        learned,
        psm,
        drl,
        earn_by_measurement(encoder, learned.trials, (val or training).paths, familiarity, progress),
        DataCounts(len(examples), skipped, int(seen.sum()), examples.fingerprint()),
        accuracy,
        familiarity,
    )


def _unseen(split: Encoded, trained: Examples, progress: Progress) -> Encoded | None:
    """Its `paths` still go with the rows of its feature matrix."""
    kept = without_copies(split.examples, trained)
    if copies := len(split.examples) - len(kept):
        progress.note(f"{copies:,} of the held-out images are copies of training images, so they are left out.")
    return split._replace(examples=kept) if len(kept) else None


def _write(folder: Path, graph: Graph, encoder: Encoder, recipe: Recipe, outcome: _Outcome) -> Manifest:
    export.write_model(folder, graph, encoder, outcome.learned.reasoner)
    for name, effects in [("psm.json", outcome.psm), ("drl.json", outcome.drl)]:
        if effects is not None:
            export.write_edges(folder / name, graph, effects.values, effects.errors)
    variants = (export.write_variant(folder, outcome.int8),) if outcome.int8 else ()
    fitted = msgspec.to_builtins(recipe) | outcome.learned.settings
    manifest = Manifest(
        summary=outcome.summary,
        encoder=EncoderInfo(encoder.name, encoder.width, variants),
        preprocessing=encoder.preprocessing,
        recipe=fitted if outcome.data.images else {"name": recipe.name, "seed": recipe.seed},
        edge_weights=EdgeWeights(recipe.weights, outcome.psm.method, outcome.drl.method if outcome.drl else None),
        data=outcome.data,
        accuracy=outcome.accuracy,
        calibrated=bool(outcome.learned.trials),
        familiar_labels=export.write_familiarity(folder, outcome.familiarity),
    )
    return export.seal(folder, manifest)
