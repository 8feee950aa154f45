"""Concurrent work whose results leave in order."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator


async def in_order[Result](tasks: AsyncIterator[asyncio.Task[Result]], ahead: int) -> AsyncGenerator[Result]:
    """At most `ahead` tasks are under way. A result is given even while `tasks` waits for more input."""
    slots = asyncio.Semaphore(ahead)
    started: asyncio.Queue[asyncio.Task[Result] | None] = asyncio.Queue()

    async def start() -> None:
        try:
            while await slots.acquire() and (task := await anext(tasks, None)):
                started.put_nowait(task)
        finally:
            started.put_nowait(None)

    starting = asyncio.create_task(start())
    try:
        while task := await started.get():
            yield await task
            slots.release()
        await starting
    finally:
        starting.cancel()
        while not started.empty():
            if task := started.get_nowait():
                task.cancel()
