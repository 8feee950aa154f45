"""Opening onnxruntime sessions on the device that was asked for, and on no other."""

import ctypes
import logging
import math
import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, Literal, get_args

import onnxruntime as ort

from ncg_sdk.errors import BundleError, DeviceError, first_line

Device = Literal["auto", "cpu", "cuda"]

CUDA = "CUDAExecutionProvider"
_FATAL_ONLY = 4
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

logger = logging.getLogger(__name__)


def cpu_count() -> int:
    """The cores that this process may use, a container's quota included."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # No such file, or "max".
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def open_cpu(model: Path, threads: int = 1) -> Any:
    return _open(model, ["CPUExecutionProvider"], threads)


def require(device: Device) -> None:
    """Refuse at once a device that cannot work here."""
    if device not in get_args(Device):
        raise DeviceError(f"There is no device {device!r}. Use auto, cpu or cuda.")
    if device == "cuda" and not has_nvidia_gpu():
        raise DeviceError(f"Cannot run on CUDA: no NVIDIA driver with a usable GPU was found. {_cuda_advice()}")


def open_cuda(model: Path, device: Device) -> Any | None:
    """A session on the GPU, or None where `device` allows the CPU and no GPU works."""
    require(device)
    if device == "cpu" or not has_nvidia_gpu():
        return None
    problem = "this onnxruntime has no CUDA provider"
    if CUDA in ort.get_available_providers():
        with redirect_stdout(sys.stderr):  # It prints its complaints, and stdout may be JSON.
            ort.preload_dlls()
        # TF32 would move fp32 results by a thousandth.
        providers = [(CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}), "CPUExecutionProvider"]
        try:
            session = _open(model, providers, threads=1)
            if CUDA in session.get_providers():  # onnxruntime falls back to the CPU silently.
                return session
            problem = "onnxruntime could not load the CUDA libraries"
        except BundleError as error:
            problem = first_line(error.__cause__ or error)
    if device == "cuda":
        raise DeviceError(f"Cannot run on CUDA: {problem}. {_cuda_advice()}")
    logger.warning("Running on the CPU: %s. %s", problem, _cuda_advice())
    return None


def _open(model: Path, providers: list[Any], threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY  # Failures arrive as exceptions.
    # Idle threads that spin take the cores from decoding and from other streams.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return ort.InferenceSession(model, options, providers, enable_fallback=False)
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise BundleError(f"onnxruntime cannot load {model}: {first_line(error)}. Try a newer one.") from error


def has_nvidia_gpu() -> bool:
    return nvidia_driver() is not None


def gpu_memory() -> int:
    """The first GPU's, in bytes, or 0 if there is none."""
    size = ctypes.c_size_t()
    if driver := nvidia_driver():
        driver.cuDeviceTotalMem_v2(ctypes.byref(size), 0)
    return size.value


def nvidia_driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


def _cuda_advice() -> str:
    from importlib import metadata  # Slow to import, and needed only on failure.

    installed = {distribution.name for distribution in metadata.distributions()}
    if {"onnxruntime", "onnxruntime-gpu"} <= installed:
        return (
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other: "
            "uninstall both, then install onnxruntime-gpu."
        )
    return "Use --device cpu, or install the driver and the `gpu` extra (pip install '.[gpu]')."
