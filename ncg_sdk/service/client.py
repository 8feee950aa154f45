"""The blocking client."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

import grpc

from ncg_sdk.batching import in_order
from ncg_sdk.classifier import Classifier
from ncg_sdk.errors import ImageError
from ncg_sdk.images import ImageInput, each_held_still
from ncg_sdk.interventions import Do
from ncg_sdk.options import DEFAULT_TOP
from ncg_sdk.prediction import Prediction
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.connection import Connection, ConnectOptions
from ncg_sdk.service.exchanges import Exchange, Exchanges, Query
from ncg_sdk.service.uploads import upload
from ncg_sdk.service.wire import pack_query


class Client(Classifier):
    def __init__(self, address: str | Sequence[str], connection: Connection) -> None:
        self._exchanges = Exchanges(address, connection, grpc)

    def predict(self, image: ImageInput, do: Do | None = None, top: int = DEFAULT_TOP, **options: Any) -> Prediction:
        return self._predict(image, pack_query(do, top, options))

    def predict_many(
        self, images: Iterable[ImageInput], do: Do | None = None, top: int = DEFAULT_TOP, **options: Any
    ) -> Iterator[Prediction | ImageError]:
        return self._predict_each(each_held_still(images), pack_query(do, top, options))

    def intervene(self, prediction: Prediction, do: Do | None, top: int = DEFAULT_TOP, **options: Any) -> Prediction:
        return _run(self._exchanges.intervene(prediction, pack_query(do, top, options)))

    def describe(self) -> pb.Description:
        """The bundle being served, its graph and the server's limits."""
        return _run(self._exchanges.describe())

    def close(self) -> None:
        self._exchanges.closed = True
        for channel in self._exchanges.channels:
            channel.close()

    def _predict(self, image: ImageInput, query: Query) -> Prediction:
        return _run(self._exchanges.predict(upload(image), query))

    def _predict_each(self, images: Iterable[ImageInput], query: Query) -> Iterator[Prediction | ImageError]:
        """A call for each image, and not a stream, so that they spread over replicas and outlive any one."""
        ahead = self._exchanges.calls_at_once
        with ThreadPoolExecutor(ahead, "ncg-client") as pool:
            yield from in_order((pool.submit(self._predict, image, query) for image in images), ahead)


def connect(address: str | Sequence[str] = "localhost:50051", **options: Unpack[ConnectOptions]) -> Client:
    """A client of `ncg serve` at HOST:PORT, or of several replicas. It connects on first use."""
    return Client(address, Connection(**options))


def _run[Outcome](exchange: Exchange[Outcome]) -> Outcome:
    try:
        call = next(exchange)
        while True:
            if call.pause:
                time.sleep(call.pause)
            try:
                outcome = call.method(call.request, **call.options)
            except grpc.RpcError as failure:
                outcome = failure
            call = exchange.send(outcome)
    except StopIteration as finished:
        result: Outcome = finished.value
        return result
