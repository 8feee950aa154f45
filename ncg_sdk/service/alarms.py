"""Thousands of timers on one thread. They ring together, as to wake for each would cost more than most of them do."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ncg_sdk.service.logs import log

TICK = 0.25

Ring = Callable[[], object]


class Alarms:
    def __init__(self) -> None:
        self._due: dict[Ring, float] = {}
        threading.Thread(target=self._keep_time, name="ncg-alarms", daemon=True).start()

    def __len__(self) -> int:
        return len(self._due)

    def set(self, seconds: float, ring: Ring) -> None:
        """It rings up to a tick late."""
        self._due[ring] = time.monotonic() + seconds

    @contextmanager
    def unless_done_in(self, seconds: float, ring: Ring) -> Iterator[None]:
        self.set(seconds, ring)
        try:
            yield
        finally:
            self._due.pop(ring, None)

    def _keep_time(self) -> None:
        while True:
            time.sleep(TICK)
            self._ring(time.monotonic())

    def _ring(self, now: float) -> None:
        for ring, due in self._due.copy().items():
            if due <= now and self._due.pop(ring, None) is not None:
                try:
                    ring()
                except Exception as error:  # The rest must still ring.
                    log(logging.ERROR, "fault", error)
