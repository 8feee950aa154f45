"""What the caller gave, as tensors that can be trusted, or an error that says what is wrong."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ncg_sdk.errors import NcgError, first_line

Numbers = Tensor | ArrayLike


class AttributionError(NcgError, ValueError):
    """A model, its data or a setting cannot be used for attribution."""


def finite_tensor(numbers: Numbers, name: str) -> Tensor:
    try:
        tensor = numbers.detach() if isinstance(numbers, Tensor) else torch.from_numpy(np.array(numbers))
    except (TypeError, ValueError) as error:
        raise AttributionError(f"`{name}` must be a tensor or an array of numbers: {first_line(error)}.") from error
    if tensor.is_complex() or tensor.layout != torch.strided:
        raise AttributionError(f"`{name}` must be real and dense, but is {tensor.dtype} in layout {tensor.layout}.")
    if not tensor.isfinite().all():
        place = torch.atleast_1d(~tensor.isfinite()).nonzero()[0].tolist()
        raise AttributionError(f"`{name}` has a NaN or an infinity at {place}. Drop it or fill it in.")
    return tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype())


def checked_samples(data: Numbers, *axes: str) -> Tensor:
    """`axes` names the axes of one sample."""
    samples = finite_tensor(data, "data")
    if samples.ndim != 1 + len(axes) or 0 in samples.shape[1:]:
        raise AttributionError(f"`data` must have shape [samples, {', '.join(axes)}], but has {list(samples.shape)}.")
    if len(samples) < 2:
        raise AttributionError(f"`data` needs at least two samples to give its inputs a range, but has {len(samples)}.")
    return samples


def for_each_input(numbers: Numbers, name: str, samples: Tensor) -> Tensor:
    """One float64 number for each input of a flattened sample."""
    tensor = finite_tensor(numbers, name).to(samples.device, torch.float64)
    try:
        return tensor.broadcast_to(samples.shape[1:]).flatten()
    except RuntimeError as error:
        raise AttributionError(
            f"`{name}` must be one number or have shape {list(samples.shape[1:])}, but has {list(tensor.shape)}."
        ) from error


def check_count(count: int, name: str, least: int) -> None:
    if not isinstance(count, int | np.integer) or count < least:
        raise AttributionError(f"`{name}` must be a whole number, at least {least}, but is {count!r}.")


def check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < 1:
        raise AttributionError(f"`tolerance` is a share, from 0 to below 1, but is {tolerance!r}.")
