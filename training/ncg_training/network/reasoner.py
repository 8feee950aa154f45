"""Features and interventions in; probabilities and the terms of the trace out."""

from torch import Tensor, nn

from ncg_sdk.graph import Graph
from ncg_training.network.propagation import Flow, Propagation
from ncg_training.network.readout import Readout


class Reasoner(nn.Module):
    def __init__(self, graph: Graph, proposer: nn.Module, propagation: Propagation) -> None:
        super().__init__()
        self.proposer, self.propagation, self.readout = proposer, propagation, Readout(graph)

    def flow(self, features: Tensor, fixed: Tensor, truth: Tensor) -> Flow:
        """`features` is `[N, width]`. Where `fixed`, `truth` is 0 or 1; both are `[concepts, N]`."""
        flow: Flow = self.propagation(self.proposer(features, self.propagation), fixed, truth)
        return flow

    def logits(self, features: Tensor, fixed: Tensor, truth: Tensor) -> Tensor:
        """Every concept's logit, `[concepts, N]`."""
        flow = self.flow(features, fixed, truth)
        return self.propagation.project(flow.states, flow)

    def label_logits(self, features: Tensor) -> Tensor:
        """`[N, labels]`, whose softmax is the answer without interventions."""
        nothing = features.new_zeros(len(self.propagation.scale), len(features))
        return self.readout.log_scores(self.logits(features, nothing.bool(), nothing)).T / self.readout.temperature

    def forward(self, features: Tensor, do_mask: Tensor, do_value: Tensor) -> tuple[Tensor, ...]:
        """The fields of `ncg_sdk.runtime.Reasoning`. `do_mask` and `do_value` are `[N, concepts]`."""
        stated, values = do_mask.T > 0.5, do_value.T.clamp(0.0, 1.0)
        fixed = stated & ((values == 0) | (values == 1))
        flow = self.flow(features, fixed, values)
        logits, own = (self.propagation.project(part, flow) for part in (flow.states, flow.own))
        totals = logits if flow.totals is flow.states else self.propagation.project(flow.totals, flow)
        return (
            self.readout(logits, stated, fixed, values),
            logits.T,
            totals.T,
            own.T,
            self.propagation.messages(flow).T,
        )
