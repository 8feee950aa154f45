"""Clocks, and how their readings are shown."""

import statistics
import time
from collections.abc import Callable

from helpers import ncg


def seconds(call: Callable[[], object], rounds: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def shown(call: Callable[[], object], rounds: int = 1) -> str:
    time = seconds(call, rounds)
    return f"{time:.3g} s" if time >= 0.5 else f"{time * 1000:.3g} ms"


def command(*arguments: object, rounds: int = 1, **options: object) -> str:
    """From a cold process."""

    def run() -> None:
        result = ncg(*arguments, **options)
        assert result.returncode == 0, result.stderr

    return shown(run, rounds)
