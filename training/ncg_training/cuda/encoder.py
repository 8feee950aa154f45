"""The encoder on the GPU, in the lowest precision that is right."""

import logging
from pathlib import Path

import torch
from torch import Tensor

from ncg_sdk.arrays import Floats, Pixels
from ncg_sdk.errors import DeviceError
from ncg_sdk.gpu_encoder import GpuEncoder
from ncg_sdk.onnx_runtime import Precision, fp32_encoder
from ncg_sdk.runtime import ImageEncoder
from ncg_sdk.sessions import cpu_count
from ncg_training.cuda.recording import Recording
from ncg_training.cuda.streams import sleep_while_waiting

_DTYPES = {"fp16": torch.float16, "fp32": torch.float32}

logger = logging.getLogger(__name__)


class TorchEncoder(GpuEncoder):
    """Takes pixels that are on the GPU already, or an array."""

    def __init__(self, model: Path, precision: str, exact: ImageEncoder, cpu_decodes: bool) -> None:
        sizes, streams = ((1, 8, 32), cpu_count()) if cpu_decodes else ((1, 8, 16, 32, 64, 128), 2)
        super().__init__(f"torch {precision} on cuda", sizes, streams, exact)
        self._recording = Recording(model, _DTYPES[precision], sizes)

    def _run(self, pixels: Tensor | Pixels, size: int) -> Floats:
        return self._recording(size, image=pixels)["features"]

    def _on_host(self, pixels: Tensor | Pixels) -> Pixels:
        return pixels.cpu().numpy() if isinstance(pixels, Tensor) else pixels


def checked_encoder(model: Path, side: int, precision: Precision) -> TorchEncoder:
    if not torch.cuda.is_available():
        raise DeviceError("torch sees no GPU: it needs a CUDA build that suits the driver.")
    sleep_while_waiting()
    exact = fp32_encoder(model)
    for tried in _DTYPES if precision == "auto" else ["fp32"]:
        encoder = TorchEncoder(model, tried, exact, cpu_decodes=precision == "fp32")
        if encoder.agrees_with_cpu(side):
            return encoder
        logger.warning("On the GPU in %s, the encoder does not give the CPU's features.", tried)
    raise DeviceError("torch does not give the CPU's features on this GPU.")
