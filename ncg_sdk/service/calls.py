"""A call that any thread may end, so that one which is only waiting to be refused needs no thread of its own.

It rests on two attributes that grpcio calls experimental, and that its own health service uses. `grpc.aio` needs
neither, but a refusal costs twice as much there.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from ncg_sdk.errors import NcgError
from ncg_sdk.service import wire
from ncg_sdk.service.threads import AtOnce


class Call:
    """Reading and writing raise `CancelledError` once the caller has gone or the call has been ended."""

    def __init__(self, requests: Iterator[bytes], context: Any, send: Callable[[bytes | None], None]) -> None:
        self.context, self.started = context, time.perf_counter()
        self.failure: NcgError | None = None
        self._requests, self._send = requests, send
        self._unended = threading.Lock()
        self._work: set[Future[Any]] | None = None

    def read[Request: Message](self, kind: type[Request]) -> Request | None:
        try:
            data = next(self._requests, None)
        except grpc.RpcError as error:
            without_frames(error)
            data = None
        self.check_active()
        try:
            return None if data is None else kind.FromString(data)
        except DecodeError:
            raise NcgError(f"The message is not a {kind.DESCRIPTOR.full_name}. Build it from ncg.proto.") from None

    def write(self, reply: Message) -> None:
        self.check_active()
        self._send(reply.SerializeToString())
        self.check_active()

    def check_active(self) -> None:
        if not self.context.is_active():
            raise CancelledError

    def cancels(self, work: Future[Any]) -> None:
        """If the call is over before `work` has started, it never starts."""
        if self._work is None:
            self._work = set()
            self.context.add_callback(partial(_cancel_all, self._work))
        self._work.add(work)
        work.add_done_callback(self._work.discard)
        if not self.context.is_active():
            work.cancel()

    def end(self, failure: NcgError | None = None) -> None:
        """Only the first ending counts. A failure is trailers alone, which gRPC's own retries can repeat."""
        if not self._unended.acquire(blocking=False):
            return
        if failure:
            self.failure = failure
            self.context.set_code(wire.status_of(failure))
            self.context.set_details(wire.message_of(failure))
            self.context.set_trailing_metadata(((wire.KIND_TRAILER, type(failure).__name__),))
        self._send(None)


def _cancel_all(work: set[Future[Any]]) -> None:
    for future in work.copy():
        future.cancel()


def on_arrival(admit: Callable[[Call], None]) -> Any:
    """A method handler. `admit` runs on gRPC's own thread, so it must not wait.

    Every method is served as a stream each way. The wire is the same, and a call can be refused unread.
    """

    def arrive(requests: Iterator[bytes], context: Any, send: Callable[[bytes | None], None]) -> None:
        admit(Call(requests, context, send))

    vars(arrive).update(experimental_non_blocking=True, experimental_thread_pool=AtOnce())
    return grpc.stream_stream_rpc_method_handler(arrive)


def without_frames[Failure: BaseException](error: Failure) -> Failure:
    """A traceback holds the request, in a cycle that would keep its image until the next full collection."""
    error.__context__ = None
    return error.with_traceback(None)
