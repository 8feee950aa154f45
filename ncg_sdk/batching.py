"""Dynamic batching: work from any number of threads, done in batches by a few."""

import math
import os
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from ncg_sdk.errors import ImageError, NcgError


class Batcher[Item, Result]:
    """Each free worker takes its share of what is waiting, so batches form under load and nothing waits for one.

    `process` gives a result or an error for each item. An item cancelled in time is dropped at once, unprocessed.
    """

    def __init__(
        self, process: Callable[[list[Item]], Sequence[Result | Exception]], workers: int, batch_size: int
    ) -> None:
        self.on_wait: Callable[[float], None] = lambda seconds: None  # Told how long each item waited.
        self._process, self._workers, self._batch_size = process, workers, batch_size
        self._closed = False
        self._start()

    def _start(self) -> None:
        self._process_id = os.getpid()
        self._waiting: OrderedDict[Future[Result], tuple[Item, float]] = OrderedDict()
        self._working = 0
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(self._workers, "ncg-batch")

    def submit(self, item: Item) -> Future[Result]:
        if self._closed:
            raise NcgError("The model has been closed. Load it again.")
        if self._process_id != os.getpid():  # Threads do not survive a fork.
            self._start()
        future: Future[Result] = Future()
        future.add_done_callback(self._forget)
        with self._lock:
            if self._working < self._workers:
                self._pool.submit(self._work)
                self._working += 1
            self._waiting[future] = (item, time.perf_counter())
        return future

    def map(self, items: Iterable[Item]) -> Iterator[Result | ImageError]:
        """Results in order, reading only as far ahead as keeps every worker busy."""
        return in_order(map(self.submit, items), ahead=4 * self._workers * self._batch_size)

    def close(self) -> None:
        """Finish what was submitted, then stop the workers."""
        self._closed = True
        self._pool.shutdown()
        self._process = lambda items: ()  # It may be a method of our owner, whose weights the cycle would keep.

    def _forget(self, future: Future[Result]) -> None:
        if future.cancelled():
            with self._lock:
                self._waiting.pop(future, None)

    def _work(self) -> None:
        while batch := self._take_share():
            try:
                results = self._process(list(batch.values()))
            except Exception as error:
                results = [error] * len(batch)
            for future, result in zip(batch, results, strict=True):
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _take_share(self) -> dict[Future[Result], Item]:
        """Empty only when nothing waits, and the worker then retires."""
        batch: dict[Future[Result], Item] = {}
        with self._lock:
            share = min(self._batch_size, math.ceil(len(self._waiting) / self._workers))
            while self._waiting and len(batch) < share:
                future, (item, submitted) = self._waiting.popitem(last=False)
                if future.set_running_or_notify_cancel():
                    batch[future] = item
                    self.on_wait(time.perf_counter() - submitted)
            if not batch:
                self._working -= 1
        return batch


def in_order[Result](futures: Iterable[Future[Result]], ahead: int) -> Iterator[Result | ImageError]:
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
