"""The ways to send images, all equally light: bodies are made beforehand, and a reply is only checked.

Each client's `open` gives one function for each call to keep in flight. A call returns how many images it sent.
"""

import asyncio
import itertools
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import aiohttp
import grpc

import ncg_sdk
from ncg_sdk.runtime import encode_decodable
from ncg_sdk.service import ncg_pb2 as pb

Call = Callable[[], Awaitable[int]]

CHANNELS = 16
BLANK = b"<to be stamped.>"


@dataclass(frozen=True)
class Http:
    """The peers' client, with a connection for each call in flight."""

    @asynccontextmanager
    async def open(self, address: str, photos: list[bytes], in_flight: int) -> AsyncIterator[list[Call]]:
        bodies = _stamped(map(_with_blank, photos))

        async def call() -> int:
            async with session.post("/inference", data=next(bodies)) as reply:
                reply.raise_for_status()
                _check(json.loads(await reply.read())["labels"], reply)
            return 1

        async with aiohttp.ClientSession(f"http://{address}", connector=aiohttp.TCPConnector(limit=0)) as session:
            yield [call] * in_flight


@dataclass(frozen=True)
class Grpc:
    """Predict for one image a call, and PredictBatch for more. `bare` asks for no more than the peers give."""

    bare: bool
    images: int = 1

    @asynccontextmanager
    async def open(self, address: str, photos: list[bytes], in_flight: int) -> AsyncIterator[list[Call]]:
        options = pb.Options(trace="none", questions=0) if self.bare else None
        requests = [pb.PredictRequest(image=_with_blank(photo), options=options) for photo in photos]
        if self.images == 1:
            method, messages, callers = "Predict", requests, in_flight
        else:
            batches = itertools.islice(_in_batches(requests, self.images), len(requests) // self.images + 1)
            messages = [pb.PredictBatchRequest(requests=batch) for batch in batches]
            # A connection stays with one of the server's workers, so with fewer calls some would get none.
            method, callers = "PredictBatch", max(in_flight // self.images, CHANNELS)
        bodies = _stamped(message.SerializeToString() for message in messages)

        async def call(stub: grpc.aio.UnaryUnaryMultiCallable) -> int:
            reply = await stub(next(bodies))
            if self.images == 1:
                _check(pb.Prediction.FromString(reply).labels, reply)
            else:
                for result in pb.Results.FromString(reply).results:
                    _check(result.prediction.labels, result)
            return self.images

        apart = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        async with AsyncExitStack() as stack:
            channels = [
                await stack.enter_async_context(grpc.aio.insecure_channel(address, apart)) for _ in range(CHANNELS)
            ]
            stubs = [channel.unary_unary(f"/ncg.v1.Classifier/{method}") for channel in channels]
            yield [partial(call, stubs[caller % CHANNELS]) for caller in range(callers)]


@dataclass(frozen=True)
class InProcess:
    """Our decoder and encoder on all of their streams, with no reasoning and no server. The address is a bundle."""

    @asynccontextmanager
    async def open(self, address: str, photos: list[bytes], in_flight: int) -> AsyncIterator[list[Call]]:
        model = ncg_sdk.load(Path(address), "cpu")
        encoder, decoder = model.runtime.encoder, model.runtime.decoder
        batches, preprocessing = _in_batches(photos, encoder.batch_size), model.bundle.manifest.preprocessing

        async def call() -> int:
            job = streams.submit(encode_decodable, encoder, next(batches), preprocessing, decoder)
            results = await asyncio.wrap_future(job)
            _check(not any(isinstance(result, Exception) for result in results), results)
            return len(results)

        with model, ThreadPoolExecutor(encoder.streams) as streams:
            yield [call] * (2 * encoder.streams)  # Each stream has its next batch waiting.


Client = Http | Grpc | InProcess


def _with_blank(jpeg: bytes) -> bytes:
    """The same picture, with a comment segment after the start marker."""
    return jpeg[:2] + b"\xff\xfe" + (2 + len(BLANK)).to_bytes(2) + BLANK + jpeg[2:]


def _stamped(bodies: Iterable[bytes]) -> Iterator[bytes]:
    """The bodies for ever, each time with new bytes in their blanks, so that no cache could know them."""
    pieces = [body.split(BLANK) for body in bodies]
    return (os.urandom(len(BLANK)).join(each) for each in itertools.cycle(pieces))


def _in_batches(items: list, size: int) -> Iterator[list]:
    endless = itertools.cycle(items)
    while True:
        yield list(itertools.islice(endless, size))


def _check(valid: object, reply: object) -> None:
    if not valid:
        raise ValueError(f"an invalid reply: {reply}")
