"""A bound on work that has been accepted and not yet finished."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager

from ncg_sdk.errors import BusyError
from ncg_sdk.service import metrics


class Capacity:
    """Room for so many items and so many bytes. Only the event loop may use it."""

    def __init__(self, name: str, most: int, most_bytes: float = math.inf) -> None:
        self.name, self.most, self._most_bytes = name, most, most_bytes
        self.refusal = f"The server has no room for more {name}. Try again after a pause."
        self._count = self._bytes = 0
        self._freed = asyncio.Event()
        metrics.QUEUE.labels(name).set_function(lambda: self._count)
        if math.isfinite(most_bytes):
            metrics.QUEUE_BYTES.labels(name).set_function(lambda: self._bytes)

    def check(self, size: int = 0) -> None:
        if not self._fits(size):
            raise BusyError(self.refusal)

    def is_full(self) -> bool:
        return not self._fits(0)

    @contextmanager
    def hold(self, size: int = 0) -> Iterator[None]:
        self.check(size)
        self._count += 1
        self._bytes += size
        try:
            yield
        finally:
            self._count -= 1
            self._bytes -= size
            self._freed.set()

    async def room(self, size: int) -> None:
        """Wait until `hold` would succeed."""
        while not self._fits(size):
            await self._release()

    async def emptied(self) -> None:
        while self._count:
            await self._release()

    async def _release(self) -> None:
        self._freed.clear()
        await self._freed.wait()

    def _fits(self, size: int) -> bool:
        # An item larger than the whole allowance would otherwise be told to try again for ever.
        return not self._count or (self._count < self.most and self._bytes + size <= self._most_bytes)
