"""Dynamic batching: work from any number of threads, done in batches by a few."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from ncg_sdk.errors import ImageError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Each free worker takes its share of what is waiting, so batches form under load and nothing waits for one.

    `process` gives a result or an error for each item. An item cancelled in time is never processed.
    """

    def __init__(
        self, process: Callable[[list[Item]], Sequence[Result | Exception]], workers: int, batch_size: int
    ) -> None:
        self._process, self._workers, self._batch_size = process, workers, batch_size
        self._waiting: deque[tuple[Item, Future[Result]]] = deque()
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(workers, "ncg-batch")

    def submit(self, item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            self._pool.submit(self._run_share)  # One turn for each item, so that none is left behind.
            self._waiting.append((item, future))
        return future

    def map(self, items: Iterable[Item]) -> Iterator[Result | ImageError]:
        """Results in order, reading only as far ahead as keeps every worker busy."""
        return in_order(map(self.submit, items), ahead=4 * self._workers * self._batch_size)

    def close(self) -> None:
        """Finish what was submitted, then stop the workers."""
        self._pool.shutdown()

    def _run_share(self) -> None:
        with self._lock:
            share = min(self._batch_size, math.ceil(len(self._waiting) / self._workers))
            taken = [self._waiting.popleft() for _ in range(share)]
        batch = [(item, future) for item, future in taken if future.set_running_or_notify_cancel()]
        if not batch:
            return
        try:
            results = self._process([item for item, _ in batch])
        except Exception as error:
            results = [error] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)


def in_order(futures: Iterable[Future[Result]], ahead: int) -> Iterator[Result | ImageError]:
    """The results of lazily submitted work, with at most `ahead` under way. A bad image fails alone."""
    pending: deque[Future[Result]] = deque()

    def oldest() -> Result | ImageError:
        try:
            return pending.popleft().result()
        except ImageError as error:
            return error

    try:
        for future in futures:
            pending.append(future)
            while pending and (pending[0].done() or len(pending) >= ahead):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for future in pending:
            future.cancel()
