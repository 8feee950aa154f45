"""Progress on stderr: live bars on a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import rich.progress
from rich.console import Console

from ncg_sdk.progress import Progress
from ncg_sdk.text import printable

_SECONDS_BETWEEN_LOG_LINES = 20


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bars = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[tally]}", markup=False),
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    @contextmanager
    def count(self, description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
        logged = time.monotonic()

        def advance(more: int) -> None:
            nonlocal done, logged
            done += more
            tally = f"{done:,}" + (f" of {total:,}" if total else "")
            self._bars.update(task, completed=done, tally=tally)
            if not self._console.is_terminal and time.monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
                self.note(f"{description}: {tally}")
                logged = time.monotonic()

        with self._task(description, total, done) as task:
            yield advance

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        with self._task(description, None):
            yield

    def note(self, message: str) -> None:
        for line in message.split("\n"):
            self._console.print(printable(line))

    @contextmanager
    def _task(self, description: str, total: int | None, done: int = 0) -> Iterator[rich.progress.TaskID]:
        task = self._bars.add_task(printable(description), total=total, completed=done, tally="")
        began = time.monotonic()
        try:
            yield task
        finally:
            self._bars.remove_task(task)
        self.note(f"{description} ({time.monotonic() - began:.1f} s)")
