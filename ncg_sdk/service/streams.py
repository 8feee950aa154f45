"""Reading a stream while answering it."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue

from ncg_sdk.service.alarms import TICK


def drawn_ahead[Item](items: Iterator[Item], most: int, stop: threading.Event) -> Generator[Item]:
    """`items`, of which another thread draws at most so many ahead. After `stop`, it ends with those it has."""
    slots, closed = threading.Semaphore(most), threading.Event()
    drawn: SimpleQueue[Item | None] = SimpleQueue()

    def draw() -> None:
        while slots.acquire() and not (closed.is_set() or stop.is_set()) and (item := next(items, None)):
            drawn.put(item)

    thread = ThreadPoolExecutor(1, "ncg-stream")
    drawing = thread.submit(draw)
    drawing.add_done_callback(lambda _: drawn.put(None))
    try:
        while True:
            try:
                item = drawn.get(timeout=TICK)
            except Empty:
                if stop.is_set():
                    return
                continue
            if item is None:
                return drawing.result()
            yield item
            slots.release()
    finally:
        closed.set()
        slots.release()
        thread.shutdown(wait=False)  # It may be waiting for an item, until the caller ends their source.
