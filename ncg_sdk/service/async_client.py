"""The asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from typing import Any, Self, Unpack

import grpc

from ncg_sdk.errors import ImageError
from ncg_sdk.images import ImageInput, each_held_still
from ncg_sdk.interventions import Do
from ncg_sdk.options import DEFAULT_TOP
from ncg_sdk.prediction import Prediction
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.connection import Connection, ConnectOptions
from ncg_sdk.service.exchanges import Exchange, Exchanges, Query
from ncg_sdk.service.pipeline import in_order
from ncg_sdk.service.uploads import upload
from ncg_sdk.service.wire import pack_query


class AsyncClient:
    """`Client`, for the event loop that made it. Cancelling a task cancels its work on the server."""

    def __init__(self, address: str | Sequence[str], connection: Connection) -> None:
        self._exchanges = Exchanges(address, connection, grpc.aio)

    async def predict(
        self, image: ImageInput, do: Do | None = None, top: int = DEFAULT_TOP, **options: Any
    ) -> Prediction:
        return await self._predict(image, pack_query(do, top, options))

    def predict_many(
        self, images: Iterable[ImageInput], do: Do | None = None, top: int = DEFAULT_TOP, **options: Any
    ) -> AsyncGenerator[Prediction | ImageError]:
        query, images = pack_query(do, top, options), each_held_still(images)

        async def calls() -> AsyncIterator[asyncio.Task[Prediction | ImageError]]:
            for image in images:
                yield asyncio.create_task(self._predict_or_fail_alone(image, query))

        return in_order(calls(), self._exchanges.calls_at_once)

    async def intervene(
        self, prediction: Prediction, do: Do | None, top: int = DEFAULT_TOP, **options: Any
    ) -> Prediction:
        return await _run(self._exchanges.intervene(prediction, pack_query(do, top, options)))

    async def describe(self) -> pb.Description:
        return await _run(self._exchanges.describe())

    async def close(self) -> None:
        self._exchanges.closed = True
        for channel in self._exchanges.channels:
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _predict(self, image: ImageInput, query: Query) -> Prediction:
        # Reading a file or packing pixels would block the loop.
        ready = upload(image) if isinstance(image, bytes) else await asyncio.to_thread(upload, image)
        return await _run(self._exchanges.predict(ready, query))

    async def _predict_or_fail_alone(self, image: ImageInput, query: Query) -> Prediction | ImageError:
        try:
            return await self._predict(image, query)
        except ImageError as error:
            return error


def connect_async(address: str | Sequence[str] = "localhost:50051", **options: Unpack[ConnectOptions]) -> AsyncClient:
    """`connect`, for asyncio. Call it inside the running loop."""
    return AsyncClient(address, Connection(**options))


async def _run[Outcome](exchange: Exchange[Outcome]) -> Outcome:
    try:
        call = next(exchange)
        while True:
            if call.pause:
                await asyncio.sleep(call.pause)
            try:
                outcome = await call.method(call.request, **call.options)
            except grpc.RpcError as failure:
                outcome = failure
            call = exchange.send(outcome)
    except StopIteration as finished:
        result: Outcome = finished.value
        return result
