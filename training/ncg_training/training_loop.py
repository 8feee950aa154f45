"""Gradient steps with intervention training, for any model of a graph's concepts."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ncg_sdk.graph import Graph
from ncg_sdk.progress import SILENT, Progress
from ncg_training.examples import Examples
from ncg_training.network.runs import SumUp
from ncg_training.recipes import Recipe

# A module with the `logits(features, fixed, truth)` of a `Reasoner`.
# From concept logits, concept targets (both `[concepts, N]`) and labels `[N]`.
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


def concept_loss(logits: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
    """The paper's: binary cross-entropy over all concepts."""
    return binary_cross_entropy_with_logits(logits, targets)


def steps_of(recipe: Recipe, examples: Examples) -> int:
    return recipe.epochs * math.ceil(len(examples) / recipe.batch_size)


def train_as_paper[ConceptModel: nn.Module](
    model: ConceptModel,
    graph: Graph,
    examples: Examples,
    recipe: Recipe,
    loss: Loss = concept_loss,
    progress: Progress = SILENT,
) -> ConceptModel:
    """By AdamW at a constant rate."""
    optimiser = torch.optim.AdamW(model.to(examples.device).parameters(), recipe.learning_rate, fused=True)
    for _ in train_steps(model, graph, examples, recipe, loss, optimiser, steps_of(recipe, examples), progress):
        pass
    return model


def train_steps(
    model: Any,
    graph: Graph,
    examples: Examples,
    recipe: Recipe,
    loss: Loss,
    optimiser: torch.optim.Optimizer,
    steps: int,
    progress: Progress,
) -> Iterator[None]:
    """Yields after each step. In each, every prior of every image is set to its true value with some probability."""
    targets_of = concept_targets(graph, examples.device)
    rates = torch.zeros(len(graph.concepts), 1, device=examples.device)
    rates[graph.priors] = recipe.intervention_rate
    batches = examples.shuffled_forever(recipe.batch_size, np.random.default_rng(recipe.seed))
    model.train()
    for _ in progress.track(range(steps), "Fitting the graph"):
        features, labels = next(batches)
        targets = targets_of(labels)
        logits = model.logits(features, torch.rand_like(targets) < rates, targets)
        optimiser.zero_grad()
        loss(logits, targets, labels).backward()
        optimiser.step()
        yield
    model.eval()


def concept_targets(graph: Graph, device: str) -> Callable[[Tensor], Tensor]:
    """From labels `[N]` to `[concepts, N]`, which is 1 for each label and all its ancestors."""
    sum_up, every_label = SumUp(graph).to(device), torch.arange(len(graph.labels), device=device)
    return lambda labels: sum_up((every_label[:, None] == labels).float())
