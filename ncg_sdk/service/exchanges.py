"""What a client sends, where, and when it tries again.

An exchange is a generator that yields each call to make, and is sent the reply or the failure. It never
waits, so the blocking client and the asyncio client share all of it.
"""

import itertools
import math
import random
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, cast

import grpc
from google.protobuf.message import Message

from ncg_sdk.errors import BusyError, HandleError, ImageError, NcgError, UnavailableError
from ncg_sdk.prediction import Prediction
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service import wire
from ncg_sdk.service.connection import Connection, explain, replica_addresses
from ncg_sdk.service.ncg_pb2_grpc import ClassifierStub
from ncg_sdk.service.security import bearer
from ncg_sdk.service.uploads import Upload

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_CALLS_PER_REPLICA = 32  # In `predict_many`: enough to fill its batches, and a quarter of its default queue.


class Call(NamedTuple):
    """After `pause` seconds, call `method(request, **options)`."""

    pause: float
    method: Any
    request: Message
    options: dict[str, Any]


@dataclass
class Memory:
    """A remote prediction's `memory`. If the handle is forgotten, the image gets a new one in its place."""

    image: Upload
    handle: str
    address: str


type Exchange[Outcome] = Generator[Call, Any, Outcome]
Query = dict[str, Any]


class Exchanges:
    def __init__(self, address: str | Sequence[str], connection: Connection, api: ModuleType) -> None:
        self._connection, self.addresses = connection, replica_addresses(address)
        self._metadata = None if connection.token is None else [("authorization", bearer(connection.token))]
        self.channels = [connection.open(address, api) for address in self.addresses]
        self._stubs = dict(zip(self.addresses, map(ClassifierStub, self.channels), strict=True))
        self._turn = itertools.count(random.randrange(len(self.addresses)))
        self.calls_at_once = _CALLS_PER_REPLICA * len(self.addresses)
        self.closed = False

    def predict(self, image: Upload, query: Query, deadline: float | None = None) -> Exchange[Prediction]:
        request = pb.PredictRequest(image=image.data, **query)
        try:
            reply, address = yield from self._ask_any("Predict", request, deadline or self._deadline())
        except ImageError as error:
            raise ImageError(str(error).replace("the image", image.name or "the image", 1)) from None
        return wire.unpack(reply, image.name, Memory(image, reply.handle, address))

    def intervene(self, prediction: Prediction, query: Query) -> Exchange[Prediction]:
        memory, deadline = getattr(prediction, "memory", None), self._deadline()
        if not isinstance(memory, Memory):
            raise NcgError("intervene needs a prediction that a client made. Call predict first.")
        if memory.address in self._stubs:
            request = pb.InterveneRequest(handle=memory.handle, **query)
            try:
                reply = yield from self._ask(memory.address, "Intervene", request, deadline)
                return wire.unpack(reply, memory.image.name, memory)
            except HandleError, UnavailableError, BusyError:
                pass  # Any replica can start again from the image.
        again = yield from self.predict(memory.image, query, deadline)
        memory.handle, memory.address = again.memory.handle, again.memory.address
        return again

    def describe(self) -> Exchange[pb.Description]:
        reply, _ = yield from self._ask_any("Describe", pb.DescribeRequest(), self._deadline())
        return cast(pb.Description, reply)

    def _ask_any(self, method: str, request: Message, deadline: float) -> Exchange[tuple[Any, str]]:
        """Replicas take turns to be asked first. Only when all of them have refused is there a pause."""
        first = next(self._turn) % len(self.addresses)
        pause, ceiling, retries = 0.0, _FIRST_PAUSE, self._connection.retries
        while True:
            refusals: list[NcgError] = []
            for address in self.addresses[first:] + self.addresses[:first]:
                try:
                    return (yield from self._ask(address, method, request, deadline, 0 if refusals else pause)), address
                except (UnavailableError, BusyError) as error:
                    refusals.append(error)
            busy = next((error for error in refusals if isinstance(error, BusyError)), None)
            pause, ceiling = random.uniform(ceiling / 2, ceiling), min(2 * ceiling, _LONGEST_PAUSE)
            retries -= busy is None
            if not (self._connection.wait_if_busy if busy else retries >= 0) or time.monotonic() + pause >= deadline:
                raise busy or refusals[0]

    def _ask(self, address: str, method: str, request: Message, deadline: float, pause: float = 0) -> Exchange[Any]:
        if self.closed:
            raise NcgError("The client is closed. Connect again.")
        timeout = None if math.isinf(deadline) else deadline - time.monotonic() - pause
        options = {"timeout": timeout, "metadata": self._metadata}
        outcome = yield Call(pause, getattr(self._stubs[address], method), request, options)
        if isinstance(outcome, grpc.RpcError):
            raise explain(outcome, address)
        return outcome

    def _deadline(self) -> float:
        return math.inf if self._connection.timeout is None else time.monotonic() + self._connection.timeout
