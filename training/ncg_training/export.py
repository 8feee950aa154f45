"""Writing the files of a bundle."""

import shutil
from pathlib import Path

import msgspec
from PIL import Image
from safetensors.torch import save

from ncg_sdk import bundle
from ncg_sdk.arrays import Floats
from ncg_sdk.bundle import Edge, file_hash
from ncg_sdk.familiarity import Familiarity
from ncg_sdk.graph import Graph
from ncg_sdk.manifest import Manifest, Variant, content_id
from ncg_sdk.onnx_runtime import HALF_ENCODER
from ncg_training.encoders import Encoder
from ncg_training.int8 import Earned
from ncg_training.network import Reasoner
from ncg_training.onnx_files import halve, join
from ncg_training.reasoner_export import export_reasoner


def write_model(folder: Path, graph: Graph, encoder: Encoder, reasoner: Reasoner) -> None:
    """The graph, the weights, and the ONNX export: encoder, reasoner and the two joined."""
    (folder / bundle.GRAPH).write_bytes(graph.to_json())
    write_edges(folder / bundle.EDGES, graph, reasoner.propagation.edge_weights.detach().cpu().numpy())
    for file in encoder.files:
        shutil.copyfile(file, folder / file.name)
    halve(folder / bundle.ENCODER, folder / HALF_ENCODER)
    write_reasoner(folder, reasoner, encoder.width)


def write_reasoner(folder: Path, reasoner: Reasoner, width: int) -> None:
    """Every file that holds the reasoner's weights. The encoder must be in the folder already."""
    reasoner = reasoner.cpu()
    (folder / bundle.WEIGHTS).write_bytes(save(reasoner.state_dict()))
    export_reasoner(reasoner, width, folder / bundle.REASONER)
    join(folder / bundle.ENCODER, folder / bundle.REASONER, folder / bundle.MODEL)


def write_edges(path: Path, graph: Graph, weights: Floats, errors: Floats | None = None) -> None:
    """A JSON list with one edge to a line."""
    ids = [concept.id for concept in graph.concepts]
    rows = (
        Edge(ids[parent], ids[child], _short(weights[edge]), None if errors is None else _short(errors[edge]))
        for edge, (parent, child) in enumerate(graph.edges.tolist())
    )
    path.write_bytes(b"[\n" + b",\n".join(map(msgspec.json.encode, rows)) + b"\n]\n")


def write_variant(folder: Path, earned: Earned) -> Variant:
    evidence = earned.tolerance, earned.top1_loss, earned.measured_on
    variant = Variant("int8", "encoder.int8.onnx", "probe.json", *evidence, in_batches=True)
    shutil.copyfile(earned.path, folder / variant.file)
    Image.fromarray(earned.probe).save(folder / bundle.PROBE)
    (folder / variant.known_answer).write_bytes(msgspec.json.encode([_short(x) for x in earned.known_answer]))
    return variant


def write_familiarity(folder: Path, familiarity: Familiarity | None) -> int:
    """Returns the number of labels that it can judge."""
    if familiarity is None:
        return 0
    familiarity.save(folder / bundle.FAMILIARITY)
    return int(familiarity.likeness.prototypes.any(axis=1).sum())


def seal(folder: Path, manifest: Manifest) -> Manifest:
    """Write the manifest, with the hash of every other file in the folder and the id that they give."""
    files = {path.name: file_hash(path) for path in sorted(folder.iterdir()) if path.name != bundle.MANIFEST}
    manifest = msgspec.structs.replace(manifest, files=files)
    manifest = msgspec.structs.replace(manifest, id=content_id(msgspec.to_builtins(manifest)))
    (folder / bundle.MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _short(value: object) -> float:
    """A float32 with no more digits than it needs."""
    return float(str(value))
