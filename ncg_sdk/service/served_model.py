"""A model as a server runs it: warmed up and measured."""

import io
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.bundle import Bundle
from ncg_sdk.errors import ImageError
from ncg_sdk.images import ImageInput
from ncg_sdk.model import Model, load
from ncg_sdk.onnx_runtime import Precision
from ncg_sdk.options import Query
from ncg_sdk.prediction import Prediction
from ncg_sdk.runtime import Reasoning, Runtime
from ncg_sdk.service.metrics import BATCH_SIZE, STAGE_SECONDS
from ncg_sdk.sessions import Device

_QUEUE, _DECODE, _ENCODE, _REASON = map(STAGE_SECONDS.labels, ("queue", "decode", "encode", "reason"))


class ServedModel(Model):
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self._timed = _TimedRuntime(runtime)
        super().__init__(bundle, Runtime(self._timed, self._timed.reason))
        self._batcher.on_wait = _QUEUE.observe

    @classmethod
    def load(cls, path: Path, device: Device, precision: Precision) -> Self:
        with load(path, device, precision) as model:
            _warm_up(model)
            return cls(model.bundle, model.runtime)

    def _predict(self, requests: Sequence[tuple[ImageInput, Query]]) -> list[Prediction | ImageError]:
        self._timed.start_decoding()
        return super()._predict(requests)


class _TimedRuntime:
    """Passes for the runtime's encoder, and `reason` for its reasoner."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._thread = runtime, threading.local()
        encoder = runtime.encoder
        self.description, self.streams, self.batch_size = encoder.description, encoder.streams, encoder.batch_size

    def start_decoding(self) -> None:
        self._thread.started = time.perf_counter()

    def __call__(self, pixels: Pixels) -> Floats:
        _DECODE.observe(time.perf_counter() - self._thread.started)
        BATCH_SIZE.observe(len(pixels))
        with _ENCODE.time():
            return self._runtime.encoder(pixels)

    def reason(self, features: Floats, do_mask: Floats, do_value: Floats) -> Reasoning:
        with _REASON.time():
            return self._runtime.reasoner(features, do_mask, do_value)


def _warm_up(model: Model) -> None:
    """Pay for lazy imports, indexes and the runtime's buffers before a caller can."""
    photo = io.BytesIO()
    Image.linear_gradient("L").convert("RGB").save(photo, "JPEG")
    first = model.predict(photo.getvalue())
    model.intervene(first, {first.labels[0].id: 1})
    model.graph.names.matches(first.labels[0].name)
    size = model.bundle.manifest.preprocessing.size
    model.runtime.encoder(np.zeros((model.runtime.encoder.batch_size, size, size, 3), np.uint8))
