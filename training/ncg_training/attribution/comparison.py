"""Where two estimates of the same curves differ."""

from dataclasses import dataclass

import torch

from ncg_training.attribution.checks import AttributionError, check_tolerance
from ncg_training.attribution.result import Attribution


@dataclass(frozen=True)
class Disagreement:
    """The widest gap between two curves of one input and output."""

    input: int | tuple[int, ...]
    """An index, or `(time, feature)`."""
    output: int
    value: float
    """The input's value at the gap."""
    share: float
    """The gap, as a share of the tallest curve of this output in the reference."""


def disagreements(estimate: Attribution, reference: Attribution, *, tolerance: float = 0.05) -> list[Disagreement]:
    """The curves that differ by more than `tolerance` of the strongest effect on their output, worst first."""
    check_tolerance(tolerance)
    if estimate.effects.shape != reference.effects.shape or not torch.equal(estimate.values, reference.values):
        raise AttributionError("The attributions must come from the same model, data, `steps` and `bounds`.")
    gaps, steps = (estimate.effects - reference.effects).abs().max(-2)
    shares = gaps / reference.strengths.flatten(0, -2).amax(0)
    values = reference.values.gather(-1, steps)
    found = []
    for *place, output in (shares > tolerance).nonzero().tolist():
        curve = (*place, output)
        index = place[0] if len(place) == 1 else tuple(place)
        found.append(Disagreement(index, output, float(values[curve]), float(shares[curve])))
    return sorted(found, key=lambda each: -each.share)
