"""Ranges and accuracy measured beforehand, for bundles that are made without images."""

from importlib import resources

import msgspec

from ncg_training.backbones import split_name
from ncg_training.encoders import Encoder
from ncg_training.int8.convolutions import Range, activations


class Shipped(msgspec.Struct):
    """`top1_loss` is that of the model's start. Transformers need no `ranges`. `benchmarks/int8.py` writes these."""

    top1_loss: float
    measured_on: str
    operators: list[str]
    ranges: list[Range]


def file_name(encoder: Encoder) -> str:
    return "--".join(filter(None, split_name(encoder.name))) + ".json"


def shipped_for(encoder: Encoder) -> Shipped | None:
    files = {file.name: file for file in resources.files(__package__).iterdir()}
    if (file := files.get(file_name(encoder))) is None:
        return None
    shipped = msgspec.json.decode(file.read_bytes(), type=Shipped)
    # Another version of the exporter may build another graph, to which the measurements would not apply.
    return shipped if shipped.operators == [operator for operator, _ in activations(encoder.path)] else None
