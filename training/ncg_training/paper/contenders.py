"""The models that the paper's experiments train."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from ncg_sdk.graph import Graph
from ncg_training.effects import Effects
from ncg_training.examples import Examples
from ncg_training.fitting import fit_paper
from ncg_training.learning import edge_weights
from ncg_training.network import Readout
from ncg_training.network.runs import SumDown
from ncg_training.paper.baselines import Bottleneck, MultiClass, MultiLabel
from ncg_training.recipes import Recipe, WeightKind
from ncg_training.training_loop import train_as_paper
from ncg_training.tuning import fit_probe
from ncg_training.validation import Fold

# From features `[N, width]`, and `fixed` and `truth` (both `[concepts, N]`), to label scores `[labels, N]`.
Scorer = Callable[[Tensor, Tensor, Tensor], Tensor]


class Contender(NamedTuple):
    """A baseline, or the causal graph with some kind of edge weights."""

    kind: Literal["multi-class", "multi-label", "bottleneck"] | WeightKind
    intervention_rate: float = Recipe().intervention_rate
    scaled_weight: bool = True


def fit_contender(
    contender: Contender, graph: Graph, examples: Examples, effects: tuple[Effects, Effects], recipe: Recipe
) -> Scorer:
    """Its scores are the paper's own readout: nothing is masked."""
    recipe = msgspec.structs.replace(
        recipe, intervention_rate=contender.intervention_rate, scaled_weight=contender.scaled_weight
    )
    one_head = msgspec.structs.replace(recipe, heads=1)
    torch.manual_seed(recipe.seed)
    model: Any
    if contender.kind == "multi-class":
        model = MultiClass(graph, examples, one_head)
        train_as_paper(model, graph, examples, recipe, model.loss)
    elif contender.kind == "multi-label":
        model = train_as_paper(MultiLabel(graph, examples, one_head), graph, examples, recipe)
    elif contender.kind == "bottleneck":
        model = train_as_paper(Bottleneck(graph, examples, one_head), graph, examples, recipe)
    else:
        recipe = msgspec.structs.replace(recipe, weights=contender.kind)
        model = fit_paper(graph, edge_weights(graph, recipe, *effects), examples, recipe)
    readout = Readout(graph).to(examples.device)
    if contender.kind == "multi-class" or readout.sum_narrower is None:
        return lambda *inputs: model.logits(*inputs)[graph.label_nodes]
    return lambda *inputs: readout.log_scores(model.logits(*inputs))


def fit_masked_probe(graph: Graph, examples: Examples, folds: list[Fold]) -> Scorer:
    """Logistic regression with a tuned penalty, which drops the labels that the interventions rule out."""
    probe = fit_probe(len(graph.labels), examples, folds)
    sum_down = SumDown(graph).to(examples.device)

    def scores(features: Tensor, fixed: Tensor, truth: Tensor) -> Tensor:
        agreement = sum_down(fixed * (2 * truth - 1))
        return torch.where(agreement == agreement.amax(0), probe(features).T, -np.inf)

    return scores
