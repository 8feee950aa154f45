"""The torch runtime for NVIDIA GPUs, and the choice between it and onnxruntime. Pass one to `ncg_sdk.load`.

torch is imported only once a GPU has been found.
"""

import logging
from collections.abc import Callable
from pathlib import Path

from ncg_sdk.bundle import ENCODER, Bundle
from ncg_sdk.errors import DeviceError, first_line
from ncg_sdk.onnx_runtime import Precision, check_precision, fp32_encoder, onnx_runtime
from ncg_sdk.runtime import ImageEncoder, Runtime
from ncg_sdk.sessions import Device, has_nvidia_gpu, require

logger = logging.getLogger(__name__)


def torch_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """Decodes JPEGs, resizes, encodes and reasons on the GPU, or fails. With `precision="fp32"` the CPU decodes."""
    check_precision(precision)
    if device == "cpu":
        raise DeviceError("The torch runtime runs only on a GPU. Drop --device cpu, or use --runtime onnxruntime.")
    require("cuda" if device == "auto" else device)
    try:
        from ncg_training.cuda.decoder import GpuDecoder
        from ncg_training.cuda.encoder import checked_encoder
        from ncg_training.cuda.reasoner import TorchReasoner
    except ImportError as error:
        raise DeviceError(f"The torch runtime cannot start: {first_line(error)}. Install the `gpu` extra.") from error

    encoder = checked_encoder(bundle.path / ENCODER, bundle.manifest.preprocessing.size, precision)
    runtime = Runtime(encoder, TorchReasoner(bundle))
    if precision == "fp32":
        return runtime
    if not (decoder := GpuDecoder("cuda")).agrees_with_cpu(bundle.manifest.preprocessing):
        logger.warning("The GPU does not decode JPEGs as the CPU does, so the CPU decodes.")
        return runtime
    return runtime._replace(decoder=decoder)


def fastest_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """For a long job: torch where there is a GPU that it can use, and otherwise onnxruntime."""
    on_torch = _if_torch_can(device, lambda: torch_runtime(bundle, device, precision))
    return on_torch or onnx_runtime(bundle, device, precision)


def quickest_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """For a short job: onnxruntime, which starts seconds sooner, unless a GPU is demanded and only torch has it."""
    try:
        return onnx_runtime(bundle, device, precision)
    except DeviceError:
        if on_torch := _if_torch_can(device, lambda: torch_runtime(bundle, device, precision)):
            return on_torch
        raise


def exact_encoder(model: Path, side: int, device: Device) -> ImageEncoder:
    """In fp32 wherever it runs, so that features from a GPU and a CPU can share a cache."""

    def on_torch() -> ImageEncoder:
        from ncg_training.cuda.encoder import checked_encoder

        return checked_encoder(model, side, "fp32")

    return _if_torch_can(device, on_torch, insist=device == "cuda") or fp32_encoder(model)


def _if_torch_can[Result](device: Device, start: Callable[[], Result], insist: bool = False) -> Result | None:
    require(device)
    if device == "cpu" or not has_nvidia_gpu():
        return None
    try:
        return start()
    except DeviceError as error:
        if insist:
            raise
        logger.warning("%s Going on with onnxruntime.", error)
        return None
