"""Attributions as matplotlib figures. Save one with its `savefig`."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from torch import Tensor

from ncg_training.attribution.checks import AttributionError, Numbers
from ncg_training.attribution.result import Attribution

PANELS_ACROSS = 4
MOST_PANELS = 16


def plot_effects(
    attribution: Attribution,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> Figure:
    """A panel for each input (the 16 strongest, of more) and a curve for each output."""
    *shape, _, outputs = attribution.effects.shape
    inputs = _names(input_names, [f"input {', '.join(map(str, place))}" for place in np.ndindex(*shape)])
    labels = _names(output_names, [f"output {output}" for output in range(outputs)])
    strongest = attribution.strengths.amax(-1).flatten().argsort(descending=True, stable=True)
    shown = sorted(strongest[:MOST_PANELS].tolist())
    across, down = min(len(shown), PANELS_ACROSS), math.ceil(len(shown) / PANELS_ACROSS)
    figure = Figure(figsize=(0.6 + 2.4 * across, 0.6 + 2.2 * down), layout="constrained")
    for number, index in enumerate(shown):
        axes = figure.add_subplot(down, across, number + 1, sharey=figure.axes[0] if number else None)
        axes.spines[["top", "right"]].set_visible(False)
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.set(xlabel=inputs[index], ylabel="" if number % across else "causal effect")
        place = tuple(map(int, np.unravel_index(index, shape)))
        lines = axes.plot(_array(attribution.values[place]), _array(attribution.effects[place]))
    figure.legend(lines, labels, loc="outside upper center", ncols=min(outputs, 2 * across), frameon=False)
    return figure


def plot_saliency(
    attribution: Attribution,
    *,
    output: int = 0,
    sequence: Numbers | None = None,
    feature_names: Sequence[str] | None = None,
) -> Figure:
    """Features against time: how far each can move the output or, given a sequence, the effects of its own values."""
    if attribution.effects.ndim != 4:
        raise AttributionError("Saliency over time needs the result of `sequence_causal_effect`.")
    _, features, _, outputs = attribution.effects.shape
    if not 0 <= output < outputs:
        raise AttributionError(f"`output` must be from 0 to {outputs - 1}, but is {output}.")
    saliency = _array((attribution.strengths if sequence is None else attribution.at(sequence))[..., output].T)
    peak = abs(saliency).max() or 1
    colours, floor, label = ("Reds", 0, "strength") if sequence is None else ("RdBu_r", -peak, "causal effect")
    figure = Figure(figsize=(8, min(1.3 + 0.3 * features, 12)), layout="constrained")
    axes = figure.add_subplot()
    figure.colorbar(axes.imshow(saliency, colours, aspect="auto", vmin=floor, vmax=peak), label=label, aspect=8)
    axes.set_yticks(range(features), _names(feature_names, [f"feature {feature}" for feature in range(features)]))
    axes.xaxis.set_major_locator(MaxNLocator(nbins=20, integer=True))
    axes.set(xlabel="time step")
    return figure


def _names(given: Sequence[str] | None, plain: list[str]) -> list[str]:
    if given is not None and len(given) != len(plain):
        raise AttributionError(f"There must be {len(plain)} names, but there are {len(given)}.")
    return plain if given is None else list(given)


def _array(tensor: Tensor) -> NDArray[np.float64]:
    return tensor.double().cpu().numpy()
