"""What each method of the service does. It runs on the call's own thread, and only images are queued for others."""

import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import msgspec
from cachetools import TTLCache

from ncg_sdk.errors import HandleError, NcgError, UnavailableError
from ncg_sdk.model import Model, Seen
from ncg_sdk.prediction import Prediction
from ncg_sdk.service import limits, metrics, wire
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service.calls import Call, without_frames
from ncg_sdk.service.capacity import Capacity
from ncg_sdk.service.settings import Settings
from ncg_sdk.service.streams import drawn_ahead

Request = pb.PredictRequest | pb.InterveneRequest


class _Begun(NamedTuple):
    prediction: Future[Prediction]
    handle: str = ""  # An image has none yet.


class Servicer:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self._swapping = model, threading.Lock()
        self.images = Capacity("images", settings.queue, settings.queue_mib * 2**20)
        # Interventions take turns, which leaves the other cores to the encoder. Effects are far slower, so queue apart.
        self._reasoning, self._measuring = threading.Lock(), threading.Lock()
        self._handles: TTLCache[str, Seen] = TTLCache(settings.handles, limits.LIMITS.handle_seconds)
        self._remembering = threading.Lock()
        self._stopping = threading.Event()

    def answer(self, request: Request, call: Call) -> pb.Prediction:
        return self._finish(self._begin(request, call))

    def answer_batch(self, batch: pb.PredictBatchRequest | pb.InterveneBatchRequest, call: Call) -> pb.Results:
        requests: Sequence[Request] = batch.requests
        limits.check_batch(requests)
        all_begun = [self._begin(request, call) for request in requests]
        return pb.Results(results=map(self._result, all_begun))

    def answer_stream(self, call: Call) -> None:
        requests = iter(partial(call.read, pb.PredictRequest), None)
        # Until there is room for an image, the client's next one stays unread.
        all_begun = (self._begin(request, call, call.check_active) for request in requests)
        # An eighth of the queue keeps the encoder busy, and leaves room for other callers.
        with closing(drawn_ahead(all_begun, max(1, self.images.most // 8), self._stopping)) as under_way:
            for begun in under_way:
                call.write(self._result(begun))
        if self._stopping.is_set():
            raise UnavailableError("The server is stopping. Send the unanswered requests on a new stream.")

    def describe(self, request: pb.DescribeRequest, call: Call) -> pb.Description:
        model = self.model
        manifest = model.bundle.manifest
        return pb.Description(
            bundle=manifest.id,
            summary=manifest.summary,
            encoder=manifest.encoder.name,
            runtime=model.runtime.encoder.description,
            concepts=msgspec.to_builtins(model.graph.concepts),
            labels=model.graph.labels,
            limits=limits.LIMITS,
        )

    def swap(self, model: Model) -> Model:
        """Gives the old one, to which nothing more will be submitted."""
        with self._swapping:
            old, self.model = self.model, model
        return old

    def end_streams(self) -> None:
        """A stream may never end by itself, so a draining server answers what it has accepted and reads no more."""
        self._stopping.set()

    def _begin(self, request: Request, call: Call, while_waiting: Callable[[], None] | None = None) -> _Begun:
        """An error comes out of `_finish`, so that in a batch or a stream it has its place."""
        known: Future[Prediction] = Future()
        try:
            if isinstance(request, pb.InterveneRequest) and not request.HasField("image"):
                known.set_result(self._reconsider(request, call))
                return _Begun(known, request.handle)
            queued = self._predict(request, while_waiting)
        except NcgError as error:
            known.set_exception(without_frames(error))
            return _Begun(known)
        call.cancels(queued)  # The batcher then drops the image.
        return _Begun(queued)

    def _predict(self, request: Request, while_waiting: Callable[[], None] | None) -> Future[Prediction]:
        image = request.image
        limits.check_bytes(image)

        def submit() -> Future[Prediction]:
            query = _query(request)
            with self._swapping:
                return self.model.submit(image, **query)

        return self.images.hold_for(submit, len(image), while_waiting)

    def _reconsider(self, request: pb.InterveneRequest, call: Call) -> Prediction:
        if not request.HasField("handle"):
            raise NcgError("Intervene needs an image, or the handle from an earlier reply. Send one.")
        with self._remembering:
            model, seen = self.model, self._handles.get(request.handle)
        if seen is None or seen.bundle != model.bundle.manifest.id:
            raise HandleError("The handle has expired, or is from another bundle or replica. Send the image again.")
        self._remember(request.handle, seen)  # Which renews it, even if the request is wrong.
        with self._measuring if limits.asks_for_effects(request) else self._reasoning:
            call.check_active()
            prediction = model.reconsider(seen, **_query(request))
        self._remember(request.handle, prediction.memory)  # Now with its reasoning.
        return prediction

    def _finish(self, begun: _Begun) -> pb.Prediction:
        prediction = begun.prediction.result()
        if not (handle := begun.handle):
            # Most handles are never used, and the reasoning takes many times the features' memory.
            self._remember(handle := secrets.token_urlsafe(16), prediction.memory._replace(plain=None))
        return wire.pack(prediction, handle)

    def _remember(self, handle: str, seen: Seen) -> None:
        with self._remembering:
            self._handles[handle] = seen
            metrics.HANDLES.set(len(self._handles))

    def _result(self, begun: _Begun) -> pb.Result:
        try:
            result, code = pb.Result(prediction=self._finish(begun)), "OK"
        except NcgError as error:
            result, code = pb.Result(error=wire.pack_error(without_frames(error))), error.status
        metrics.RESULTS.labels(code).inc()
        return result


def _query(request: Request) -> dict[str, Any]:
    for names in (request.do, request.options.askable.names, request.options.concepts):
        limits.check_names(names)
    return wire.unpack_query(request)
