"""Causal attribution beside a loop that builds a Hessian for each input and value. Times are CPU time on one thread.

python benchmarks/attribution.py speed      # against the loop
python benchmarks/attribution.py accuracy   # against running every sample at every value
python benchmarks/attribution.py wide       # time and peak memory with 2,048 inputs
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ncg_training.attribution import average_causal_effect

Hessian = Callable[[Callable[[Tensor], Tensor], Tensor], Tensor]
HESSIANS: dict[str, Hessian] = {
    "autograd loop": torch.autograd.functional.hessian,
    "torch.func loop": lambda function, point: torch.func.jacrev(torch.func.jacrev(function))(point),
}
LOOP_INPUTS = 1


def problem(inputs: int, samples: int, activation: type[nn.Module]) -> tuple[nn.Module, Tensor]:
    """A network with two hidden layers of 64, scaled so that they bend, and correlated inputs."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(inputs, 64), activation(), nn.Linear(64, 64), activation(), nn.Linear(64, 1))
    for weight in list(model.parameters())[::2]:
        nn.init.kaiming_normal_(weight)
    data = torch.randn(samples, inputs) + torch.randn(samples, 4) @ torch.randn(4, inputs) / 2
    return model.requires_grad_(False), data


def hessian_loop(hessian: Hessian, model: nn.Module, data: Tensor, values: Tensor) -> Tensor:
    """The paper's expectations for the first `len(values)` inputs."""
    mean, covariance = data.mean(0), data.T.cov(correction=0)
    expectations = torch.empty_like(values)
    for column, settings in enumerate(values):
        point, cut = mean.clone(), covariance.clone()
        cut[column] = cut[:, column] = 0
        for step, value in enumerate(settings):
            point[column] = value
            expectations[column, step] = model(point)[0] + (hessian(lambda x: model(x)[0], point) * cut).sum() / 2
    return expectations


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed() -> None:
    """Every input costs a loop the same, so the loops are timed on one and scaled up."""
    for inputs, samples in (16, 1000), (64, 1000), (64, 10_000), (256, 1000):
        model, data = problem(inputs, samples, nn.Tanh)
        expansion = average_causal_effect(model, data, method="taylor")
        ours = {
            method: seconds(partial(average_causal_effect, model, data, method=method))
            for method in ("sampling", "taylor")
        }
        print(f"{inputs} inputs, {samples} samples:", *(f"{method} {taken:.3f} s" for method, taken in ours.items()))
        for name, hessian in HESSIANS.items():
            loop = partial(hessian_loop, hessian, model, data, expansion.values[:LOOP_INPUTS])
            taken = seconds(loop) * inputs / LOOP_INPUTS
            gap = (loop() - expansion.expectations[:LOOP_INPUTS, :, 0]).abs().max() / expansion.strengths.max()
            ratios = ", ".join(f"{taken / ours[method]:.1f}x {method}" for method in ours)
            print(f"  {name} {taken:.2f} s: {ratios}; differs from taylor by {gap:.1%} of the tallest curve")


def accuracy() -> None:
    for activation in nn.Tanh, nn.ReLU:
        model, data = problem(64, 2000, activation)
        truth = average_causal_effect(model, data, tolerance=0)
        for method in "sampling", "taylor":
            estimate = average_causal_effect(model, data, method=method)
            errors = (estimate.effects - truth.effects).abs().amax(1) / truth.strengths
            print(f"{activation.__name__} {method}: median {errors.median():.2%}, worst {errors.max():.2%} of a curve")


def wide() -> None:
    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts it in KiB.

    model, data = problem(2048, 256, nn.ReLU)
    before = peak()
    taken = seconds(partial(average_causal_effect, model, data), repeats=1)
    print(f"2,048 inputs, 256 samples: {taken:.0f} s; peak memory rose from {before:.0f} to {peak():.0f} MiB")


if __name__ == "__main__":
    benchmarks = {"speed": speed, "accuracy": accuracy, "wide": wide}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    torch.set_num_threads(1)
    benchmarks[parser.parse_args().benchmark]()
