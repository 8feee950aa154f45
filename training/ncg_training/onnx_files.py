"""Turning torch modules into ONNX files that can travel."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxscript import ir
from torch import Tensor, nn

from ncg_sdk.graph import MAX_LEVELS

OPSET = 20

# onnxruntime does not look for shapes in the weight file. The longest has an int64 for each level of a graph.
_LEAST_EXTERNAL_BYTES = 8 * MAX_LEVELS + 1


def export_module(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], path: Path) -> None:
    """Write `path`, and its weights beside it as `.data`. The first axis of each input is the batch.

    The example batch must be above one, or the exporter takes its size for a constant.
    """
    with quiet():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=tuple({0: "N"} for _ in inputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph: Any = program.model.graph
    # The exporter's notes hold stack traces, and so the paths of this machine.
    for part in [
        graph,
        *graph.inputs,
        *graph.initializers.values(),
        *graph,
        *(o for n in graph for o in n.outputs),
    ]:
        part.metadata_props.clear()
    weights = path.with_suffix(".data").name
    ir.save(program.model, path, external_data=weights, size_threshold_bytes=_LEAST_EXTERNAL_BYTES)


def join(encoder: Path, reasoner: Path, output: Path) -> None:
    """One model from image to probabilities, which points at the weight files of its two parts."""
    first, second = (onnx.load(path, load_external_data=False).graph for path in (encoder, reasoner))
    template = onnx.load(reasoner, load_external_data=False)
    first = onnx.compose.add_prefix_graph(first, "encoder/", rename_inputs=False, rename_outputs=False)
    graph = onnx.helper.make_graph(
        [*first.node, *second.node],
        "ncg",
        inputs=[*first.input, *(value for value in second.input if value.name != "features")],
        outputs=[value for value in second.output if value.name == "probabilities"],
        initializer=[*first.initializer, *second.initializer],
    )
    model = onnx.helper.make_model(graph, opset_imports=template.opset_import, ir_version=template.ir_version)
    output.write_bytes(model.SerializeToString())


def halve(source: Path, output: Path) -> None:
    """The same model in fp16, with the same inputs, outputs and weight file. onnxruntime casts the weights on load."""
    model = onnx.load(source, load_external_data=False)
    graph, full, half = model.graph, onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
    weights = [tensor.name for tensor in graph.initializer if tensor.data_type == full]
    halved = {name: f"{name}/fp16" for name in (*weights, *(value.name for value in graph.output))}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [halved.get(name, name) for name in names]
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i == full:
                attribute.i = half
    nodes = [
        *(onnx.helper.make_node("Cast", [name], [halved[name]], to=half) for name in weights),
        *graph.node,
        *(onnx.helper.make_node("Cast", [halved[value.name]], [value.name], to=full) for value in graph.output),
    ]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    output.write_bytes(model.SerializeToString())


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter and the quantiser warn of much that neither we nor our users can act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
