"""Fitting the proposer and the propagation together, by each recipe."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ncg_sdk.graph import Graph
from ncg_sdk.progress import SILENT, Progress
from ncg_training.examples import Examples
from ncg_training.label_head import LabelHead, log_frequencies
from ncg_training.network import DenseProposer, LabelProposer, Propagation, Reasoner
from ncg_training.network.propagation import FIXED_LOGIT
from ncg_training.network.runs import SumUp
from ncg_training.recipes import Recipe
from ncg_training.training_loop import steps_of, train_as_paper, train_steps

_FEWEST_STEPS = 60
_SCALE_PENALTY = 1.0
_USUAL_CHANGE = 0.05


def assemble(graph: Graph, proposer: nn.Module, edge_weights: Tensor, recipe: Recipe) -> Reasoner:
    propagation = Propagation(graph, edge_weights, recipe.heads, recipe.update == "mlp", recipe.noise)
    propagation.edge_weights.requires_grad_(recipe.weights == "learn")
    propagation.scale.requires_grad_(recipe.scaled_weight)
    return Reasoner(graph, proposer, propagation).eval()


def fit_paper(
    graph: Graph, edge_weights: Tensor, examples: Examples, recipe: Recipe, progress: Progress = SILENT
) -> Reasoner:
    torch.manual_seed(recipe.seed)
    proposer = dense_proposer(examples, len(graph.concepts), recipe)
    model = assemble(graph, proposer, edge_weights, recipe)
    proposer.start_at(model.propagation.proposals_for(base_logits(graph, examples)))
    return train_as_paper(model, graph, examples, recipe, progress=progress)


def dense_proposer(examples: Examples, outputs: int, recipe: Recipe) -> DenseProposer:
    sample = examples.at_most(4096, np.random.default_rng(recipe.seed)).tensors()[0]
    return DenseProposer(sample, outputs, recipe.heads, hidden=recipe.proposer == "mlp")


def base_logits(graph: Graph, examples: Examples) -> Tensor:
    """Each concept's log-odds among the examples.

    Most concepts are rare. From even odds, the first gradients would be so large that Adam's steps stayed small after.
    """
    counts: Tensor = SumUp(graph)(examples.counts(len(graph.labels)).cpu())
    return ((counts + 0.5) / (len(examples) + 1)).logit().clamp(max=FIXED_LOGIT)


def fit_default(
    graph: Graph,
    edge_weights: Tensor,
    examples: Examples,
    recipe: Recipe,
    head: LabelHead,
    progress: Progress = SILENT,
) -> Reasoner:
    """Goes on from a fitted head, adding cross-entropy over the labels and the head's penalty to the paper's loss."""
    torch.manual_seed(recipe.seed)
    model = assemble(graph, LabelProposer(graph, head), edge_weights, recipe).to(examples.device)
    # Adam's steps ignore scale, and would swamp a change that the penalty has kept small.
    rates = [recipe.learning_rate, recipe.learning_rate * float(head.change.detach().std()) / _USUAL_CHANGE]
    optimiser = torch.optim.Adam([{"params": part.parameters()} for part in (model.propagation, head)], fused=True)
    steps = max(_FEWEST_STEPS, steps_of(recipe, examples))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, cycle_momentum=False)
    offsets = log_frequencies(examples, len(graph.labels))
    # A concept with no images would learn only that it is never true.
    has_images = (SumUp(graph).to(examples.device)(examples.counts(len(graph.labels))) > 0).float()

    def loss(logits: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
        of_labels = cross_entropy(model.readout.log_scores(logits).T + offsets, labels)
        of_concepts = binary_cross_entropy_with_logits(logits, targets, has_images[:, None])
        penalty = head.penalty() + _SCALE_PENALTY * (model.propagation.scale - 1).square().sum()
        return of_labels + of_concepts + penalty / len(examples)

    for _ in train_steps(model, graph, examples, recipe, loss, optimiser, steps, progress):
        schedule.step()
        model.propagation.scale.data.clamp_(min=0.1)  # The proposer divides by it.
    return model
