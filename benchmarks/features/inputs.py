"""Large inputs, made from small ones."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import torch
from PIL import Image

from ncg_sdk import Concept, Graph
from ncg_sdk.bundle import EDGES, GRAPH, Bundle
from ncg_training import export
from ncg_training.network import LabelProposer, Propagation, Reasoner


def twelve_megapixels(photo: Path, path: Path) -> Path:
    """With a sensor's grain, so that the file is as large as a phone's: about 4 MB."""
    pixels = np.asarray(Image.open(photo).convert("RGB").resize((4000, 3000), Image.Resampling.BILINEAR))
    grain = np.random.default_rng(0).integers(0, 20, (3000, 4000, 1), np.uint8)
    Image.fromarray(np.minimum(pixels, 235) + grain).save(path, quality=92)
    return path


def random_graph(labels: int) -> Graph:
    """Each level has a quarter as many concepts as the one below, and one concept in fifty has two parents."""
    rng, concepts, level = np.random.default_rng(0), [], [f"label {number}" for number in range(labels)]
    leaves = level
    while len(level) > 1:
        above = [f"group {len(level)}-{number}" for number in range(max(1, len(level) // 4))]
        for number, id in enumerate(level):
            parents = {above[number % len(above)], *(str(name) for name in rng.choice(above, int(number % 50 == 0)))}
            concepts.append(Concept(id, parents=tuple(sorted(parents))))
        level = above
    return Graph([*concepts, Concept(level[0])], leaves)


def random_bundle(source: Path, labels: int, path: Path) -> Path:
    """The same encoder, with an untrained head on a graph of so many labels."""
    manifest, graph = Bundle.open(shutil.copytree(source, path)).manifest, random_graph(labels)
    torch.manual_seed(0)
    head, weights = torch.nn.Linear(manifest.encoder.width, labels), torch.full([len(graph.edges)], 0.25)
    torch.nn.init.normal_(head.weight, std=0.2)
    (path / GRAPH).write_bytes(graph.to_json())
    for file in (EDGES, "psm.json"):
        export.write_edges(path / file, graph, weights.numpy())
    reasoner = Reasoner(graph, LabelProposer(graph, head), Propagation(graph, weights))
    export.write_reasoner(path, reasoner.requires_grad_(False), manifest.encoder.width)
    export.seal(path, msgspec.structs.replace(manifest, summary=f"{labels:,} labels, untrained"))
    return path
