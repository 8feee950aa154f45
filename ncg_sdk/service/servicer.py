"""What each method of the service does. It runs on the event loop, and hands the work to threads."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any

import msgspec
from cachetools import TTLCache

from ncg_sdk.errors import HandleError, NcgError, UnavailableError
from ncg_sdk.model import Model, Seen
from ncg_sdk.service import limits, metrics, wire
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.capacity import Capacity
from ncg_sdk.service.pipeline import in_order
from ncg_sdk.service.settings import Settings

Request = pb.PredictRequest | pb.InterveneRequest

_MOST_INTERVENTIONS_WAITING = 512


class Servicer:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.images = Capacity("images", settings.queue, settings.queue_mib * 2**20)
        self._interventions = Capacity("interventions", _MOST_INTERVENTIONS_WAITING)
        # A thread of their own, so that interventions never wait for the encoder.
        self._reasoning = ThreadPoolExecutor(1, "ncg-intervene")
        self._measuring = ThreadPoolExecutor(1, "ncg-effects")  # Nor for effects, which take tens of times as long.
        self._handles: TTLCache[str, Seen] = TTLCache(settings.handles, limits.LIMITS.handle_seconds)
        self._stopping = asyncio.Event()

    async def answer(self, request: Request) -> pb.Prediction:
        if isinstance(request, pb.InterveneRequest) and not request.HasField("image"):
            return await self._answer_handle(request)
        image = request.image
        limits.check_bytes(image)
        with self.images.hold(len(image)):
            # When a call is cancelled or expires, so is this future, and the batcher drops the image.
            prediction = await asyncio.wrap_future(self.model.submit(image, **_query(request)))
        handle = secrets.token_urlsafe(16)
        self._handles[handle] = prediction.memory
        metrics.HANDLES.set(len(self._handles))
        return wire.pack(prediction, handle)

    async def answer_batch(self, batch: pb.PredictBatchRequest | pb.InterveneBatchRequest) -> pb.Results:
        requests: Sequence[Request] = batch.requests
        limits.check_batch(requests)
        return pb.Results(results=await asyncio.gather(*map(self._result, requests)))

    async def answer_stream(
        self, read: Callable[[], Awaitable[pb.PredictRequest | None]], write: Callable[[pb.Result], Awaitable[None]]
    ) -> None:
        async def work() -> AsyncIterator[asyncio.Task[pb.Result]]:
            while request := await self._unless_stopping(read()):
                size = len(request.image)
                await self.images.room(size)  # Until there is room, the client's next image stays unread.
                yield asyncio.create_task(self._result_when_room(request, size))

        # An eighth of the queue keeps the encoder busy, and leaves room for other callers.
        async with aclosing(in_order(work(), ahead=max(1, self.images.most // 8))) as results:
            async for result in results:
                await write(result)
        if self._stopping.is_set():
            raise UnavailableError("The server is stopping. Send the unanswered requests on a new stream.")

    async def describe(self, request: pb.DescribeRequest) -> pb.Description:
        manifest, graph = self.model.bundle.manifest, self.model.graph
        return pb.Description(
            bundle=manifest.id,
            summary=manifest.summary,
            encoder=manifest.encoder.name,
            runtime=self.model.runtime.encoder.description,
            concepts=msgspec.to_builtins(graph.concepts),
            labels=graph.labels,
            limits=limits.LIMITS,
        )

    def end_streams(self) -> None:
        """A stream may never end by itself, so a draining server answers what it has read and reads no more."""
        self._stopping.set()

    def close(self) -> None:
        self._reasoning.shutdown()
        self._measuring.shutdown()
        self.model.close()

    async def _answer_handle(self, request: pb.InterveneRequest) -> pb.Prediction:
        if not request.HasField("handle"):
            raise NcgError("Intervene needs an image, or the handle from an earlier reply. Send one.")
        model, seen = self.model, self._handles.get(request.handle)
        if seen is None or seen.bundle != model.bundle.manifest.id:
            raise HandleError("The handle has expired, or is from another bundle or replica. Send the image again.")
        self._handles[request.handle] = seen  # Use renews it.
        thread = self._measuring if limits.asks_for_effects(request) else self._reasoning
        with self._interventions.hold():
            prediction = await asyncio.wrap_future(thread.submit(model.reconsider, seen, **_query(request)))
        return wire.pack(prediction, request.handle)

    async def _result(self, request: Request) -> pb.Result:
        try:
            result, code = pb.Result(prediction=await self.answer(request)), "OK"
        except NcgError as error:
            result, code = pb.Result(error=wire.pack_error(without_frames(error))), error.status
        metrics.RESULTS.labels(code).inc()
        return result

    async def _result_when_room(self, request: Request, size: int) -> pb.Result:
        await self.images.room(size)
        return await self._result(request)

    async def _unless_stopping(self, read: Awaitable[pb.PredictRequest | None]) -> pb.PredictRequest | None:
        reading, stopping = asyncio.ensure_future(read), asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([reading, stopping], return_when=asyncio.FIRST_COMPLETED)
            return None if stopping.done() else reading.result()
        finally:
            reading.cancel()
            stopping.cancel()


def without_frames(error: NcgError) -> NcgError:
    """A traceback holds the request, in a cycle that would keep its image until the next full collection."""
    return error.with_traceback(None)


def _query(request: Request) -> dict[str, Any]:
    for names in (request.do, request.options.askable.names, request.options.concepts):
        limits.check_names(names)
    return wire.unpack_query(request)
