"""A bound on work that has been accepted and not yet finished."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from ncg_sdk.errors import BusyError
from ncg_sdk.service import metrics
from ncg_sdk.service.alarms import TICK


class Capacity:
    """Room for so many items and so many bytes."""

    def __init__(self, name: str, most: int, most_bytes: float = math.inf) -> None:
        self.name, self.most, self._most_bytes = name, most, most_bytes
        self._count = self._bytes = 0
        self._freed = threading.Condition()
        metrics.QUEUE.labels(name).set_function(lambda: self._count)
        if math.isfinite(most_bytes):
            metrics.QUEUE_BYTES.labels(name).set_function(lambda: self._bytes)

    def is_empty(self) -> bool:
        return not self._count

    def check(self, size: int = 0) -> None:
        if not self._fits(size):
            raise BusyError(f"The server has no room for more {self.name}. Try again after a pause.")

    def take(self, size: int = 0, while_waiting: Callable[[], None] | None = None) -> None:
        """Refuses when there is no room, unless given `while_waiting`, which may end the wait by raising."""
        with self._freed:
            while while_waiting and not self._fits(size):
                self._freed.wait(TICK)
                while_waiting()
            self.check(size)
            self._count += 1
            self._bytes += size

    def release(self, size: int = 0) -> None:
        with self._freed:
            self._count -= 1
            self._bytes -= size
            self._freed.notify_all()

    @contextmanager
    def releasing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.release()

    def hold_for[Result](
        self, start: Callable[[], Future[Result]], size: int = 0, while_waiting: Callable[[], None] | None = None
    ) -> Future[Result]:
        """Takes room, starts the work, and gives the room back when that is done or cancelled."""
        self.take(size, while_waiting)
        try:
            work = start()
        except BaseException:
            self.release(size)
            raise
        work.add_done_callback(lambda _: self.release(size))
        return work

    def _fits(self, size: int) -> bool:
        # An item larger than the whole allowance would otherwise be told to try again for ever.
        return not self._count or (self._count < self.most and self._bytes + size <= self._most_bytes)
