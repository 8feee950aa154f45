"""What is to be scored, and the chunks in which it is handed out and remembered."""

import hashlib
import os
from collections.abc import Iterable, Iterator

import msgspec

# Chunks are the same however a job is run, so that one way of running it can resume another.
CHUNK_ROWS = 64
CHUNK_BYTES = 8 << 20


class Input(msgspec.Struct, frozen=True, gc=False):
    """One row's worth of work. `name` is what the output calls it.

    The image is the file at the absolute `path`, the `span` (offset and size) of that file, or the `content`.
    An input that is already known to fail has an `error` instead.
    """

    name: str
    path: str = ""
    do: str = ""
    span: tuple[int, int] | None = None
    content: bytes | None = None
    error: str | None = None


class Chunk(msgspec.Struct, frozen=True):
    number: int
    inputs: list[Input]

    def stamp(self) -> str:
        """Differs once any of these inputs, or its file, has changed."""
        return digest([(item.name, item.do, item.span, file_stamp(item.path)) for item in self.inputs])

    def describe(self) -> str:
        return f"{self.inputs[0].name} to {self.inputs[-1].name}"


def in_chunks(inputs: Iterable[Input]) -> Iterator[Chunk]:
    chunk, size = Chunk(0, []), 0
    for item in inputs:
        chunk.inputs.append(item)
        size += len(item.content or b"")
        if len(chunk.inputs) == CHUNK_ROWS or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = Chunk(chunk.number + 1, []), 0
    if chunk.inputs:
        yield chunk


def file_stamp(path: str | os.PathLike[str]) -> str:
    """A file's size and time of writing, or nothing if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (A Path would triple the cost.)
    except OSError, ValueError:
        return ""
    return f"{status.st_size}@{status.st_mtime_ns}"


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
