"""The onnxruntime implementation of the runtime interface."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.bundle import ENCODER, PROBE, REASONER, Bundle
from ncg_sdk.errors import BundleError, NcgError
from ncg_sdk.images import Preprocessing, decode
from ncg_sdk.manifest import Variant
from ncg_sdk.runtime import Reasoning, Runtime
from ncg_sdk.sessions import Device, cpu_count, open_cpu, open_cuda

Precision = Literal["auto", "fp32"]
RuntimeFactory = Callable[[Bundle, Device, Precision], Runtime]

logger = logging.getLogger(__name__)


class OnnxEncoder:
    """There is a stream for each core, so that while one decodes the others encode."""

    def __init__(self, session: Any, description: str, batch_size: int = 4) -> None:
        self._session, self.description = session, description
        self.streams, self.batch_size = cpu_count(), batch_size

    def __call__(self, pixels: Pixels) -> Floats:
        features: Floats = self._session.run(None, {"image": pixels})[0]
        return features


class Int8Encoder(OnnxEncoder):
    def __init__(self, model: Path) -> None:
        super().__init__(open_cpu(model, cpu_count()), "onnxruntime int8 on cpu")

    def __call__(self, pixels: Pixels) -> Floats:
        # Alone, an image stays in the CPU's cache, and no other can sway ranges that are found at run time.
        return np.concatenate([OnnxEncoder.__call__(self, image[None]) for image in pixels])


class OnnxReasoner:
    """On the CPU whatever the device: its many small steps cost less than launching them on a GPU."""

    def __init__(self, model: Path) -> None:
        self._session = open_cpu(model)

    def __call__(self, features: Floats, do_mask: Floats, do_value: Floats) -> Reasoning:
        inputs = {"features": features, "do_mask": do_mask, "do_value": do_value}
        return Reasoning(*self._session.run(Reasoning._fields, inputs))


def onnx_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """The GPU if there is one, else the fastest encoder that is right on this CPU."""
    if precision not in get_args(Precision):
        raise NcgError(f"There is no precision {precision!r}. Use auto or fp32.")
    variants = bundle.manifest.encoder.variants if precision == "auto" else ()
    encoder = (
        _on_gpu(bundle.path / ENCODER, device)
        or next(filter(None, (_checked_variant(bundle, variant) for variant in variants)), None)
        or fp32_encoder(bundle.path / ENCODER, "cpu")
    )
    return Runtime(encoder, OnnxReasoner(bundle.path / REASONER))


def fp32_encoder(model: Path, device: Device) -> OnnxEncoder:
    return _on_gpu(model, device) or OnnxEncoder(open_cpu(model, cpu_count()), "onnxruntime fp32 on cpu")


def cosine_distance(features: Floats, expected: Floats) -> float:
    return 1 - float(features @ expected / (np.linalg.norm(features) * np.linalg.norm(expected) + 1e-30))


def _on_gpu(model: Path, device: Device) -> OnnxEncoder | None:
    session = open_cuda(model, device)
    return None if session is None else OnnxEncoder(session, "onnxruntime fp32 on cuda", batch_size=16)


def _checked_variant(bundle: Bundle, variant: Variant) -> OnnxEncoder | None:
    """Integer kernels differ between CPUs, so a variant that was right where it was built may not be here."""
    probe = decode(bundle.path / PROBE, Preprocessing(bundle.manifest.preprocessing.size))
    expected = np.array(msgspec.json.decode((bundle.path / variant.known_answer).read_bytes()), np.float32)
    with suppress(BundleError):
        encoder = Int8Encoder(bundle.path / variant.file)
        if cosine_distance(encoder(probe[None])[0], expected) <= variant.tolerance:
            return encoder
    logger.warning("The %s encoder fails its known-answer check on this CPU, so fp32 is used.", variant.precision)
    return None
