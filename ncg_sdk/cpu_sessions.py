"""One model for a lone image and for a queue of them, which want the cores shared out differently."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ncg_sdk.errors import BundleError
from ncg_sdk.sessions import open_cpu

_MOST_BYTES_TO_HOLD_TWICE = 10**9


class CpuSessions:
    """A lone call is quickest on every core. Calls that fill the cores do up to a fifth more on one core each.

    A session's threads are fixed, so there are two. The second opens when first needed, which spares a short run.
    """

    def __init__(self, model: Path, cores: int) -> None:
        self._model, self._cores = model.absolute(), cores
        self._wide, self._version = open_cpu(model, cores), self._file_version()
        large = sum(file.stat().st_size for file in self._files()) > _MOST_BYTES_TO_HOLD_TWICE
        self._narrow = self._wide if cores == 1 or large else None
        self._calls: set[object] = set()
        self._opening = threading.Lock()

    @contextmanager
    def best(self, images: int = 1) -> Iterator[Any]:
        """Batches form only when every core has work."""
        self._calls.add(call := object())
        try:
            yield self._single_threaded() if images > 1 or 2 * len(self._calls) > self._cores else self._wide
        finally:
            self._calls.remove(call)

    def _single_threaded(self) -> Any:
        with self._opening:
            if self._narrow is None:
                self._narrow = self._open_if_unchanged() or self._wide
            return self._narrow

    def _open_if_unchanged(self) -> Any | None:
        """Training may have put another bundle at this path since it was verified."""
        with suppress(OSError, BundleError):
            if self._file_version() == self._version:
                session = open_cpu(self._model)
                return session if self._file_version() == self._version else None
        return None

    def _file_version(self) -> list[tuple[int, int]]:
        return [(status.st_ino, status.st_ctime_ns) for status in map(Path.stat, self._files())]

    def _files(self) -> list[Path]:
        """The model and its weights."""
        return [self._model, *self._model.parent.glob(f"{self._model.stem}.data")]
