"""What is known of the labels before any image is seen: their names, or the checkpoint's own classifier."""

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ncg_sdk.graph import Graph
from ncg_sdk.names import leading_wnid, normalise
from ncg_sdk.progress import SILENT, Progress
from ncg_training.backbones import Backbone, ClipBackbone, TimmBackbone
from ncg_training.cache import cached_file, digest
from ncg_training.encoders import Encoder


class Start(NamedTuple):
    """A linear classifier of the graph's labels. Its rows are zero for those that are not `known`."""

    weight: Tensor
    bias: Tensor
    known: Tensor
    from_names: Tensor

    @property
    def source(self) -> str:
        if not self.known.any():
            return "nothing"
        return "the label names" if self.from_names else "the checkpoint's own classifier"

    @classmethod
    def blank(cls, labels: int, width: int) -> Start:
        return cls(
            torch.zeros(labels, width),
            torch.zeros(labels),
            torch.zeros(labels, dtype=torch.bool),
            torch.tensor(False),
        )


def find_start(encoder: Encoder, graph: Graph, progress: Progress = SILENT) -> Start:
    prompts = [_prompt(graph, node) for node in graph.label_nodes]

    def write(path: Path) -> None:
        backbone = encoder.backbone
        with progress.step("Reading the labels"):
            save_file(_start(backbone, encoder.width, graph, prompts)._asdict(), path)

    return Start(**load_file(cached_file(encoder.folder / f"{digest([graph.labels, prompts])}.start", write)))


def _start(backbone: Backbone, width: int, graph: Graph, prompts: list[str]) -> Start:
    start = Start.blank(len(graph.labels), width)
    if isinstance(backbone, ClipBackbone):
        weight = backbone.embed(prompts) * backbone.logit_scale
        return Start(weight, start.bias, ~start.known, torch.tensor(True))
    if isinstance(backbone, TimmBackbone) and (classifier := backbone.classifier()):
        wnids, weight, bias = classifier
        rows = {wnid: row for row, wnid in enumerate(wnids)}
        for label, id in enumerate(leading_wnid(id) or id for id in graph.labels):
            if id in rows:
                start.weight[label], start.bias[label] = weight[rows[id]], bias[rows[id]]
                start.known[label] = True
    return start


def _prompt(graph: Graph, node: int) -> str:
    """The parent tells namesakes apart ("crane", "Conference"), unless it is true of every label."""
    kinds = [parent for parent in graph.parents[node] if len(graph.labels_under(parent)) < len(graph.labels)]
    names = [normalise(graph.concepts[concept].name) for concept in [node, *kinds[:1]]]
    return f"a photo of a {', a type of '.join(names)}."
