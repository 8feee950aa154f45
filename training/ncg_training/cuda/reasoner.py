"""The reasoner on the GPU. On a CPU it would take more cores than all else that a GPU's images need."""

import threading

import torch

from ncg_sdk.arrays import Floats
from ncg_sdk.bundle import REASONER, Bundle
from ncg_sdk.gpu_encoder import smallest_for
from ncg_sdk.onnx_runtime import checked_reasoner
from ncg_sdk.runtime import Reasoning
from ncg_training.cuda.recording import Recording

_SIZES = (32, 128)


class TorchReasoner:
    """A single row, such as an intervention's, stays on the CPU and so never waits for the GPU."""

    def __init__(self, bundle: Bundle) -> None:
        self._on_cpu, self._recording = (
            checked_reasoner(bundle),
            Recording(bundle.path / REASONER, torch.float32, _SIZES),
        )
        self._buffers_in_use = threading.Lock()

    def __call__(self, features: Floats, do_mask: Floats, do_value: Floats) -> Reasoning:
        if not 1 < len(features) <= max(_SIZES):
            return self._on_cpu(features, do_mask, do_value)
        size = smallest_for(len(features), _SIZES)
        with self._buffers_in_use:
            return Reasoning(**self._recording(size, features=features, do_mask=do_mask, do_value=do_value))
