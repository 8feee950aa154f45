"""Effect curves, and what can be read from them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ncg_training.attribution.checks import AttributionError, Numbers, finite_tensor


@dataclass(frozen=True, eq=False)
class Attribution:
    """A curve for each input and output. For sequences, `inputs` stands for the two axes `time, features`."""

    values: Tensor
    """`[inputs, steps]`: evenly spaced over each input's range."""
    effects: Tensor
    """`[inputs, steps, outputs]`: `E[y | do(input = value)]`, less the baseline."""
    baselines: Tensor
    """`[inputs, outputs]`"""

    @property
    def expectations(self) -> Tensor:
        """`[inputs, steps, outputs]`: `E[y | do(input = value)]`."""
        return self.effects + self.baselines.unsqueeze(-2)

    @property
    def strengths(self) -> Tensor:
        """`[inputs, outputs]`: how far each input can move each output, from its lowest effect to its highest."""
        return self.effects.amax(-2) - self.effects.amin(-2)

    def at(self, sample: Numbers) -> Tensor:
        """`[inputs, outputs]`: the effects of one sample's own values, interpolated between the steps."""
        point = finite_tensor(sample, "sample").to(self.values)
        low, high = self.values[..., 0], self.values[..., -1]
        if point.shape != low.shape:
            raise AttributionError(f"`sample` must have shape {list(low.shape)}, but has {list(point.shape)}.")
        if len(outside := ((point < low) | (point > high)).nonzero()):
            raise AttributionError(f"`sample` lies outside the curve of input {outside[0].tolist()}. Widen `bounds`.")
        steps = torch.arange(self.values.shape[-1], device=point.device)
        position = ((point - low) / (high - low)).nan_to_num() * steps[-1]  # A constant input gives 0 / 0.
        weights = (1 - (position[..., None] - steps).abs()).clamp(min=0)
        return torch.einsum("...s,...so->...o", weights, self.effects)
