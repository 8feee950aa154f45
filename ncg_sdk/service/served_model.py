"""A model as a server runs it: warmed up and measured."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Self

from PIL import Image
from prometheus_client import Histogram

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.bundle import Bundle
from ncg_sdk.model import Model, load
from ncg_sdk.onnx_runtime import Precision, RuntimeFactory
from ncg_sdk.runtime import ImageEncoder, Runtime
from ncg_sdk.service.metrics import BATCH_SIZE, STAGE_SECONDS
from ncg_sdk.sessions import Device

_QUEUE, _DECODE, _ENCODE, _REASON = map(STAGE_SECONDS.labels, ("queue", "decode", "encode", "reason"))


class ServedModel(Model):
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        timed = runtime._replace(
            decoder=_timed(_DECODE, runtime.decoder),
            encoder=_TimedEncoder(runtime.encoder),
            reasoner=_timed(_REASON, runtime.reasoner),
        )
        super().__init__(bundle, timed)
        self._batcher.on_wait = _QUEUE.observe

    @classmethod
    def load(cls, path: Path, device: Device, precision: Precision, runtime: RuntimeFactory) -> Self:
        with load(path, device, precision, runtime) as model:
            _warm_up(model)
            return cls(model.bundle, model.runtime)


class _TimedEncoder:
    def __init__(self, encoder: ImageEncoder) -> None:
        self._encoder = encoder
        self.description, self.streams, self.batch_size = encoder.description, encoder.streams, encoder.batch_size

    def __call__(self, pixels: Pixels) -> Floats:
        BATCH_SIZE.observe(len(pixels))
        with _ENCODE.time():
            return self._encoder(pixels)


def _timed[**Arguments, Result](stage: Histogram, step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    def timed_step(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        with stage.time():
            return step(*positional, **named)

    return timed_step


def _warm_up(model: Model) -> None:
    """Pay for lazy imports, indexes and the runtime's buffers before a caller can."""
    photo = io.BytesIO()
    Image.linear_gradient("L").convert("RGB").save(photo, "JPEG")
    first = model.predict(photo.getvalue())
    model.intervene(first, {first.labels[0].id: 1})
    model.graph.names.matches(first.labels[0].name)
    encoder = model.runtime.encoder
    list(model.predict_many([photo.getvalue()] * encoder.streams * 2))
