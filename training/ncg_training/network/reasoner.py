"""Features and interventions in; probabilities and the terms of the trace out."""

from torch import Tensor, nn

from ncg_sdk.graph import Graph
from ncg_training.network.propagation import Flow, Propagation
from ncg_training.network.proposers import LabelProposer
from ncg_training.network.readout import Readout


class Reasoner(nn.Module):
    def __init__(self, graph: Graph, proposer: nn.Module, propagation: Propagation) -> None:
        super().__init__()
        self.proposer, self.propagation, self.readout = proposer, propagation, Readout(graph)

    def propose(self, features: Tensor) -> Tensor | Flow:
        """All that depends on `features` alone, which is `[N, width]`."""
        if isinstance(self.proposer, LabelProposer):
            return self.proposer.forward(features, self.propagation)
        proposals: Tensor = self.proposer(features)
        return proposals

    def logits(self, features: Tensor, fixed: Tensor, truth: Tensor) -> Tensor:
        """Every concept's logit. Where `fixed`, `truth` is 0 or 1. All three are `[concepts, N]`."""
        flow = self._flow(self.propose(features), fixed, truth)
        return self.propagation.project(flow.states, flow)

    def label_logits(self, features: Tensor) -> Tensor:
        """`[N, labels]`, whose softmax is the answer without interventions."""
        nothing = features.new_zeros(len(self.propagation.scale), len(features))
        return self.readout.label_logits(self.logits(features, nothing.bool(), nothing)).T

    def forward(self, features: Tensor, do_mask: Tensor, do_value: Tensor) -> tuple[Tensor, ...]:
        """The fields of `ncg_sdk.runtime.Reasoning`. `do_mask` and `do_value` are `[N, concepts]`."""
        return self.told(self.propose(features), do_mask, do_value)

    def told(self, proposed: Tensor | Flow, do_mask: Tensor, do_value: Tensor) -> tuple[Tensor, ...]:
        stated, values = do_mask.T > 0.5, do_value.T.clamp(0.0, 1.0)
        fixed = stated & ((values == 0) | (values == 1))
        trace = self._trace(self._flow(proposed, fixed, values))
        return self.readout(trace[0], stated, fixed, values), *(term.T for term in trace)

    def untold(self, rest: Flow) -> tuple[Tensor, ...]:
        """What `told` gives where nothing is stated, to the bit, in a quarter of the steps."""
        trace = self._trace(rest)
        return self.readout.label_logits(trace[0]).T.softmax(1), *(term.T for term in trace)

    def _flow(self, proposed: Tensor | Flow, fixed: Tensor, truth: Tensor) -> Flow:
        if isinstance(proposed, Flow):
            return self.propagation.disturb(proposed, fixed, truth)
        return self.propagation.forward(proposed, fixed, truth)

    def _trace(self, flow: Flow) -> tuple[Tensor, ...]:
        """The logits, values, evidence and messages, with the batch last."""
        logits, own = (self.propagation.project(part, flow) for part in (flow.states, flow.own))
        totals = logits if flow.totals is flow.states else self.propagation.project(flow.totals, flow)
        return logits, totals, own, self.propagation.messages(flow)
