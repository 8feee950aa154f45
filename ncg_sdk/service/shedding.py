"""Refusing calls when the server is full. Under a flood this is most of its work, so it does as little as it can."""

import asyncio
import math
import time
from typing import Any

from ncg_sdk.errors import BusyError
from ncg_sdk.service import metrics, wire

_SECONDS_PER_TURN, _LONGEST_PAUSE = 0.01, 2.0
_TICK = 0.25  # Pauses end together, as to wake for each would take half as much CPU again.
_MOST_PAUSING = 1024  # Each holds the start of its request in memory.
_STATUS = wire.status_of(BusyError())


class Shedder:
    """A lone refusal is immediate, but callers that all retry at once would take the CPU from the encoder.

    None is logged: a line for each would add to the overload that it reports.
    """

    def __init__(self) -> None:
        self._pausing, self._next_turn = 0, -math.inf
        self._counters: dict[str, Any] = {}

    def next_pause(self, now: float, time_left: float = math.inf) -> float:
        """Each refusal takes the next free turn, and waits until the last tick before it."""
        turn = min(max(now, self._next_turn), now + _LONGEST_PAUSE)
        self._next_turn = turn + _SECONDS_PER_TURN
        due = min(turn, now + time_left / 2)
        return max(0.0, due - due % _TICK - now) if self._pausing < _MOST_PAUSING else 0.0

    async def refuse(self, method: str, message: str, context: Any) -> None:
        if method not in self._counters:
            self._counters[method] = metrics.CALLS.labels(method, _STATUS.name)
        self._counters[method].inc()
        if pause := self.next_pause(time.monotonic(), context.time_remaining() or math.inf):
            self._pausing += 1
            try:
                await asyncio.sleep(pause)
            finally:
                self._pausing -= 1
        await wire.abort(context, _STATUS, message, BusyError.__name__)
