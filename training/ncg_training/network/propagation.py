"""The reasoning equation: c[j] = phi(g[j] + sum_i A[i, j] * c[i] + U[j])."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ncg_sdk.graph import Graph
from ncg_training.network.links import Links

FIXED_LOGIT = 5.0
UPDATE_WIDTH = 64


class Flow(NamedTuple):
    """One pass through the graph. Each is `[concepts, N, heads]`, but `fixed`, which is `[concepts, N, 1]`."""

    fixed: Tensor
    own: Tensor  # The proposal, or the value that a concept was fixed to.
    totals: Tensor  # With the parents' messages, before phi.
    states: Tensor


class Propagation(nn.Module):
    """Reasons a level at a time. `scale` is the paper's learnable scaled weight `w`, `[concepts, heads]`."""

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
        self._level_edges = [
            slice(graph.first_edge[level.start], graph.first_edge[level.stop]) for level in graph.levels
        ]
        self.into_level = nn.ModuleList(
            Links(graph.edges[edges] - [0, level.start], size)
            for level, edges, size in zip(graph.levels, self._level_edges, self._level_sizes, strict=True)
        )

    def forward(self, proposals: Tensor, fixed: Tensor, truth: Tensor) -> Flow:
        """`proposals` is `[concepts, N, heads]`. Where `fixed`, `truth` is 0 or 1; both are `[concepts, N]`."""
        if self.training and self.noise:
            proposals = proposals + self.noise * torch.randn_like(proposals)
        fixed = fixed.unsqueeze(-1)
        own = torch.where(fixed, (2 * truth.unsqueeze(-1) - 1) * FIXED_LOGIT, proposals)
        totals: list[Tensor] = []
        states = None
        levels = zip(
            own.split(self._level_sizes),
            fixed.split(self._level_sizes),
            self.into_level,
            self._level_edges,
            strict=True,
        )
        for level_own, level_fixed, from_parents, edges in levels:
            total = level_own
            if states is not None:
                total = torch.where(level_fixed, level_own, level_own + from_parents(states, self.edge_weights[edges]))
            state = total if self.update is None else torch.where(level_fixed, level_own, self.update(total))
            totals.append(total)
            states = state if states is None else torch.cat([states, state])
        assert states is not None
        return Flow(fixed, own, states if self.update is None else torch.cat(totals), states)

    def proposals_for(self, states: Tensor) -> Tensor:
        """`c - A^T c`: what to propose so that the parents' messages restore `states`, where there is no `phi`."""
        proposals: Tensor = states - self.edges(states, self.edge_weights)
        return proposals

    def project(self, vectors: Tensor, flow: Flow) -> Tensor:
        """`c[j] . w[j]`, `[concepts, N]`. A fixed concept keeps its value whatever its weight has become."""
        return torch.where(flow.fixed[..., 0], flow.own[..., 0], (vectors * self.scale.unsqueeze(1)).sum(-1))

    def messages(self, flow: Flow) -> Tensor:
        """What each edge adds to its child's projected total, `[edges, N]`."""
        parent, child = self.edges.source, self.edges.target
        gain = self.scale.index_select(0, child) * self.edge_weights.unsqueeze(1)
        sent = (flow.states.index_select(0, parent) * gain.unsqueeze(1)).sum(-1)
        return torch.where(flow.fixed[..., 0].index_select(0, child), 0, sent)


def _update_function(heads: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(heads, UPDATE_WIDTH),
        nn.Tanh(),
        nn.Linear(UPDATE_WIDTH, UPDATE_WIDTH),
        nn.Tanh(),
        nn.Linear(UPDATE_WIDTH, heads),
    )
