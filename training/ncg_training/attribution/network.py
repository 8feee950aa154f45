"""The caller's model as a plain function of each sample: repeatable, in evaluation mode and with flat outputs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from ncg_sdk.errors import first_line
from ncg_training.attribution.checks import AttributionError, check_count

Model = Callable[[Tensor], Tensor]

# A batch that stays in a CPU's cache is faster than a larger one. A GPU wants more.
BATCH_SAMPLES = 4096
BATCH_NUMBERS = 2**20
GPU_FACTOR = 16
PROBE_SAMPLES = 16


@dataclass(frozen=True)
class Network:
    """A function from `[n, ...]` to `[n, outputs]`, with the data in the dtype and on the device that it takes."""

    function: Model
    samples: Tensor
    batch_size: int

    @property
    def rows(self) -> Tensor:
        """The samples as `[samples, inputs]`."""
        return self.samples.flatten(1)

    @cached_property
    def outputs(self) -> int:
        return self(self.rows[:2].clone()).shape[1]

    @property
    def epsilon(self) -> float:
        return torch.finfo(self.samples.dtype).eps

    def __call__(self, rows: Tensor) -> Tensor:
        """`[n, inputs]` to float64 `[n, outputs]`. The model may overwrite `rows`."""
        return self.function(rows.unflatten(1, self.samples.shape[1:])).double()


@contextmanager
def running(model: Model, samples: Tensor, batch_size: int | None) -> Iterator[Network]:
    """Leaves the model's modes and statistics as it found them."""
    if not callable(model):
        raise AttributionError(f"`model` must be a module or a function, but is of type {type(model).__name__}.")
    if isinstance(model, nn.Module):
        samples = samples.to(next((weight for weight in model.parameters() if weight.is_floating_point()), samples))
    if batch_size is None:
        factor = 1 if samples.device.type == "cpu" else GPU_FACTOR
        batch_size = factor * max(2, min(BATCH_SAMPLES, BATCH_NUMBERS // samples[0].numel()))
    check_count(batch_size, "batch_size", least=1)
    network = Network(partial(_flat_outputs, model), samples.contiguous(), batch_size)
    with torch.no_grad(), ExitStack() as undo:
        with _evaluation_mode(model, undo):
            _check_function_of_each_sample(network)
        yield network


def _flat_outputs(model: Model, batch: Tensor) -> Tensor:
    try:
        outputs = model(batch)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        given = f"{batch.dtype} {list(batch.shape)} on {batch.device}"
        raise AttributionError(f"The model failed on a batch of {given}: {first_line(error)}.") from error
    if not isinstance(outputs, Tensor):
        raise AttributionError(
            f"The model must return one tensor, not a {type(outputs).__name__}. Wrap it to pick one."
        )
    # A model that ends in `squeeze()` drops the axis of a batch of one.
    if (len(batch) > 1 and outputs.shape[:1] != batch.shape[:1]) or not outputs.numel() or outputs.is_complex():
        raise AttributionError(
            f"The model must return real [{len(batch)}] or [{len(batch)}, outputs] for {len(batch)} samples, "
            f"but returned {outputs.dtype} {list(outputs.shape)}."
        )
    return outputs.detach().reshape(len(batch), -1).to(batch.device)


@contextmanager
def _evaluation_mode(model: Model, undo: ExitStack) -> Iterator[None]:
    """Switches the model, or the modules that a plain function calls within this block, until `undo` closes."""
    caller = threading.get_ident()

    def switch(root: nn.Module, _inputs: object = None) -> None:
        if threading.get_ident() == caller and any(module.training for module in root.modules()):
            # `train` reaches the children too, so parents must be restored first.
            for module in reversed(list(root.modules())):
                undo.callback(module.train, module.training)
            root.eval()

    owner = getattr(model, "__self__", model)
    if isinstance(owner, nn.Module):
        switch(owner)
        yield
    else:
        with nn.modules.module.register_module_forward_pre_hook(switch):
            yield


def _check_function_of_each_sample(network: Network) -> None:
    """Interventions share batches, so noise or batch statistics would pass for effects."""
    rows = network.rows[: max(2, min(PROBE_SAMPLES, network.batch_size))]
    outputs = network(rows.clone())
    if not outputs.isfinite().all():
        raise AttributionError("The model returns a NaN or an infinity on the data itself.")
    margin = 1e-3 * outputs.std(0) + 100 * network.epsilon * outputs.abs().amax()
    if not ((network(rows.clone()) - outputs).abs() <= margin).all():
        raise AttributionError("The model gives two answers for one input. Turn off its dropout or other noise.")
    # The batch keeps its size, since a GPU picks its kernels, and so its rounding, by size.
    among_copies = network(rows[0].repeat(len(rows), 1))[0]
    if not ((among_copies - outputs[0]).abs() <= margin).all():
        raise AttributionError("The model's answer for a sample depends on the rest of its batch, and must not.")
