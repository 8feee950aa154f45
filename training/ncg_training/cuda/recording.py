"""An ONNX model on the GPU, recorded as one CUDA graph for each batch size, so that a run is a single launch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ncg_sdk.errors import DeviceError, first_line
from ncg_training.cuda.program import Program
from ncg_training.cuda.streams import download, own_stream, upload


class Recording:
    """Its buffers serve one caller at a time."""

    def __init__(self, model: Path, dtype: torch.dtype, sizes: Sequence[int]) -> None:
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, dict[str, Tensor]]] = {}
        try:
            self._record(model, dtype, sizes)
        except (RuntimeError, TypeError, LookupError, ValueError) as error:  # An operator's rare form, or no memory.
            raise DeviceError(f"torch cannot run {model.name} on the GPU: {first_line(error)}.") from error

    def __call__(self, size: int, **inputs: Tensor | NDArray[Any]) -> dict[str, NDArray[Any]]:
        (graph, outputs), rows = self._graphs[size], max(map(len, inputs.values()))
        with own_stream("cuda"):
            for name, given in inputs.items():
                self._inputs[name][:rows] = given if isinstance(given, Tensor) else upload(given, "cuda")
            graph.replay()
            return dict(zip(outputs, download([output[:rows] for output in outputs.values()]), strict=True))

    def _record(self, model: Path, dtype: torch.dtype, sizes: Sequence[int]) -> None:
        # A server may be answering from another bundle meanwhile, on streams of the usual priority.
        stream, pool = torch.cuda.Stream(priority=-1), torch.cuda.graph_pool_handle()
        # TF32 would move fp32 results by a thousandth.
        with torch.cuda.stream(stream), torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
            program = Program(model, "cuda", dtype)
            self._inputs = program.blank_inputs(max(sizes))
            batches = {
                size: {name: buffer[:size] for name, buffer in self._inputs.items()}
                for size in sorted(sizes, reverse=True)
            }
            # A graph holds only the addresses of its constants, so their owners must outlive it.
            self._functions = {size: program.shaped_for(batch) for size, batch in batches.items()}
            for size, batch in batches.items():  # The smaller ones fit in the memory of the largest.
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                    self._graphs[size] = graph, self._functions[size](batch)
