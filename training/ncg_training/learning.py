"""From labelled features to a calibrated reasoner, with an honest figure for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ncg_sdk.graph import Graph
from ncg_sdk.progress import SILENT, Progress
from ncg_training.calibration import cool, honest_temperature
from ncg_training.effects import Effects, closed_form_psm
from ncg_training.examples import Examples
from ncg_training.fitting import assemble, fit_default, fit_paper
from ncg_training.label_head import HeadSettings, as_linear, fit_head
from ncg_training.network import LabelProposer, Reasoner
from ncg_training.recipes import Recipe
from ncg_training.starts import Start
from ncg_training.tuning import choose_settings, unseen_offset
from ncg_training.validation import Fold


class Trial(NamedTuple):
    """Examples, and a reasoner that was fitted without them."""

    reasoner: Reasoner
    held_out: Examples


@dataclass(frozen=True)
class Learned:
    reasoner: Reasoner
    settings: dict[str, Any] = field(default_factory=dict)
    trials: Sequence[Trial] = ()


def edge_weights(graph: Graph, recipe: Recipe, psm: Effects, drl: Effects | None) -> Tensor:
    """The adjacency that the recipe reasons with, or starts from."""
    match recipe.weights:
        case "zero":
            return torch.zeros(len(graph.edges))
        case "random":
            return torch.rand(len(graph.edges), generator=torch.Generator().manual_seed(recipe.seed))
        case "one" | "learn":
            return torch.ones(len(graph.edges))
    effects = drl if recipe.weights == "drl" else psm
    assert effects is not None
    if recipe.name == "paper":
        return torch.tensor(effects.values)
    # An effect holds each child's share of the images. The default recipe treats all labels as equally likely,
    # so it swaps that for the child's share of the labels, or a true parent would lift only its common children.
    return torch.tensor(effects.values - psm.values + closed_form_psm(graph).values)


def without_images(graph: Graph, start: Start, weights: Tensor, recipe: Recipe) -> Learned:
    """Nothing is fitted: left alone, the graph gives the start's answers."""
    return Learned(assemble(graph, LabelProposer(graph, as_linear(start.weight, start.bias)), weights, recipe))


def learn(
    graph: Graph,
    start: Start,
    weights: Tensor,
    examples: Examples,
    folds: Sequence[Fold],
    recipe: Recipe,
    progress: Progress = SILENT,
) -> Learned:
    """Settings and temperature come from the folds; the reasoner is then fitted to all of `examples`."""
    settings: dict[str, Any] = {}
    if recipe.name == "default":
        chosen, offset = choose_settings(start, folds, progress), 0.0
        if (start.known & (examples.counts(len(graph.labels)).cpu() == 0)).any():
            offset = unseen_offset(start, folds, chosen, np.random.default_rng(recipe.seed))
        settings = {**chosen._asdict(), "unseen_offset": offset}

    def fit(train: Examples, progress: Progress = SILENT) -> Reasoner:
        if recipe.name == "paper":
            return fit_paper(graph, weights, train, recipe, progress)
        return _fit_default(graph, start, weights, train, recipe, chosen, offset, progress)

    # Where little is held out, a second fit to take it in is not worth its time.
    final = folds[0].train if len(folds) == 1 and len(folds[0].train) >= 0.95 * len(examples) else examples
    reasoner = fit(final, progress)
    trials = [
        Trial(reasoner if fold.train is final else fit(fold.train), fold.held_out)
        for fold in progress.track(folds, "Validating")
    ]
    if trials:
        settings["temperature"] = honest_temperature(*held_out_scores(trials))
        for model in {reasoner, *(model for model, _ in trials)}:
            cool(model, settings["temperature"])
    return Learned(reasoner, settings, trials)


@torch.no_grad()
def held_out_scores(trials: Sequence[Trial]) -> tuple[Tensor, Tensor]:
    """Each held-out example's label logits `[N, labels]` without interventions, and its label."""
    parts = [
        (model.label_logits(features), labels)
        for model, examples in trials
        for features, labels in examples.batches(512)
    ]
    scores, labels = zip(*parts, strict=True)
    return torch.cat(scores), torch.cat(labels)


def _fit_default(
    graph: Graph,
    start: Start,
    weights: Tensor,
    examples: Examples,
    recipe: Recipe,
    settings: HeadSettings,
    offset: float,
    progress: Progress,
) -> Reasoner:
    with progress.step("Fitting the labels"):
        head = fit_head(start, examples, settings)
    model = fit_default(graph, weights, examples, recipe, head, progress)
    weight, bias = head.weight_and_bias()
    # A label with neither images nor a start can be reached only by an intervention.
    unseen = torch.where(start.known, offset, -30.0).to(bias.device) * (examples.counts(len(graph.labels)) == 0)
    model.proposer.classifier = as_linear(weight, bias + unseen)
    return model
