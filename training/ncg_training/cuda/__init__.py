"""The torch runtime for NVIDIA GPUs, and the choice between it and onnxruntime. Pass one to `ncg_sdk.load`."""

import importlib.util
import logging

from ncg_sdk.bundle import Bundle
from ncg_sdk.errors import DeviceError
from ncg_sdk.onnx_runtime import Precision, onnx_runtime
from ncg_sdk.runtime import Runtime
from ncg_sdk.sessions import Device, has_nvidia_gpu, require

logger = logging.getLogger(__name__)


def torch_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """Decodes JPEGs, resizes and encodes on the GPU, or fails."""
    if device == "cpu":
        raise DeviceError("The torch runtime runs only on a GPU. Drop --device cpu, or use --runtime onnxruntime.")
    require("cuda" if device == "auto" else device)
    raise DeviceError("The torch runtime is not built yet.")


def fastest_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """For a long job: torch where there is a GPU that it can use, and otherwise onnxruntime."""
    if device != "cpu" and has_nvidia_gpu() and importlib.util.find_spec("torch"):
        try:
            return torch_runtime(bundle, device, precision)
        except DeviceError as error:
            logger.warning("%s Trying onnxruntime.", error)
    return onnx_runtime(bundle, device, precision)


def quickest_runtime(bundle: Bundle, device: Device = "auto", precision: Precision = "auto") -> Runtime:
    """For a short job: onnxruntime, which starts seconds sooner, unless a GPU is demanded and only torch has it."""
    try:
        return onnx_runtime(bundle, device, precision)
    except DeviceError:
        if not (has_nvidia_gpu() and importlib.util.find_spec("torch")):
            raise
    return torch_runtime(bundle, device, precision)
