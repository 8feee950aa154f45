"""An int8 form of an exported transformer. Each step leaves alone what it does not recognise."""

import tempfile
from pathlib import Path

import onnxruntime as ort
from onnxscript import version_converter

from ncg_training.int8.attention import ATTENTION_OPSET, fuse_attention
from ncg_training.int8.editing import ONNXRUNTIME, is_linear, load, save
from ncg_training.int8.gates import dither_first_gate, fold_gate_slopes
from ncg_training.int8.moments import measure_inputs
from ncg_training.int8.patches import quantise_patches
from ncg_training.int8.products import quantise_products
from ncg_training.int8.smoothing import smooth
from ncg_training.int8.stand_ins import varied_images
from ncg_training.int8.tokens import shed_tokens


def quantise_transformer(encoder: Path, size: int, output: Path, merge: bool) -> None:
    """One file serves every bundle. `merge` gives up a little accuracy for more speed."""
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        folded = _fold_constants(encoder, Path(scratch, "folded.onnx"))
        model = load(folded)
        version_converter.convert_version(model, ATTENTION_OPSET)
        model.opset_imports[ONNXRUNTIME] = 1
        fuse_attention(model)
        fold_gate_slopes(model)
        save(model, fused := Path(scratch, "fused.onnx"))
        peaks = smooth(model.graph, fused, images := varied_images(size))
        dither_first_gate(model.graph)
        save(model, smoothed := Path(scratch, "smoothed.onnx"))
        layers = list(filter(is_linear, model.graph))
        inputs = dict(zip(layers, measure_inputs(layers, smoothed, images), strict=True))
    shed_tokens(model.graph, merge)
    quantise_products(inputs, peaks)
    quantise_patches(model)
    for value in (value for node in model.graph for value in node.outputs if not value.is_graph_output()):
        value.shape = None  # Some now have fewer tokens.
    save(model, output)


def _fold_constants(encoder: Path, output: Path) -> Path:
    """Turns the slices of attention weights into weights of their own, and leaves the rest in the exporter's form."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(output)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "folded.data")
    unwanted = ["MatMulAddFusion", "TransposeOptimizer"]
    ort.InferenceSession(encoder, options, ["CPUExecutionProvider"], disabled_optimizers=unwanted)
    return output
