"""The onnxruntime implementation of the runtime interface."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import numpy as np
from onnxruntime import OrtValue

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.bundle import ENCODER, PROBE, REASONER, Bundle
from ncg_sdk.cpu_sessions import CpuSessions
from ncg_sdk.errors import BundleError, DeviceError, NcgError
from ncg_sdk.gpu_encoder import GpuEncoder
from ncg_sdk.images import Preprocessing, decode
from ncg_sdk.manifest import Variant
from ncg_sdk.onnx_checks import signatures
from ncg_sdk.runtime import ImageEncoder, Reasoning, Runtime, cosine_distance
from ncg_sdk.sessions import CUDA, Device, cpu_count, open_cpu, open_cuda

Precision = Literal["auto", "fp32"]
RuntimeFactory = Callable[[Bundle, Device, Precision], Runtime]

HALF_ENCODER = "encoder.fp16.onnx"

logger = logging.getLogger(__name__)


class OnnxEncoder:
    """There is a stream for each core, so that while one decodes the others encode."""

    def __init__(self, model: Path, precision: str) -> None:
        self.description, self.streams, self.batch_size = f"onnxruntime {precision} on cpu", cpu_count(), 8
        self._sessions = CpuSessions(model, self.streams)

    def __call__(self, pixels: Pixels) -> Floats:
        with self._sessions.best(len(pixels)) as session:
            features: Floats = session.run(None, {"image": pixels})[0]
        return features


class Int8Encoder(OnnxEncoder):
    """Takes images one by one unless `in_batches`, so that none can sway ranges that are found at run time."""

    def __init__(self, model: Path, in_batches: bool = False) -> None:
        super().__init__(model, "int8")
        self._in_batches = in_batches

    def __call__(self, pixels: Pixels) -> Floats:
        parts = [pixels] if self._in_batches else pixels[:, None]
        return np.concatenate([OnnxEncoder.__call__(self, part) for part in parts])


class BoundEncoder(GpuEncoder):
    """On the session's own device, with buffers there that are bound once for each batch size."""

    def __init__(self, session: Any, precision: str, exact: ImageEncoder) -> None:
        device = "cuda" if CUDA in session.get_providers() else "cpu"
        super().__init__(f"onnxruntime {precision} on {device}", (1, 4, 16, 32), cpu_count(), exact)
        self._session = session
        self._staging = np.zeros((self.batch_size, *session.get_inputs()[0].shape[1:]), np.uint8)
        self._inputs = {size: OrtValue.ortvalue_from_numpy(self._staging[:size].copy(), device) for size in self.sizes}
        self._bindings = {size: session.io_binding() for size in self.sizes}
        for size, binding in self._bindings.items():
            binding.bind_ortvalue_input("image", self._inputs[size])
            binding.bind_output("features", device)

    def _run(self, pixels: Pixels, size: int) -> Floats:
        self._staging[: len(pixels)] = pixels
        self._inputs[size].update_inplace(self._staging[:size])
        self._bindings[size].synchronize_inputs()
        self._session.run_with_iobinding(self._bindings[size])
        return np.array(self._bindings[size].copy_outputs_to_cpu()[0][: len(pixels)])


class OnnxReasoner:
    """Always on the CPU, where its many small steps cost less than launching them one by one on a GPU."""

    def __init__(self, model: Path) -> None:
        self._session = open_cpu(model)

    def __call__(self, features: Floats, do_mask: Floats, do_value: Floats) -> Reasoning:
        inputs = {"features": features, "do_mask": do_mask, "do_value": do_value}
        return Reasoning(*self._session.run(Reasoning._fields, inputs))


def checked_reasoner(bundle: Bundle) -> OnnxReasoner:
    """Run once, as a model need not give the shapes that it declares."""
    reasoner, (inputs, outputs) = (
        OnnxReasoner(bundle.path / REASONER),
        signatures(bundle.manifest, bundle.graph).reasoner,
    )
    with suppress(Exception):  # onnxruntime's errors have no base class of their own.
        reasoning = reasoner(*(np.zeros((1, port.shape[1] or 0), np.float32) for port in inputs.values()))
        if all(getattr(reasoning, name).shape == (1, port.shape[1]) for name, port in outputs.items()):
            return reasoner
    raise BundleError(f"The bundle {bundle.path} is damaged: {REASONER} does not fit its graph. Train it again.")


def onnx_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """The GPU if there is one, else the fastest encoder that is right on this CPU."""
    check_precision(precision)
    reasoner = checked_reasoner(bundle)
    if on_gpu := _on_gpu(bundle, device, precision):
        return Runtime(on_gpu, reasoner)
    variants = bundle.manifest.encoder.variants if precision == "auto" else ()
    reduced = next(filter(None, (_checked_variant(bundle, variant) for variant in variants)), None)
    return Runtime(reduced or fp32_encoder(bundle.path / ENCODER), reasoner)


def check_precision(precision: Precision) -> None:
    if precision not in get_args(Precision):
        raise NcgError(f"There is no precision {precision!r}. Use auto or fp32.")


def fp32_encoder(model: Path) -> OnnxEncoder:
    return OnnxEncoder(model, "fp32")


def _on_gpu(bundle: Bundle, device: Device, precision: Precision) -> BoundEncoder | None:
    if (session := open_cuda(bundle.path / ENCODER, device)) is None:
        return None
    exact = fp32_encoder(bundle.path / ENCODER)
    if precision == "auto" and HALF_ENCODER in bundle.manifest.files:
        with suppress(DeviceError):
            half = BoundEncoder(open_cuda(bundle.path / HALF_ENCODER, "cuda"), "fp16", exact)
            if half.agrees_with_cpu(bundle.manifest.preprocessing.size):
                return half
        logger.warning("The encoder is not right in fp16, so fp32 is used.")
    return BoundEncoder(session, "fp32", exact)


def _checked_variant(bundle: Bundle, variant: Variant) -> OnnxEncoder | None:
    """Integer kernels differ between CPUs, so a variant that was right where it was built may not be here."""
    probe = decode(bundle.path / PROBE, Preprocessing(bundle.manifest.preprocessing.size))
    expected = np.array(msgspec.json.decode((bundle.path / variant.known_answer).read_bytes()), np.float32)
    with suppress(BundleError):
        encoder = Int8Encoder(bundle.path / variant.file, variant.in_batches)
        if cosine_distance(encoder(probe[None])[0], expected) <= variant.tolerance:
            return encoder
    logger.warning("The %s encoder fails its known-answer check on this CPU, so fp32 is used.", variant.precision)
    return None
