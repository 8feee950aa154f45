"""An int8 form of an exported convolutional encoder."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxscript import ir

from ncg_sdk.arrays import Floats, Pixels
from ncg_training.int8.editing import SMALL_MAP, array, assign, is_constant, is_convolution, load, observe, save
from ncg_training.int8.kernels import round_kernels
from ncg_training.int8.stacking import stack_small_maps
from ncg_training.int8.stem import PIXELS, fold_stem
from ncg_training.onnx_files import quiet

Range = tuple[float, float]

_CONVOLUTIONAL = ["Conv", "Relu", "MaxPool", "Add"]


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
    """For each of `activations`, extremes that many images stay within.

    On a large map, a rare peak is not worth the precision. On a small one, it may be the object.
    """
    names = [name for _, name in activations(encoder)]
    by_image = [
        [(t.min(), t.max(), math.prod(t.shape[2:])) for t in tensors] for tensors in observe(encoder, names, images)
    ]
    return [_range(*seen) for seen in np.array(by_image, np.float64).transpose(1, 2, 0)]


def _range(lows: Floats, highs: Floats, pixels: Floats) -> Range:
    within = 0.95 if pixels[0] <= SMALL_MAP else 0.5
    return float(np.quantile(lows, 1 - within)), float(np.quantile(highs, within))


def quantise_convolutions(
    encoder: Path, form: Path, ranges: list[Range], images: Sequence[Pixels], output: Path
) -> None:
    """`form` is `encoder` itself, or its factorised form. `images` give the ranges of what only that has."""
    model = load(form)
    fold_stem(model)
    _widen_colour_constants(model.graph, images[0].shape[1])
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch, quiet():
        save(model, folded := Path(scratch, "folded.onnx"))
        steps = round_kernels(model.graph, folded, images)
        save(model, rounded := Path(scratch, "rounded.onnx"))
        tensors = {value.name for node in model.graph for value in node.outputs}
        overrides: dict[str | None, list[dict[str, Any]]] = {
            name: [{"rmin": np.float32(low), "rmax": np.float32(high)}]
            for name, (low, high) in (_after_relu(encoder, ranges) | {PIXELS: (0, 255)}).items()
            if name in tensors
        }
        for kernel, by_output in steps.items():
            overrides[kernel.name] = [
                {"axis": 0, "scale": np.array(step), "zero_point": np.array(0, np.int8)} for step in by_output
            ]
        quantize_static(
            rounded,
            quantised := Path(scratch, "quantised.onnx"),
            _Images(images),
            op_types_to_quantize=_CONVOLUTIONAL,
            nodes_to_exclude=[node.name for node in model.graph if _could_saturate(node)],
            activation_type=QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": overrides},
        )
        model = load(quantised)
    stack_small_maps(model)
    save(model, output)


def _could_saturate(node: ir.Node) -> bool:
    """Fixed kernels of other than two dimensions are not given safe steps."""
    return node.op_type == "Conv" and is_constant(node.inputs[1]) and not is_convolution(node)


def _widen_colour_constants(graph: ir.Graph, width: int) -> None:
    """Integer convolutions put the channels last, where onnxruntime would normalise three numbers at a time."""
    for node in graph:
        by_constant = node.op_type in ("Sub", "Div") and is_constant(node.inputs[1])
        if by_constant and (values := array(node.inputs[1])).shape[-3:] == (3, 1, 1):
            assign(node, 1, values.repeat(width, -1))


def _after_relu(encoder: Path, ranges: list[Range]) -> dict[str, Range]:
    """A tensor that only feeds a ReLU takes the ReLU's range, which lets the two fuse."""
    by_name = {name: span for (_, name), span in zip(activations(encoder), ranges, strict=True)}
    nodes = onnx.load(encoder, load_external_data=False).graph.node
    uses = [name for node in nodes for name in node.input]
    for node in nodes:
        if node.op_type == "Relu" and uses.count(node.input[0]) == 1:
            by_name[node.input[0]] = by_name[node.output[0]]
    return by_name


class _Images(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Iterable[Pixels]) -> None:
        self._feeds = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)
