"""The chunks of a job that are still to be scored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ncg_sdk.scoring.inputs import Chunk, in_chunks
from ncg_sdk.scoring.journal import Journal
from ncg_sdk.scoring.sources import Sources


@dataclass(frozen=True)
class Backlog:
    sources: Sources
    finished: frozenset[int]

    @classmethod
    def after(cls, journal: Journal, sources: Sources) -> Self:
        """What the journal lacks, once the files that it has already scored are seen to be as they were."""
        chunks = in_chunks(sources)
        finished = set()
        for number, stamp in list(journal.stamps()):
            chunk = next((chunk for chunk in chunks if chunk.number == number), None)
            if chunk is None or chunk.stamp() != stamp:
                journal.refuse_or_forget(f"a file from {chunk.describe()} changed" if chunk else "the inputs changed")
                return cls(sources, frozenset())
            finished.add(number)
        return cls(sources, frozenset(finished))

    def __iter__(self) -> Iterator[Chunk]:
        return (chunk for chunk in in_chunks(self.sources) if chunk.number not in self.finished)
