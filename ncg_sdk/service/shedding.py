"""Refusing calls when the server is full. Under a flood this is most of its work, so it does as little as it can."""

import asyncio
import math
from typing import Any

from ncg_sdk.errors import BusyError
from ncg_sdk.service import metrics, wire

_PAUSE_PER_REFUSAL, _LONGEST_PAUSE = 0.01, 2.0
_MOST_PAUSING = 1024  # Each holds the start of its request in memory.
_STATUS = wire.status_of(BusyError())
_TRAILERS = ((wire.KIND_TRAILER, BusyError.__name__),)


class Shedder:
    """A lone refusal is immediate, but callers that all retry at once would take the CPU from the encoder.

    None is logged: a line for each would add to the overload that it reports.
    """

    def __init__(self) -> None:
        self._pausing = 0
        self._counters: dict[str, Any] = {}

    async def refuse(self, method: str, message: str, context: Any) -> None:
        if method not in self._counters:
            self._counters[method] = metrics.CALLS.labels(method, _STATUS.name)
        self._counters[method].inc()
        pause = min(self._pausing * _PAUSE_PER_REFUSAL, _LONGEST_PAUSE, (context.time_remaining() or math.inf) / 2)
        if self._pausing >= _MOST_PAUSING:
            pause = 0
        self._pausing += 1
        try:
            await asyncio.sleep(pause)
        finally:
            self._pausing -= 1
        await context.abort(_STATUS, message, _TRAILERS)
