"""What a bundle's ONNX files may hold: operators that only compute, its own weights, and the promised shapes."""

from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from ncg_sdk.graph import Graph
from ncg_sdk.manifest import Manifest
from ncg_sdk.onnx_outline import Outline, Port, read_outline

_STANDARD_DOMAINS = ("", "ai.onnx")
_OPENS_A_PATH = "StringNormalizer"  # To load a locale.
# onnxruntime's own domain also has operators that load compiled code, so its arithmetic is allowed by name.
_ONNXRUNTIME_DOMAIN = "com.microsoft"
_ONNXRUNTIME_ARITHMETIC = {
    *("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulNBits", "FusedMatMul", "QGemm"),
    *("Attention", "MultiHeadAttention", "QAttention", "SkipLayerNormalization"),
    *("Gelu", "BiasGelu", "FastGelu", "QuickGelu", "QuantizeLinear", "DequantizeLinear"),
}
_SESSION_OPTIONS = "ort_config"  # Where a process obeys these, they can make it write files.
_PLACE_IN_FILE = ("offset", "length", "checksum")


class Signature(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]


class Signatures(NamedTuple):
    encoder: Signature
    reasoner: Signature
    joined: Signature


def signatures(manifest: Manifest, graph: Graph) -> Signatures:
    size, concepts = manifest.preprocessing.size, len(graph.concepts)
    image = {"image": Port("uint8", (None, size, size, 3))}
    features = _rows(features=manifest.encoder.width)
    do = _rows(do_mask=concepts, do_value=concepts)
    answer = _rows(probabilities=len(graph.labels))
    trace = _rows(logits=concepts, values=concepts, evidence=concepts, messages=len(graph.edges))
    return Signatures(
        Signature(image, features), Signature(features | do, answer | trace), Signature(image | do, answer)
    )


def check_model(path: Path, files: Container[str], signature: Signature) -> None:
    """Raises ValueError unless loading the model would read only `files`, and would run nothing of its maker's."""
    outline = read_outline(path)
    _check_self_contained(outline, files)
    _check_ports("input", outline.inputs, signature.inputs)
    _check_ports("output", outline.outputs, signature.outputs)


def _check_self_contained(outline: Outline, files: Container[str]) -> None:
    if _SESSION_OPTIONS in outline.metadata_keys:
        raise ValueError(f"a bundle may not set onnxruntime's options, as its {_SESSION_OPTIONS} does")
    for domain, name in sorted(outline.operators):
        if not _only_computes(domain, name):
            raise ValueError(f"a bundle may not use the operator {f'{domain}.{name}'.lstrip('.')!r}")
    for key, value in sorted(outline.external_data):
        if key not in _PLACE_IN_FILE and (key != "location" or value not in files):
            raise ValueError(f"it looks for weights outside the manifest's files, at the {key} {value!r}")


def _only_computes(domain: str, name: str) -> bool:
    if domain == _ONNXRUNTIME_DOMAIN:
        return name in _ONNXRUNTIME_ARITHMETIC
    return domain in _STANDARD_DOMAINS and name != _OPENS_A_PATH


def _check_ports(kind: str, found: dict[str, Port], expected: dict[str, Port]) -> None:
    if found.keys() != expected.keys():
        raise ValueError(f"its {kind}s should be {', '.join(expected)}, but are {', '.join(found) or 'none'}")
    for name, port in expected.items():
        if not _fits(found[name], port):
            raise ValueError(f"its {kind} {name} is {found[name]}, but the manifest and the graph call for {port}")


def _fits(found: Port, expected: Port) -> bool:
    """An exporter leaves open a size that it cannot work out."""
    alike = (found.element, len(found.shape)) == (expected.element, len(expected.shape))
    return alike and all(size in (None, wanted) for size, wanted in zip(found.shape, expected.shape, strict=True))


def _rows(**widths: int) -> dict[str, Port]:
    return {name: Port("float32", (None, width)) for name, width in widths.items()}
