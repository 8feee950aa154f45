"""Running the paper's experiments. A model that several of them share is trained once."""

import os
from pathlib import Path

import msgspec
import numpy as np
import torch
from sklearn.metrics import f1_score

from ncg_sdk.arrays import Indices
from ncg_sdk.errors import DataError
from ncg_sdk.graph import Graph
from ncg_sdk.progress import SILENT, Progress
from ncg_sdk.sessions import Device, require
from ncg_training.datasets import read_dataset
from ncg_training.effects import graph_effects
from ncg_training.encoded import encode_split
from ncg_training.encoders import Encoder
from ncg_training.evaluation.interventions import SEGMENTS, segment_ends
from ncg_training.examples import Examples
from ncg_training.graphs import training_graph
from ncg_training.paper.contenders import Contender, Scorer, fit_contender, fit_masked_probe
from ncg_training.paper.report import Results, Row, Run, compare
from ncg_training.recipes import Recipe
from ncg_training.training_loop import concept_targets
from ncg_training.validation import make_folds

RATES = (0.0, 0.05, 0.1, 0.15, 0.25, 0.5)

# In each experiment, the rows are tested against the first.
EXPERIMENTS: dict[str, dict[str, Contender]] = {
    "baselines": {
        "multi-class": Contender("multi-class"),
        "multi-label": Contender("multi-label"),
        "bottleneck": Contender("bottleneck", 0.0),
        "NCG PSM": Contender("psm"),
        "NCG DRL": Contender("drl"),
    },
    "weights": {kind: Contender(kind) for kind in ("one", "random", "zero", "learn", "psm", "drl")},
    "ablation": {
        "neither": Contender("drl", 0.0, scaled_weight=False),
        "LSW alone": Contender("drl", 0.0),
        "IT alone": Contender("drl", scaled_weight=False),
        "both": Contender("drl"),
    },
    **{
        f"rate sweep, {kind}": {f"{rate:g}": Contender(kind, rate) for rate in RATES}
        for kind in ("psm", "drl", "bottleneck")
    },
    "curve": {
        "PSM with IT": Contender("psm"),
        "PSM without IT": Contender("psm", 0.0),
        "DRL with IT": Contender("drl"),
        "DRL without IT": Contender("drl", 0.0),
        "bottleneck with IT": Contender("bottleneck"),
    },
}


def reproduce(
    data: str | os.PathLike[str],
    graph: str | None,
    encoder: str,
    recipe: Recipe,
    repeats: int = 5,
    device: Device = "auto",
    progress: Progress = SILENT,
) -> Results:
    """Trains on the dataset's `train` split and measures on its `test` split, or else its `val`."""
    require(device)
    dataset = read_dataset(Path(data), progress)
    if (held_out := dataset.test or dataset.val) is None:
        raise DataError(f"{data} has no split to measure on. Give a folder that holds train/ and test/.")
    concepts, frozen = training_graph(graph, dataset, progress), Encoder(encoder, progress)
    if not len(concepts.priors):
        raise DataError("The graph has no concept above its labels to intervene on. Give a taxonomy with --graph.")
    training = encode_split(dataset.train, concepts, frozen, device, progress)
    train, test = training.examples, encode_split(held_out, concepts, frozen, device, progress).examples
    with progress.step("Estimating edge effects"):
        effects = graph_effects(concepts, train.matrix, train.labels, recipe.seed, train.device)

    runs: dict[Contender, list[Run]] = {c: [] for rows in EXPERIMENTS.values() for c in rows.values()}
    for contender, repeat in progress.track([(c, r) for c in runs for r in range(repeats)], "Training models"):
        seeded = msgspec.structs.replace(recipe, seed=recipe.seed + repeat)
        scorer = fit_contender(contender, concepts, train, effects, seeded)
        runs[contender].append(_measure(scorer, concepts, test, contender in EXPERIMENTS["curve"].values()))
    with progress.step("Tuning the probe"):
        folds = make_folds(train, training.groups, np.random.default_rng(recipe.seed))
        probe = _measure(fit_masked_probe(concepts, train, folds), concepts, test, whole_curve=True)

    tables = {name: compare({row: runs[c] for row, c in rows.items()}) for name, rows in EXPERIMENTS.items()}
    for name in ("baselines", "curve"):
        tables[name].append(Row.of("masked probe", [probe]))
    return Results(encoder, recipe, repeats, len(train), len(test), tables)


def _measure(scorer: Scorer, graph: Graph, test: Examples, whole_curve: bool) -> Run:
    segments = range(SEGMENTS + 1) if whole_curve else (0, SEGMENTS)
    counts = [segment_ends(graph)[segment] for segment in segments]
    answers = {count: _answers(scorer, graph, test, graph.priors[:count]) for count in set(counts)}
    macro_f1 = f1_score(test.labels, answers[0], average="macro", zero_division=0)
    return Run(float(macro_f1), [float((answers[count] == test.labels).mean()) for count in counts])


@torch.no_grad()
def _answers(scorer: Scorer, graph: Graph, test: Examples, told: Indices) -> Indices:
    """Each image's top label, with the concepts in `told` set to their true values."""
    targets_of, answers = concept_targets(graph, test.device), []
    for features, labels in test.batches(256):
        truth = targets_of(labels)
        fixed = torch.zeros_like(truth, dtype=torch.bool)
        fixed[told] = True
        answers.append(scorer(features, fixed, truth).argmax(0))
    return np.asarray(torch.cat(answers).cpu())
