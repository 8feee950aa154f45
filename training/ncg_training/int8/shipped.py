"""Ranges and accuracy measured beforehand, for bundles that are made without images."""

from importlib import resources

import msgspec

from ncg_training.backbones import split_name
from ncg_training.encoders import Encoder
from ncg_training.int8.quantisation import Range, activations


class Shipped(msgspec.Struct):
    """`top1_loss` is that of the checkpoint's own classifier. `benchmarks/int8.py` writes these files."""

    top1_loss: float
    measured_on: str
    operators: list[str]
    ranges: list[Range]


def shipped_for(encoder: Encoder) -> Shipped | None:
    architecture, weights = split_name(encoder.name)
    files = {file.name: file for file in resources.files(__package__).iterdir()}
    if weights or (file := files.get(f"{architecture}.json")) is None:
        return None
    shipped = msgspec.json.decode(file.read_bytes(), type=Shipped)
    # Another version of the exporter may build another graph, to which the ranges would not apply.
    return shipped if shipped.operators == [operator for operator, _ in activations(encoder.path)] else None
