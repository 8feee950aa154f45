"""A CUDA stream for each thread, so that one's copies and decoding overlap another's encoding."""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ncg_sdk.sessions import nvidia_driver

_thread = threading.local()


def own_stream(device: str) -> AbstractContextManager[Any]:
    if device != "cuda":
        return nullcontext()
    if not hasattr(_thread, "stream"):
        _thread.stream = torch.cuda.Stream()
    return torch.cuda.stream(_thread.stream)


def sleep_while_waiting() -> None:
    """By default a thread that waits for the GPU spins, and so takes a core from the rest of the work."""
    blocking_sync = 4
    if driver := nvidia_driver():
        driver.cuDevicePrimaryCtxSetFlags_v2(torch.cuda.current_device(), blocking_sync)


def pinned(array: NDArray[Any], device: str) -> Tensor:
    """A copy in memory that the GPU can read while the thread goes on."""
    staged = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=device == "cuda")
    staged.numpy()[:] = array  # torch's own copy would wake a thread for every core.
    return staged


def upload(array: NDArray[Any], device: str) -> Tensor:
    return pinned(array, device).to(device, non_blocking=True)


def download(tensors: list[Tensor]) -> list[NDArray[Any]]:
    arriving = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    finish("cuda")
    return [tensor.numpy() for tensor in arriving]


def finish(device: str) -> None:
    """Wait for this stream's work."""
    if device == "cuda":
        done = torch.cuda.Event(blocking=True)
        done.record()
        done.synchronize()
