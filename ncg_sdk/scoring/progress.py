"""How a job tells its caller where it is."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol


class Progress(Protocol):
    def count(
        self, description: str, total: int | None, done: int = 0
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Gives the function that is told how many more are done."""

    def note(self, message: str) -> None:
        """Something that the user should know."""


class Silent:
    @contextmanager
    def count(self, description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
        yield lambda more: None

    def note(self, message: str) -> None:
        pass
