"""From chunks of inputs to encoded rows. One process, many workers and Ray's actors all run this."""

import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ncg_sdk.batching import in_order
from ncg_sdk.errors import BundleError, ImageError, InterventionError, NcgError
from ncg_sdk.interventions import Do
from ncg_sdk.model import load
from ncg_sdk.onnx_runtime import Precision, RuntimeFactory
from ncg_sdk.prediction import Prediction
from ncg_sdk.scoring.formats import Format
from ncg_sdk.scoring.inputs import Chunk, Input
from ncg_sdk.scoring.manifests import with_cell
from ncg_sdk.scoring.rows import Row
from ncg_sdk.sessions import Device

_BATCHES_AHEAD = 4  # For each of the encoder's streams.


class Job(NamedTuple):
    """All that a process needs in order to score chunks."""

    bundle: Path
    bundle_id: str
    device: Device
    precision: Precision
    runtime: RuntimeFactory
    do: Do
    options: dict[str, Any]
    format: Format


class Scored(NamedTuple):
    """A finished chunk. `stamp` is from before its files were read."""

    number: int
    stamp: str
    rows: int
    failed: int
    encoded: bytes


class Ready(NamedTuple):
    """A scorer has loaded the model, and says what runs it."""

    description: str


Event = Ready | Scored


class Scorer:
    def __init__(self, job: Job) -> None:
        self._job, self._model = job, load(job.bundle, job.device, job.precision, job.runtime)
        if self._model.bundle.manifest.id != job.bundle_id:
            raise BundleError(f"The bundle {job.bundle} is not the one that this job began with. Put that one back.")

    def score(self, chunks: Iterable[Chunk]) -> Iterator[Event]:
        """Later chunks are begun before earlier ones end, so that the encoder never runs dry between them."""
        begun: deque[tuple[Chunk, str]] = deque()

        def submit_all() -> Iterator[Future[Prediction | NcgError]]:
            for chunk in chunks:
                begun.append((chunk, chunk.stamp()))
                yield from map(self._submit, chunk.inputs)

        encoder = self._model.runtime.encoder
        yield Ready(encoder.description)
        results: list[Prediction | NcgError] = []
        for result in in_order(submit_all(), ahead=_BATCHES_AHEAD * encoder.streams * encoder.batch_size):
            results.append(result)
            if len(results) == len(begun[0][0].inputs):
                yield self._finish(*begun.popleft(), results)
                results = []

    def close(self) -> None:
        self._model.close()

    def _submit(self, item: Input) -> Future[Any]:
        try:
            return self._model.submit(_image(item), with_cell(self._job.do, item.do), **self._job.options)
        except (ImageError, InterventionError) as error:
            refused: Future[NcgError] = Future()
            refused.set_result(error)
            return refused

    def _finish(self, chunk: Chunk, stamp: str, results: list[Prediction | NcgError]) -> Scored:
        rows = [
            Row.failed(item, result, self._job.bundle_id)
            if isinstance(result, NcgError)
            else Row.answered(item, result)
            for item, result in zip(chunk.inputs, results, strict=True)
        ]
        failed = sum(row.error is not None for row in rows)
        return Scored(chunk.number, stamp, len(rows), failed, self._job.format.encode(rows))


def _image(item: Input) -> str | bytes:
    if item.error:
        raise ImageError(item.error)
    if item.content is not None:
        return item.content
    if item.span:
        return _read_span(item, *item.span)
    with suppress(OSError, ValueError):  # The decoder says what is wrong.
        if stat.S_IFMT(os.stat(item.path).st_mode) in (stat.S_IFIFO, stat.S_IFCHR):  # noqa: PTH116
            raise ImageError(f"Cannot read {item.name}: it is a pipe or a device. Give the path of an image file.")
    return item.path


def _read_span(item: Input, offset: int, size: int) -> bytes:
    try:
        with Path(item.path).open("rb") as file:
            file.seek(offset)
            content = file.read(size)
    except OSError as error:
        raise ImageError(f"Cannot read {item.name}: {error.strerror}. Check the shard.") from None
    if len(content) < size:
        raise ImageError(f"Cannot read {item.name}: its shard is cut short. Copy or download it again.")
    return content
