"""The figures of docs/questions.md, docs/confidence.md and docs/evaluation.md.

    python benchmarks/confidence.py BUNDLE DATA [PART...]

BUNDLE was trained on DATA/train with the default recipe, and is measured on DATA/test.
The parts are eval, speed, recalibration and unfamiliar; the default is all of them.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

import ncg_sdk
from ncg_cli.report_text import describe
from ncg_sdk import Graph
from ncg_sdk.bundle import Bundle
from ncg_sdk.familiarity import UNFAMILIAR
from ncg_sdk.model import Seen
from ncg_training import Recipe
from ncg_training.bundled import BundledEncoder, load_reasoner
from ncg_training.calibration import cool, fit_temperature, honest_temperature
from ncg_training.datasets import read_dataset
from ncg_training.encoded import encode_split
from ncg_training.encoders import Encoder
from ncg_training.evaluation import measure
from ncg_training.evaluation.verdicts import Verdicts
from ncg_training.examples import Examples
from ncg_training.familiarity import fit_familiarity
from ncg_training.label_head import HeadSettings, fit_head
from ncg_training.learning import Trial, held_out_scores, without_images
from ncg_training.network import Reasoner
from ncg_training.recalibration import recalibrated
from ncg_training.starts import Start, find_start
from ncg_training.validation import make_folds

HALVINGS, HIDINGS, HIDDEN_SHARE = 10, 3, 0.25


def evaluation(bundle: Bundle, train: Examples, test: Examples) -> None:
    began = time.process_time()
    report = measure(bundle, test)
    print(*describe(report, all_labels=False), sep="\n")
    for name in ("informative", "noisy_as_unsure"):
        print(f"ECE after questions, {name}:", *(f"{ece:.1%}" for ece in report.questions[name].ece))
    print(f"{time.process_time() - began:.0f} s of CPU time")


def speed(bundle: Bundle, train: Examples, test: Examples) -> None:
    """The median CPU time of one answer, with the default trace and the next question."""
    with ncg_sdk.load(bundle.path, "cpu", "fp32") as model:
        times = []
        for features in test.at_most(500, np.random.default_rng(0)).tensors()[0].numpy():
            began = time.thread_time()
            first = model.reconsider(Seen(bundle.manifest.id, None, features), None)
            middle = time.thread_time()
            if first.questions:
                model.intervene(first, {first.questions[0].id: 1})
                times.append([middle - began, time.thread_time() - middle])
    print("{:.2f} ms with no intervention, {:.2f} ms with one".format(*1000 * np.median(times, axis=0)))


@torch.no_grad()
def recalibration(bundle: Bundle, train: Examples, test: Examples) -> None:
    """Calibrates on a random half of the test split and measures on the other, beside a linear probe."""
    features, labels = test.tensors()
    ours, (probe, temperature) = load_reasoner(bundle).label_logits(features), tuned_probe(train, features)

    def ece(logits: Tensor, rows: np.ndarray | slice = slice(None)) -> float:
        return Verdicts.of(logits[rows].softmax(1).numpy(), test.labels[rows]).ece

    print(f"top-1: ours {(ours.argmax(1) == labels).float().mean():.1%},", end=" ")
    print(f"probe {(probe.argmax(1) == labels).float().mean():.1%}")
    print(f"ECE as trained: ours {ece(ours):.1%}, probe {ece(probe / temperature):.1%} ({ece(probe):.1%} raw)")
    rows = []
    for seed in range(HALVINGS):
        fitted, measured = np.array_split(np.random.default_rng(seed).permutation(len(test)), 2)
        ours_after = recalibrated(bundle, test[fitted]).reasoner.label_logits(features)
        probe_after = probe / honest_temperature(probe[fitted], labels[fitted])
        rows.append([ece(logits, measured) for logits in (ours, ours_after, probe / temperature, probe_after)])
        rows[-1].append(chance_ece(ours_after[measured], seed))
    names = ["ECE on half, ours as trained", "ours recalibrated", "probe as trained", "probe recalibrated", "by chance"]
    summarise(names, rows)


def chance_ece(logits: Tensor, seed: int) -> float:
    """What a perfectly calibrated model would score on so few images: the labels are drawn from its own answers."""
    probabilities = logits.softmax(1)
    drawn = probabilities.multinomial(1, generator=torch.Generator().manual_seed(seed))[:, 0]
    return Verdicts.of(probabilities.numpy(), drawn.numpy()).ece


def tuned_probe(train: Examples, features: Tensor) -> tuple[Tensor, float]:
    """Its logits, and its temperature. That and its penalty come from the same folds as ours."""
    folds = make_folds(train, None, np.random.default_rng(0))

    def logits(examples: Examples, c: float, features: Tensor) -> Tensor:
        probe = make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=1000))
        return torch.tensor(probe.fit(*map(np.asarray, examples.tensors())).decision_function(features.numpy())).float()

    labels = torch.cat([fold.held_out.tensors()[1] for fold in folds])
    tried = {c: torch.cat([logits(f.train, c, f.held_out.tensors()[0]) for f in folds]) for c in (0.001, 0.01, 0.1, 1)}
    best = min(tried, key=lambda c: fit_temperature(tried[c], labels)[1])
    return logits(train, best, features), honest_temperature(tried[best], labels)


def unfamiliar(bundle: Bundle, train: Examples, test: Examples) -> None:
    """Leaves some labels out altogether, names included, and refits the classifier with the bundle's settings."""
    start, rows = find_start(Encoder(bundle.manifest.encoder.name), bundle.graph), []
    settings = HeadSettings(*(bundle.manifest.recipe[name] for name in HeadSettings._fields))
    for seed in range(HIDINGS):
        rng, count = np.random.default_rng(seed), len(bundle.graph.labels)
        kept = np.sort(rng.permutation(count)[round(HIDDEN_SHARE * count) :])
        known = train[np.isin(train.labels, kept)]
        known = replace(known, labels=kept.searchsorted(known.labels))
        folds = make_folds(known, None, rng)
        part = start._replace(weight=start.weight[kept], bias=start.bias[kept], known=start.known[kept])
        reasoner, *others = (classifier(part, each, settings) for each in [known, *(fold.train for fold in folds)])
        temperature = honest_temperature(
            *held_out_scores([Trial(other, fold.held_out) for other, fold in zip(others, folds, strict=True)])
        )
        for each in (reasoner, *others):
            cool(each, temperature)
        familiarity = fit_familiarity(known, folds, others, len(kept))
        features, is_known = test.tensors()[0], np.isin(test.labels, kept)
        probabilities = reasoner.label_logits(features).softmax(1).numpy()
        shares = np.array(list(map(familiarity, features.numpy(), probabilities, strict=True)))
        areas = [roc_auc_score(is_known, scores) for scores in (shares, probabilities.max(1))]
        rows.append([*areas, (shares[~is_known] < UNFAMILIAR).mean(), (shares[is_known] < UNFAMILIAR).mean()])
    summarise(["AUROC, ours", "AUROC, top probability", "left-out labels flagged", "known labels flagged"], rows)


def classifier(start: Start, examples: Examples, settings: HeadSettings) -> Reasoner:
    """Without interventions the graph changes no answer, so a flat one will do."""
    ids = [str(label) for label in range(len(start.weight))]
    weight, bias = fit_head(start, examples, settings).weight_and_bias()
    graph = Graph(map(ncg_sdk.Concept, ids), ids)
    fitted = start._replace(weight=weight, bias=bias)
    return without_images(graph, fitted, torch.zeros(0), Recipe()).reasoner.requires_grad_(False)


def summarise(names: list[str], rows: list[list[float]]) -> None:
    for name, column in zip(names, np.transpose(rows), strict=True):
        print(f"{name}: {column.mean():.1%} (sd {column.std(ddof=1):.1%} over {len(rows)} draws)")


PARTS = {"eval": evaluation, "speed": speed, "recalibration": recalibration, "unfamiliar": unfamiliar}


def main(bundle_path: str, data: str, *parts: str) -> None:
    bundle, dataset = Bundle.open(bundle_path), read_dataset(Path(data))
    train, test = (
        encode_split(split, bundle.graph, BundledEncoder(bundle), "cpu").examples
        for split in (dataset.train, dataset.test)
    )
    for part in parts or PARTS:
        print(f"\n== {part}", flush=True)
        PARTS[part](bundle, train, test)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
