"""How long jobs tell their caller where they are."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Progress:
    """Reports nothing. Subclass it to show progress."""

    def track(self, items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
        """Pass `items` through, counting them."""
        return items

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        """Work that cannot be counted."""
        yield

    def note(self, message: str) -> None:
        """Something that the user should know."""


SILENT = Progress()
