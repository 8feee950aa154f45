"""What happens to every call: it is admitted, read, answered, and accounted for."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from ncg_sdk.errors import BusyError, DeadlineError, NcgError, ServerError
from ncg_sdk.service import metrics, wire
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.capacity import Capacity
from ncg_sdk.service.logs import log
from ncg_sdk.service.security import Token
from ncg_sdk.service.servicer import Servicer, without_frames
from ncg_sdk.service.shedding import Shedder

Request = TypeVar("Request", bound=Message)
Context = Any  # grpc.aio.ServicerContext
Serve = Callable[[Context], Awaitable[bytes | None]]

_MOST_CALLS = 2048
_MOST_STREAMS = 16
_MOST_UPLOADS = 16  # For each method. A message's size is unknown until all of it is in memory.
_UPLOAD_SECONDS = 60

_RECEIVE = metrics.STAGE_SECONDS.labels("receive")


class _Method(NamedTuple):
    shape: Callable[..., Any]
    serve: Serve
    needs: Capacity | None = None  # While this is full, calls are refused unread.


class Handlers:
    """Unary methods are served as client streams. The wire is the same, and a call can be refused unread."""

    def __init__(self, servicer: Servicer, token: Token) -> None:
        self._servicer, self._token = servicer, token
        self.calls = Capacity("calls", _MOST_CALLS + servicer.images.most)
        self._streams = Capacity("streams", _MOST_STREAMS)
        self._shedder = Shedder()

    def add_to(self, server: grpc.aio.Server) -> None:
        servicer = self._servicer
        methods = {
            "Predict": self._unary(pb.PredictRequest, servicer.answer, needs=servicer.images),
            "Intervene": self._unary(pb.InterveneRequest, servicer.answer),
            "PredictBatch": self._unary(pb.PredictBatchRequest, servicer.answer_batch, needs=servicer.images),
            "InterveneBatch": self._unary(pb.InterveneBatchRequest, servicer.answer_batch),
            "PredictStream": _Method(grpc.stream_stream_rpc_method_handler, self._stream),
            "Describe": self._unary(pb.DescribeRequest, servicer.describe),
        }
        handlers = {name: self._handler(name, *method) for name, method in methods.items()}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(wire.SERVICE.full_name, handlers)])

    def _handler(self, method: str, shape: Callable[..., Any], serve: Serve, needs: Capacity | None) -> Any:
        async def handle(_: object, context: Context) -> bytes | None:
            if needs and needs.is_full() and self._token.admits(context.invocation_metadata()):
                await self._shedder.refuse(method, needs.refusal, context)
            return await self._call(method, serve, context)

        return shape(handle)

    async def _call(self, method: str, serve: Serve, context: Context) -> bytes | None:
        started = time.perf_counter()
        try:
            self._token.check(context.invocation_metadata())
            with self.calls.hold():
                reply = await serve(context)
        except asyncio.CancelledError:
            _record(method, "DEADLINE_EXCEEDED" if context.time_remaining() == 0 else "CANCELLED", started)
            raise
        except BusyError as error:
            await self._shedder.refuse(method, str(without_frames(error)), context)
        except Exception as error:
            await _fail(method, error, started, context)
        _record(method, "OK", started)
        return reply

    def _unary(
        self, kind: type[Request], answer: Callable[[Request], Awaitable[Message]], needs: Capacity | None = None
    ) -> _Method:
        uploads = asyncio.Semaphore(_MOST_UPLOADS)

        async def serve(context: Context) -> bytes:
            async with uploads:
                if needs:
                    needs.check()
                request = await _read_only_request(kind, context)
            return (await answer(request)).SerializeToString()

        return _Method(grpc.stream_unary_rpc_method_handler, serve, needs)

    async def _stream(self, context: Context) -> None:
        with self._streams.hold():
            await self._servicer.answer_stream(
                partial(_read, pb.PredictRequest, context), lambda result: context.write(result.SerializeToString())
            )


async def _read(kind: type[Request], context: Context) -> Request | None:
    data = await context.read()
    try:
        return kind.FromString(data) if isinstance(data, bytes) else None
    except DecodeError:
        raise NcgError(f"The message is not a {kind.DESCRIPTOR.full_name}. Build it from ncg.proto.") from None


async def _read_only_request(kind: type[Request], context: Context) -> Request:
    try:
        with _RECEIVE.time():
            async with asyncio.timeout(_UPLOAD_SECONDS):
                request = await _read(kind, context)
    except TimeoutError:
        raise DeadlineError(f"The request took over {_UPLOAD_SECONDS} s to arrive. Send a smaller image.") from None
    if request is None:
        raise NcgError(f"The call ended without a message. Send one {kind.DESCRIPTOR.full_name}.")
    return request


async def _fail(method: str, cause: Exception, started: float, context: Context) -> None:
    if isinstance(cause, NcgError):
        error = without_frames(cause)
    else:
        log(logging.ERROR, "fault", cause, method=method)
        error = ServerError("The server failed on this request. Its log has the details.")
    packed = wire.pack_error(error)
    _record(method, error.status, started, logging.INFO, packed.kind)
    await wire.abort(context, wire.status_of(error), packed.message, packed.kind)


def _record(method: str, code: str, started: float, level: int = logging.DEBUG, kind: str | None = None) -> None:
    seconds = time.perf_counter() - started
    metrics.CALLS.labels(method, code).inc()
    if code == "OK":
        metrics.CALL_SECONDS.labels(method).observe(seconds)
    log(level, "call", method=method, code=code, kind=kind, ms=round(seconds * 1000, 2))
