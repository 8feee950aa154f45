"""Measure the int8 ranges of an ImageNet checkpoint, and what they cost, for bundles made without images.

    python benchmarks/int8.py ENCODER PHOTOS LABELLED [--write]

PHOTOS is a folder of varied images to take the ranges from. LABELLED has a folder of other images for each wnid.
"""

import argparse
from pathlib import Path

import msgspec
import torch

import ncg_training.int8
from ncg_sdk import Graph
from ncg_sdk.images import decode
from ncg_training.backbones import split_name
from ncg_training.datasets import label_indices, read_dataset
from ncg_training.encoders import Encoder
from ncg_training.features import extract_features
from ncg_training.int8.quantisation import activations, measure_ranges
from ncg_training.int8.selection import with_ranges
from ncg_training.int8.shipped import Shipped
from ncg_training.starts import find_start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("encoder")
    parser.add_argument("photos", type=Path)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--write", action="store_true", help="save the result in the package")
    args = parser.parse_args()

    encoder, graph, split = Encoder(args.encoder), Graph.load("imagenet"), read_dataset(args.labelled).train
    photos = (decode(path, encoder.preprocessing) for path in sorted(args.photos.iterdir()))
    ranges = [(round(low, 3), round(high, 3)) for low, high in measure_ranges(encoder.path, photos)]
    start, labels = find_start(encoder, graph), torch.tensor(label_indices(graph, split))

    def right(variant: Path | None) -> torch.Tensor:
        features = torch.tensor(extract_features(split.paths, encoder, "cpu", variant=variant).features).float()
        return ((features @ start.weight.T + start.bias).argmax(1) == labels).float()

    exact, reduced = right(None), right(with_ranges(encoder, ranges))
    loss, error = float((exact - reduced).mean()), float((exact - reduced).std()) / len(labels) ** 0.5
    print(f"top-1 on {len(labels):,} images: fp32 {exact.mean():.2%}, int8 {reduced.mean():.2%}")
    print(f"loss: {100 * loss:.2f} points, standard error {100 * error:.2f}")
    if args.write:
        operators = [operator for operator, _ in activations(encoder.path)]
        shipped = Shipped(round(loss, 5), f"{len(labels):,} ImageNet validation images", operators, ranges)
        path = Path(ncg_training.int8.__file__).with_name(f"{split_name(args.encoder)[0]}.json")
        path.write_bytes(msgspec.json.encode(shipped) + b"\n")


if __name__ == "__main__":
    main()
