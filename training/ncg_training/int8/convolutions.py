"""An int8 form of an exported convolutional encoder."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from ncg_sdk.arrays import Pixels
from ncg_training.int8.editing import observe
from ncg_training.onnx_files import quiet

Range = tuple[float, float]

_CONVOLUTIONAL = ["Conv", "Relu", "MaxPool", "Add"]
# Seven-bit weights cannot saturate the sums of a CPU without VNNI, so one file is right on all of them.
_WEIGHTS: dict[str, Any] = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}


def is_convolutional(encoder: Path) -> bool:
    operators = [node.op_type for node in onnx.load(encoder, load_external_data=False).graph.node]
    return operators.count("Conv") > operators.count("MatMul")


def activations(encoder: Path) -> list[tuple[str, str]]:
    """The operator and name of each tensor that needs a range, in an order that does not depend on the names."""
    graph = onnx.load(encoder, load_external_data=False).graph
    floats = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    used = {name for node in graph.node if node.op_type in _CONVOLUTIONAL for name in [*node.input, *node.output]}
    return [(node.op_type, name) for node in graph.node for name in node.output if name in used & floats]


def measure_ranges(encoder: Path, images: Iterable[Pixels]) -> list[Range]:
    """For each of `activations`, extremes that most images stay within. Rare peaks are not worth the precision."""
    names = [name for _, name in activations(encoder)]
    extremes = np.array([[(t.min(), t.max()) for t in tensors] for tensors in observe(encoder, names, images)])
    lows, highs = np.median(extremes, axis=0).T.tolist()
    return list(zip(lows, highs, strict=True))


def quantise_convolutions(encoder: Path, ranges: list[Range], probe: Pixels, output: Path) -> None:
    overrides = {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
        for name, (low, high) in _after_relu(encoder, ranges).items()
    }
    with quiet():
        quantize_static(
            encoder,
            output,
            _OneImage(probe),  # The quantiser insists on calibrating, but the overrides replace what it finds.
            op_types_to_quantize=_CONVOLUTIONAL,
            activation_type=QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": overrides},
            **_WEIGHTS,
        )


def _after_relu(encoder: Path, ranges: list[Range]) -> dict[str, Range]:
    """A tensor that only feeds a ReLU takes the ReLU's range, which lets the two fuse."""
    by_name = {name: span for (_, name), span in zip(activations(encoder), ranges, strict=True)}
    nodes = onnx.load(encoder, load_external_data=False).graph.node
    uses = [name for node in nodes for name in node.input]
    for node in nodes:
        if node.op_type == "Relu" and uses.count(node.input[0]) == 1:
            by_name[node.input[0]] = by_name[node.output[0]]
    return by_name


class _OneImage(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, image: Pixels) -> None:
        self._feeds: Iterator[dict[str, Pixels]] = iter([{"image": image[None]}])

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)
