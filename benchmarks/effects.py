"""Edge effects beside other implementations.

python benchmarks/effects.py agreement    # DoWhy and EconML; docs/edge-weights.md installs them
python benchmarks/effects.py speed        # a per-edge scikit-learn loop
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.exceptions import DataConversionWarning
from sklearn.linear_model import LogisticRegression

from ncg_sdk.arrays import Flags, Floats, Indices
from ncg_sdk.graph import Graph
from ncg_training.effects import drl, graph_effects, psm
from ncg_training.effects.doubly_robust import FOLDS, deal_folds, propensity_floor
from ncg_training.effects.logistic import design_matrix
from ncg_training.effects.taxonomy import concept_matrix


@dataclass(frozen=True)
class Study:
    """Data, and three figures for each edge: the true effect on all, on the treated, and the naive one."""

    features: Floats
    concepts: Flags
    edges: Indices
    on_all: NDArray[np.float64]
    on_treated: NDArray[np.float64]
    naive: NDArray[np.float64]


def confounded(rows: int, seed: int) -> Study:
    """Two parents with two children each. The features drive both ends of an edge, and its strength."""
    random = np.random.default_rng(seed)
    features = random.standard_normal((rows, 8), np.float32)
    first, second = features[:, :4].sum(1) / 2, features[:, 4:].sum(1) / 2
    drivers = np.stack([first, first, second, second])
    parents = random.random((2, rows)) < expit([0.9 * first - 0.5, -0.8 * second + 0.3])
    treated = parents[[0, 0, 1, 1]]
    base = np.c_[[1.0, 1.5, 1.0, -0.5]] * drivers - 0.5
    shift = np.c_[[1.0, 0.0, 1.5, -1.0]] + np.c_[[1.5, 0.0, 0.0, -1.5]] * drivers
    children = random.random((4, rows)) < expit(base + treated * shift)
    gains = expit(base + shift) - expit(base)
    return Study(
        features,
        concepts=np.concatenate([parents, children]).T,
        edges=np.array([[0, 2], [0, 3], [1, 4], [1, 5]]),
        on_all=gains.mean(1),
        on_treated=gains.mean(1, where=treated),
        naive=children.mean(1, where=treated) - children.mean(1, where=~treated),
    )


class EdgeLoop:
    """DRL for one edge at a time. It has our folds, penalty and clipping, and skips the fits that we skip."""

    def __init__(self, features: Floats, concepts: Flags, seed: int = 0) -> None:
        design, folds = design_matrix(features).numpy(), deal_folds(concepts, seed)
        self._concepts = concepts
        self._splits = [(folds == k, design[folds != k], design[folds == k]) for k in range(FOLDS)]

    def effect(self, parent: int, child: int) -> float:
        treated, outcome = self._concepts[:, parent], self._concepts[:, child]
        if len(np.unique(outcome[treated])) < 2 and len(np.unique(outcome[~treated])) < 2:
            return float(outcome[treated].any()) - float(outcome[~treated].any())
        propensity = self._cross_fit(treated, np.ones_like(treated))
        means = []
        for arm, chance in [(treated, propensity), (~treated, 1 - propensity)]:
            expected = self._cross_fit(outcome, arm)
            residuals = arm * (outcome - expected) / chance.clip(min=propensity_floor(len(arm)))
            means.append(np.clip(np.mean(expected + residuals), 0, 1))
        return float(means[0] - means[1])

    def _cross_fit(self, target: Flags, arm: Flags) -> NDArray[np.float64]:
        predictions = np.full(len(target), float(target[arm].any()))
        if len(np.unique(target[arm])) == 2:
            for held_out, train, test in self._splits:
                rows = slice(None) if arm.all() else arm[~held_out]
                model = LogisticRegression(fit_intercept=False, max_iter=1000)
                predictions[held_out] = model.fit(train[rows], target[~held_out][rows]).predict_proba(test)[:, 1]
        return predictions


def dowhy_psm(features: Floats, treated: Flags, outcome: Flags) -> float:
    import pandas as pd
    from dowhy import CausalModel

    table = pd.DataFrame(features).add_prefix("h")
    data = table.assign(t=treated, y=outcome.astype(float))
    model = CausalModel(data, treatment="t", outcome="y", common_causes=list(table))
    estimand = model.identify_effect(proceed_when_unidentifiable=True)
    return float(model.estimate_effect(estimand, "backdoor.propensity_score_matching", target_units="att").value)


def econml_drl(features: Floats, treated: Flags, outcome: Flags) -> tuple[float, float]:
    from econml.dr import LinearDRLearner
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    # Its one outcome model takes the treatment as an input: interactions let the two arms differ.
    outcome_model = make_pipeline(PolynomialFeatures(interaction_only=True), LogisticRegression())
    learner = LinearDRLearner(
        model_propensity=LogisticRegression(),
        model_regression=outcome_model,
        discrete_outcome=True,
        random_state=0,
    )
    inference = learner.fit(outcome.astype(int), treated.astype(int), W=features).ate_inference()
    return float(np.squeeze(inference.mean_point)), float(np.squeeze(inference.stderr_mean))


def agreement(rows: int = 10_000) -> None:
    warnings.simplefilter("ignore", DataConversionWarning)  # EconML passes its outcome as a column.
    study = confounded(rows, seed=0)
    data = study.features, study.concepts, study.edges
    matched, robust = psm(*data), drl(*data)
    assert matched.errors is not None and robust.errors is not None
    print("| naive | true, on the treated | PSM | DoWhy | true, on all | DRL | EconML |\n" + "|---" * 7 + "|")
    for k, (parent, child) in enumerate(study.edges):
        columns = study.features, study.concepts[:, parent], study.concepts[:, child]
        econml, econml_error = econml_drl(*columns)
        print(
            f"| {study.naive[k]:.3f} | {study.on_treated[k]:.3f} "
            f"| {matched.values[k]:.3f} ± {matched.errors[k]:.3f} | {dowhy_psm(*columns):.3f} "
            f"| {study.on_all[k]:.3f} | {robust.values[k]:.3f} ± {robust.errors[k]:.3f} "
            f"| {econml:.3f} ± {econml_error:.3f} |"
        )


def synthetic_features(graph: Graph, labels: Indices, width: int) -> Floats:
    """Noise about centres that labels inherit from their ancestors, with an encoder's falling spectrum."""
    random = np.random.default_rng(0)
    lineages = concept_matrix(graph, np.arange(len(graph.labels)))
    centres = lineages @ random.standard_normal((len(graph.concepts), width)) / lineages.sum(1)[:, None] ** 0.5
    latent = centres[labels].astype(np.float32) + 2 * random.standard_normal((len(labels), width), np.float32)
    mixing = random.standard_normal((width, width)) / np.arange(1, width + 1)[:, None] ** 0.5
    return np.asarray(latent @ mixing.astype(np.float32))


def timed(work: Callable[[], Any]) -> tuple[Any, NDArray[np.float64]]:
    """The result, and the wall and CPU seconds that it took."""
    start = np.array([time.perf_counter(), time.process_time()])
    return work(), np.array([time.perf_counter(), time.process_time()]) - start


def speed(widths: list[int], sampled: int, saved: str | None) -> None:
    graph = Graph.load("imagenet")
    labels = np.arange(len(graph.labels)).repeat(20)
    sample = np.random.default_rng(0).permutation(len(graph.edges))[:sampled]
    print(f"The loop is timed on {len(sample)} random edges and scaled to all {len(graph.edges):,}.\n")
    print("| features | ncg, s (CPU s) | loop, s (CPU s) | ratio | largest difference |\n" + "|---" * 5 + "|")

    def compare(features: Floats) -> None:
        (_, robust), ours = timed(lambda: graph_effects(graph, features, labels))
        loop = EdgeLoop(features, concept_matrix(graph, labels))
        values, theirs = timed(lambda: [loop.effect(*edge) for edge in graph.edges[sample]])
        theirs *= len(graph.edges) / len(sample)
        print(
            f"| {len(features):,} by {features.shape[1]:,} | {ours[0]:.1f} ({ours[1]:.1f}) "
            f"| {theirs[0]:.0f} ({theirs[1]:.0f}) | {theirs[0] / ours[0]:.0f} ({theirs[1] / ours[1]:.0f}) "
            f"| {abs(robust.values[sample] - values).max():.4f} |"
        )

    for features in [np.load(saved)] if saved else (synthetic_features(graph, labels, w) for w in widths):
        compare(features)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["agreement", "speed"])
    parser.add_argument("--widths", type=int, nargs="+", default=[512, 2048], help="of the synthetic features")
    parser.add_argument("--edges", type=int, default=40, help="how many the loop is timed on")
    parser.add_argument("--features", help="a .npy file with 20 rows for each label in turn, to use instead")
    options = parser.parse_args()
    if options.part == "agreement":
        agreement()
    else:
        speed(options.widths, options.edges, options.features)
