"""Refusing calls when the server is full. Under a flood this is most of its work, so it does as little as it can."""

import math
import time
from functools import cache, partial

from prometheus_client import Counter

from ncg_sdk.errors import BusyError
from ncg_sdk.service import metrics
from ncg_sdk.service.alarms import TICK, Alarms
from ncg_sdk.service.calls import Call

_SECONDS_PER_TURN, _LONGEST_PAUSE = 0.01, 2.0
_MOST_PAUSING = 2048  # Each holds the start of its request in memory.


class Shedder:
    """A lone refusal is immediate, but callers that all retry at once would take the CPU from the encoder.

    None is logged: a line for each would add to the overload that it reports.
    """

    def __init__(self) -> None:
        self._pausing, self._next_turn = Alarms(), -math.inf

    def next_pause(self, now: float, time_left: float = math.inf) -> float:
        """Each refusal takes the next free turn. Two threads may take the same one, which does no harm."""
        turn = min(max(now, self._next_turn), now + _LONGEST_PAUSE)
        self._next_turn = turn + _SECONDS_PER_TURN
        return max(0.0, min(turn - now, time_left / 2) - TICK)

    def refuse(self, method: str, error: BusyError, call: Call) -> None:
        _refusals(method).inc()
        pause = self.next_pause(time.monotonic(), call.context.time_remaining())
        if pause and len(self._pausing) < _MOST_PAUSING:
            self._pausing.set(pause, partial(call.end, error))
        else:
            call.end(error)


@cache
def _refusals(method: str) -> Counter:
    return metrics.CALLS.labels(method, BusyError.status)
