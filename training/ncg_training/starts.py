"""What is known of the labels before any image is seen: their names, or the checkpoint's own classifier."""

import re
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize

from ncg_sdk.graph import Graph
from ncg_training.backbones import Backbone, ClipBackbone, TimmBackbone
from ncg_training.cache import cached_file, digest
from ncg_training.encoders import Encoder
from ncg_training.progress import SILENT, Progress

_PROMPTS = ("a photo of a {name}.", "a photo of {name} {kind}.", "a close-up photo of {name} ({kind}).")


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
    def blank(cls, labels: int, width: int) -> "Start":
        return cls(
            torch.zeros(labels, width),
            torch.zeros(labels),
            torch.zeros(labels, dtype=torch.bool),
            torch.tensor(False),
        )


def find_start(encoder: Encoder, graph: Graph, progress: Progress = SILENT) -> Start:
    prompts = [_prompts(graph, node) for node in graph.label_nodes]

    def write(path: Path) -> None:
        backbone = encoder.backbone
        with progress.step("Reading the labels"):
            save_file(_start(backbone, encoder.width, graph, prompts)._asdict(), path)

    return Start(**load_file(cached_file(encoder.folder / f"{digest([graph.labels, prompts])}.start", write)))


def _start(backbone: Backbone, width: int, graph: Graph, prompts: list[list[str]]) -> Start:
    start = Start.blank(len(graph.labels), width)
    if isinstance(backbone, ClipBackbone):
        embeddings = backbone.embed([prompt for label in prompts for prompt in label])
        weight = normalize(embeddings.view(len(prompts), len(_PROMPTS), -1).sum(1)) * backbone.logit_scale
        return Start(weight, start.bias, ~start.known, torch.tensor(True))
    if isinstance(backbone, TimmBackbone) and (classifier := backbone.classifier()):
        wnids, weight, bias = classifier
        rows = {wnid: row for row, wnid in enumerate(wnids)}
        for label, id in enumerate(graph.labels):
            if id in rows:
                start.weight[label], start.bias[label], start.known[label] = (
                    weight[rows[id]],
                    bias[rows[id]],
                    True,
                )
    return start


def _prompts(graph: Graph, node: int) -> list[str]:
    """The parent tells namesakes apart ("crane", "Conference"), unless it is a root and says nothing."""
    kinds = [parent for parent in graph.parents[node] if len(graph.labels_under(parent)) < len(graph.labels)]
    name, kind = (re.sub(r"[\s_-]+", " ", graph.concepts[i].name).lower() for i in (node, [*kinds, node][0]))
    return [(prompt if kinds else _PROMPTS[0]).format(name=name, kind=kind) for prompt in _PROMPTS]
