"""Closed-loop load from one or more processes: each caller sends again as soon as it has its reply."""

import asyncio
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from threading import Barrier, BrokenBarrierError
from typing import NamedTuple

import numpy as np
import uvloop
from clients import Call, Client, InProcess

WARM_UP_SECONDS = 2
PATIENCE = 30  # Seconds without a reply.


class TooSlowError(Exception):
    """The first replies came too late for the set-up to be worth measuring."""


class Exchange(NamedTuple):
    sent: float
    answered: float
    images: int


class Figures(NamedTuple):
    in_flight: int
    rate: float
    p50_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Load:
    photos: list[bytes]
    processes: int
    seconds: float

    def measure(self, client: Client, address: str, in_flight: int, warm_within: float = PATIENCE) -> Figures:
        count = 1 if isinstance(client, InProcess) else min(self.processes, in_flight)
        context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork.
        with ProcessPoolExecutor(count, context, _keep, (context.Barrier(count),)) as pool:
            shares = [len(range(first, in_flight, count)) for first in range(count)]
            jobs = [pool.submit(self._run, client, address, share, warm_within) for share in shares]
        # One process's failure breaks the barrier for the others.
        jobs.sort(key=lambda job: isinstance(job.exception(), BrokenBarrierError))
        images, rates, latencies = zip(*(job.result() for job in jobs), strict=True)
        return Figures(sum(images), sum(rates), *np.percentile(np.concatenate(latencies), [50, 99]).tolist())

    def _run(self, client: Client, address: str, in_flight: int, warm_within: float) -> tuple[int, float, list[float]]:
        """The images in flight, the images a second, and the milliseconds that each call took."""

        async def run() -> tuple[Callers, float]:
            async with client.open(address, self.photos, in_flight) as calls, asyncio.TaskGroup() as tasks:
                callers = Callers(calls, tasks)
                start = await callers.warm_up(warm_within)
                await asyncio.sleep(self.seconds)
                await callers.stop_after(start + self.seconds)
            return callers, start

        try:
            callers, start = uvloop.run(run())
        except Exception as error:
            _barrier.abort()
            raise _portable(error) from None
        exchanges, end = [exchange for history in callers.histories for exchange in history], start + self.seconds
        return (
            sum(history[0].images for history in callers.histories),
            images_between(exchanges, start, end) / self.seconds,
            [1000 * (answered - sent) for sent, answered, _ in exchanges if answered > start and sent < end],
        )


def images_between(exchanges: list[Exchange], start: float, end: float) -> float:
    """A call counts by the share of its life that lies in the window, so a batch at an edge is not all or nothing."""
    return sum(
        images * max(0, min(answered, end) - max(sent, start)) / (answered - sent)
        for sent, answered, images in exchanges
    )


class Callers:
    def __init__(self, calls: list[Call], tasks: asyncio.TaskGroup) -> None:
        self.histories: list[list[Exchange]] = [[] for _ in calls]
        self._tasks = [tasks.create_task(_repeat(*caller)) for caller in zip(calls, self.histories, strict=True)]

    async def warm_up(self, limit: float) -> float:
        """When the window opens. The first calls, which find an empty queue, are over by then in every process."""
        await asyncio.sleep(WARM_UP_SECONDS)
        if not await self._answered_after(0, limit - WARM_UP_SECONDS):
            answered = sum(map(bool, self.histories))
            raise TooSlowError(f"cut short: {answered} of {len(self.histories)} first calls answered in {limit:.0f} s")
        await asyncio.to_thread(_barrier.wait, limit + PATIENCE)
        return time.monotonic()

    async def stop_after(self, end: float) -> None:
        """The load stays on until the last call of the window is answered."""
        if not await self._answered_after(end, PATIENCE):
            raise TimeoutError(f"a call had no reply in {PATIENCE} s")
        for task in self._tasks:
            task.cancel()

    async def _answered_after(self, moment: float, limit: float) -> bool:
        deadline = time.monotonic() + limit
        while not all(history and history[-1].answered > moment for history in self.histories):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.05)
        return True


async def _repeat(call: Call, history: list[Exchange]) -> None:
    while True:
        sent = time.monotonic()
        images = await call()
        history.append(Exchange(sent, time.monotonic(), images))


def _keep(barrier: Barrier) -> None:
    """A barrier can reach a pool's process only as it starts."""
    global _barrier
    _barrier = barrier


def _portable(error: Exception) -> Exception:
    """aiohttp's and gRPC's errors cannot be pickled."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error if isinstance(error, TooSlowError | BrokenBarrierError) else RuntimeError(str(error) or repr(error))
