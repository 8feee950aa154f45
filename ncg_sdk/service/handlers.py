"""What happens to every call: it is admitted, read, answered, and accounted for."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, NamedTuple

import grpc
from google.protobuf.message import Message

from ncg_sdk.errors import AccessError, BusyError, DeadlineError, NcgError, ServerError
from ncg_sdk.service import metrics, wire
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.alarms import TICK, Alarms
from ncg_sdk.service.calls import Call, on_arrival, without_frames
from ncg_sdk.service.capacity import Capacity
from ncg_sdk.service.logs import log
from ncg_sdk.service.security import Token
from ncg_sdk.service.servicer import Servicer
from ncg_sdk.service.shedding import Shedder
from ncg_sdk.service.threads import CallThreads

_MOST_CALLS_WITHOUT_IMAGES = 256
_MOST_STREAMS = 16
_MOST_UPLOADS = 16  # For each method. A message's size is unknown until all of it is in memory.
_TRANSFER_SECONDS = 60

_RECEIVE = metrics.STAGE_SECONDS.labels("receive")


class _Method(NamedTuple):
    name: str
    serve: Callable[[Call], None]
    calls: Capacity  # Its own, so that a flood of one method cannot shut out another.
    needs: Capacity | None = None  # While this is full, calls are refused unread.


class Handlers:
    def __init__(self, servicer: Servicer, token: Token) -> None:
        self._token, self._shedder, self._alarms = token, Shedder(), Alarms()
        queue = servicer.images
        # No more calls are read than the queue could hold, since a refusal costs most after the upload.
        with_images = partial(self._unary, most=max(queue.most, _MOST_UPLOADS), needs=queue)
        with_or_without = partial(self._unary, most=queue.most + _MOST_CALLS_WITHOUT_IMAGES)
        self._methods = [
            with_images("Predict", pb.PredictRequest, servicer.answer),
            with_images("PredictBatch", pb.PredictBatchRequest, servicer.answer_batch),
            with_or_without("Intervene", pb.InterveneRequest, servicer.answer),
            with_or_without("InterveneBatch", pb.InterveneBatchRequest, servicer.answer_batch),
            self._unary("Describe", pb.DescribeRequest, servicer.describe, _MOST_CALLS_WITHOUT_IMAGES),
            _Method("PredictStream", servicer.answer_stream, Capacity("streams", _MOST_STREAMS)),
        ]
        self._threads = CallThreads(sum(method.calls.most for method in self._methods), "ncg-call")

    def add_to(self, server: grpc.Server) -> None:
        handlers = {method.name: on_arrival(partial(self._admit, method)) for method in self._methods}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(wire.SERVICE.full_name, handlers)])

    def are_idle(self) -> bool:
        return all(method.calls.is_empty() for method in self._methods)

    def close(self) -> None:
        self._threads.shutdown()

    def _admit(self, method: _Method, call: Call) -> None:
        try:
            self._token.check(call.context.invocation_metadata())
            if method.needs:
                method.needs.check()
            method.calls.take()
        except NcgError as error:
            self._fail(method.name, call, error)
        else:
            self._threads.submit(self._serve, method, call)

    def _serve(self, method: _Method, call: Call) -> None:
        try:
            with method.calls.releasing():  # Before the caller hears, as its next call may need the room.
                call.check_active()
                method.serve(call)
            _record(method.name, call, "OK")
            call.end()
        except CancelledError as error:
            without_frames(error)
            if call.failure:
                self._fail(method.name, call, call.failure)
            else:
                _record(method.name, call, "CANCELLED" if call.context.time_remaining() else "DEADLINE_EXCEEDED")
        except NcgError as error:
            self._fail(method.name, call, error)
        except Exception as error:
            log(logging.ERROR, "fault", error, method=method.name)
            without_frames(error)
            self._fail(method.name, call, ServerError("The server failed on this request. Its log has the details."))

    def _fail(self, method: str, call: Call, error: NcgError) -> None:
        without_frames(error)
        if isinstance(error, BusyError):
            self._shedder.refuse(method, error, call)
        else:
            _record(method, call, error.status, logging.INFO, type(error).__name__)
            call.end(error)

    def _unary[Request: Message](
        self,
        name: str,
        kind: type[Request],
        answer: Callable[[Request, Call], Message],
        most: int,
        needs: Capacity | None = None,
    ) -> _Method:
        uploads = threading.Semaphore(_MOST_UPLOADS)

        def read(call: Call) -> Request:
            while not uploads.acquire(timeout=TICK):
                call.check_active()
            try:
                if needs:
                    needs.check()
                return self._read_only_request(kind, call)
            finally:
                uploads.release()

        def serve(call: Call) -> None:
            reply = answer(read(call), call)
            with self._alarms.unless_done_in(_TRANSFER_SECONDS, call.context.cancel):
                call.write(reply)

        return _Method(name, serve, Capacity(f"{name} calls", most), needs)

    def _read_only_request[Request: Message](self, kind: type[Request], call: Call) -> Request:
        def too_slow() -> None:
            call.end(DeadlineError(f"The request took over {_TRANSFER_SECONDS} s to arrive. Send a smaller image."))

        with _RECEIVE.time(), self._alarms.unless_done_in(_TRANSFER_SECONDS, too_slow):
            request = call.read(kind)
        if request is None:
            raise NcgError(f"The call ended without a message. Send one {kind.DESCRIPTOR.full_name}.")
        return request


class GuardReflection(grpc.ServerInterceptor):
    """Our own methods check the token themselves, and health checks need none."""

    def __init__(self, token: Token) -> None:
        self._token = token

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        try:
            if handler_call_details.method.startswith("/grpc.reflection."):
                self._token.check(handler_call_details.invocation_metadata)
        except AccessError as error:
            return on_arrival(partial(Call.end, failure=error))
        return continuation(handler_call_details)


def _record(method: str, call: Call, code: str, level: int = logging.DEBUG, kind: str | None = None) -> None:
    seconds = time.perf_counter() - call.started
    metrics.CALLS.labels(method, code).inc()
    if code == "OK":
        metrics.CALL_SECONDS.labels(method).observe(seconds)
    log(level, "call", method=method, code=code, kind=kind, ms=round(seconds * 1000, 2))
