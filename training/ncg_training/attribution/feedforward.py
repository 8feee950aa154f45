"""Attribution where no input causes another."""

from ncg_training.attribution.checks import Numbers, checked_samples
from ncg_training.attribution.curves import STEPS, TOLERANCE, Bounds, MethodName, effect_curves, named_method
from ncg_training.attribution.network import Model, running
from ncg_training.attribution.result import Attribution


def average_causal_effect(
    model: Model,
    data: Numbers,
    *,
    method: MethodName = "sampling",
    steps: int = STEPS,
    bounds: Bounds | None = None,
    baseline: Numbers | None = None,
    tolerance: float = TOLERANCE,
    batch_size: int | None = None,
) -> Attribution:
    """How far setting each input to each value moves each output, on average over the data.

    Args:
        model: A module or a function from `[n, inputs]` to `[n]` or `[n, outputs]`. It runs in evaluation mode.
        data: `[samples, inputs]`. It gives each input's range, and the other inputs' joint distribution.
        method: "sampling" averages over the samples. "taylor" is the paper's second-order expansion, which is wrong
            on ReLU networks and wherever else the model is far from quadratic.
        steps: The number of values for each input.
        bounds: The lowest and the highest values, in place of the data's. Each is one number or `[inputs]`.
        baseline: The neutral value, whose effect is zero: one number or `[inputs]`. Without it, effects are measured
            from the curve's mean, and those of an input that takes only two values from the lower one.
        tolerance: The error at which sampling a large problem may stop, as a share of each curve's height.
            With 0 it runs every sample at every value.
        batch_size: The most samples in one call of the model.
    """
    samples = checked_samples(data, "inputs")
    with running(model, samples, batch_size) as network:
        return effect_curves(network, named_method(method, tolerance), samples, steps, bounds, baseline)
