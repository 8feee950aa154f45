"""How long jobs tell their caller where they are."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager


class Progress:
    """Reports nothing. Subclass it to show progress."""

    @contextmanager
    def count(self, description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Gives the function that is told how many more are done."""
        yield lambda more: None

    def track[T](self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        """Pass `items` through, counting them."""
        with self.count(description, len(items) if isinstance(items, Sized) else total) as advance:
            for item in items:
                yield item
                advance(1)

    @contextmanager
    def step(self, description: str) -> Iterator[None]:
        """Work that cannot be counted."""
        yield

    def note(self, message: str) -> None:
        """Something that the user should know."""


SILENT = Progress()
