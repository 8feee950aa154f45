"""How many processes score, and how they share a machine."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ncg_sdk.sessions import Device, cpu_count, gpu_memory, has_nvidia_gpu

_GPU_BYTES_PER_WORKER = 6 * 2**30  # ResNet-50 takes 4.


def uses_gpu(device: Device) -> bool:
    return device != "cpu" and has_nvidia_gpu()


def default_workers(images: int, device: Device) -> int:
    """One process keeps a CPU busy, but not a GPU. There, each takes about 15 s to start."""
    if images <= 20_000 or not uses_gpu(device):
        return 1
    return max(1, min(workers_for_gpu(cpu_count()), gpu_memory() // _GPU_BYTES_PER_WORKER))


def workers_for_gpu(cores: int) -> int:
    return max(1, min(12, cores * 3 // 4))


@contextmanager
def seeing_only(cores: int | None) -> Iterator[None]:
    """A model that is loaded in here starts threads for this many cores. They may then run on any."""
    if sys.platform != "linux" or cores is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed, key=lambda core: (core + os.getpid()) % len(allowed))[:cores])
    try:
        yield
    finally:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), allowed)
