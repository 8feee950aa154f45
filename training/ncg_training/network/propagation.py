"""The reasoning equation: c[j] = phi(g[j] + sum_i A[i, j] * c[i] + U[j])."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ncg_sdk.graph import Graph
from ncg_training.network.links import Links

FIXED_LOGIT = 5.0
UPDATE_WIDTH = 64


class Flow(NamedTuple):
    """One pass through the graph. Each is `[concepts, N, heads]`, but `fixed`, which is `[concepts, N, 1]`."""

    fixed: Tensor | None  # None where nothing can be.
    own: Tensor  # The proposal, or the value that a concept was fixed to.
    weights: Tensor  # `[edges, N or 1, 1]`; zero into a concept that is fixed.
    totals: Tensor  # With the parents' messages, before phi.
    states: Tensor


class Propagation(nn.Module):
    """Reasons a level at a time. `scale` is the paper's learnable scaled weight `w`, `[concepts, heads]`."""

    child_in_level: Tensor

    def __init__(
        self, graph: Graph, edge_weights: Tensor, heads: int = 1, update: bool = False, noise: float = 0
    ) -> None:
        super().__init__()
        self.noise = noise
        self.edge_weights = nn.Parameter(edge_weights.clone(), requires_grad=False)
        self.scale = nn.Parameter(torch.full((len(graph.concepts), heads), 1 / heads))
        self.update = _update_function(heads) if update else None
        self.edges = Links(graph.edges, len(graph.concepts))
        self._level_sizes = [level.stop - level.start for level in graph.levels]
        self._edge_counts = [graph.first_edge[level.stop] - graph.first_edge[level.start] for level in graph.levels]
        starts = np.repeat([level.start for level in graph.levels], self._edge_counts)
        self.register_buffer("child_in_level", torch.tensor(graph.edges[:, 1] - starts), persistent=False)

    def forward(self, proposals: Tensor, fixed: Tensor, truth: Tensor) -> Flow:
        """`proposals` is `[concepts, N, heads]`. Where `fixed`, `truth` is 0 or 1; both are `[concepts, N]`."""
        return self._by_level(proposals, fixed.unsqueeze(-1), _fixed_states(truth))

    def at_rest(self, states: Tensor) -> Flow:
        """The pass that ends in `states` with nothing fixed, where there is no `phi`. It walks through no levels."""
        return Flow(None, self.proposals_for(states), self.edge_weights.view(-1, 1, 1), states, states)

    def disturb(self, rest: Flow, fixed: Tensor, truth: Tensor) -> Flow:
        """`forward` of `rest`'s proposals. Only changes travel, so a state that none reaches is the same to the bit."""
        fixed, held = fixed.unsqueeze(-1), _fixed_states(truth)
        change = self._by_level(torch.zeros_like(rest.states), fixed, held - rest.states)
        states = torch.where(fixed, held, rest.states + change.states)
        return Flow(fixed, torch.where(fixed, held, rest.own + change.own), change.weights, states, states)

    def proposals_for(self, states: Tensor) -> Tensor:
        """`c - A^T c`: what to propose so that the parents' messages restore `states`, where there is no `phi`."""
        proposals: Tensor = states - self.edges(states, self.edge_weights)
        return proposals

    def project(self, vectors: Tensor, flow: Flow) -> Tensor:
        """`c[j] . w[j]`, `[concepts, N]`. A fixed concept keeps its value whatever its weight has become."""
        scaled = _over_heads(vectors * self.scale.unsqueeze(1))
        return (scaled if flow.fixed is None else torch.where(flow.fixed, flow.own[..., :1], scaled)).squeeze(-1)

    def messages(self, flow: Flow) -> Tensor:
        """What each edge adds to its child's projected total, `[edges, N]`."""
        sent = flow.states.index_select(0, self.edges.source) * flow.weights
        return _over_heads(sent * self.scale.index_select(0, self.edges.target).unsqueeze(1)).squeeze(-1)

    def _by_level(self, proposals: Tensor, fixed: Tensor, held: Tensor) -> Flow:
        if self.training and self.noise:
            proposals = proposals + self.noise * torch.randn_like(proposals)
        own = torch.where(fixed, held, proposals)
        weights = self.edge_weights.view(-1, 1, 1) * (~fixed).index_select(0, self.edges.target)
        children = self.child_in_level.view(-1, 1, 1).expand(-1, *own.shape[1:])
        levels = zip(
            *(each.split(self._level_sizes) for each in (own, fixed)),
            *(each.split(self._edge_counts) for each in (self.edges.source, children, weights)),
            strict=True,
        )
        totals: list[Tensor] = []
        states = None
        for level_own, level_fixed, parent, child, weight in levels:
            total = level_own
            if states is not None:
                total = level_own.scatter_add(0, child, states.index_select(0, parent) * weight)
            state = total if self.update is None else torch.where(level_fixed, level_own, self.update(total))
            totals.append(total)
            states = state if states is None else torch.cat([states, state])
        assert states is not None
        return Flow(fixed, own, weights, states if self.update is None else torch.cat(totals), states)


def _fixed_states(truth: Tensor) -> Tensor:
    return (2 * truth.unsqueeze(-1) - 1) * FIXED_LOGIT


def _over_heads(terms: Tensor) -> Tensor:
    """The usual recipe has one head, and its export is spared the sum."""
    return terms if terms.shape[-1] == 1 else terms.sum(-1, keepdim=True)


def _update_function(heads: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(heads, UPDATE_WIDTH),
        nn.Tanh(),
        nn.Linear(UPDATE_WIDTH, UPDATE_WIDTH),
        nn.Tanh(),
        nn.Linear(UPDATE_WIDTH, heads),
    )
