"""Measure an encoder's int8 form against fp32, for speed on one core and for the top-1 of a bundle without images.

    python benchmarks/int8.py ENCODER PHOTOS [LABELLED] [--every N] [--write]

PHOTOS is a folder of varied images, for the timing and a convolutional encoder's ranges. LABELLED has a folder of other
images for each wnid.
"""

import argparse
import time
from pathlib import Path

import msgspec
import numpy as np
import torch

import ncg_training.int8
from ncg_sdk import Graph
from ncg_sdk.arrays import Pixels
from ncg_sdk.images import decode
from ncg_sdk.runtime import cosine_distance
from ncg_sdk.sessions import open_cpu
from ncg_training.datasets import label_indices, read_dataset
from ncg_training.encoders import Encoder
from ncg_training.features import extract_features
from ncg_training.int8.candidates import without_photos
from ncg_training.int8.convolutions import activations, is_convolutional, measure_ranges
from ncg_training.int8.selection import top1_loss
from ncg_training.int8.shipped import Shipped, file_name
from ncg_training.starts import find_start

BATCH, ROUNDS = 4, 6


def race(models: dict[str, Path], images: Pixels) -> None:
    """In turns and by the thread's own clock, so that other work on the machine sways them alike."""
    sessions = {name: open_cpu(path) for name, path in models.items()}
    seconds = {(name, batch): [] for name in models for batch in (1, BATCH)}
    features = {name: [] for name in models}
    for turn in np.split(images[: BATCH * ROUNDS], ROUNDS):
        for name, batch in seconds:
            began = time.thread_time()
            found = [sessions[name].run(None, {"image": part})[0] for part in np.split(turn, BATCH // batch)]
            seconds[name, batch].append((time.thread_time() - began) / BATCH)
            features[name].extend(np.concatenate(found))
    print(f"| form | ms an image, alone | in batches of {BATCH} | cosine to fp32, mean | worst |\n" + "|---" * 5 + "|")
    for name in models:
        alone, batched = (1000 * np.median(seconds[name, batch]) for batch in (1, BATCH))
        cosines = 1 - np.array(list(map(cosine_distance, features[name], features["fp32"], strict=True)))
        print(f"| {name} | {alone:.1f} | {batched:.1f} | {cosines.mean():.4f} | {cosines.min():.4f} |", flush=True)


def measure_loss(encoder: Encoder, int8: Path, labelled: Path, every: int) -> tuple[float, int]:
    """The loss as training judges it, and the number of images."""
    graph, split = Graph.load("imagenet"), read_dataset(labelled).train
    start, labels = find_start(encoder, graph), torch.tensor(label_indices(graph, split))[::every]

    def logits(variant: Path | None) -> torch.Tensor:
        features = extract_features(split.paths[::every], encoder, "cpu", variant=variant).features
        return torch.tensor(features).float() @ start.weight.T + start.bias

    exact, reduced = logits(None), logits(int8)
    before, after = ((scores.argmax(1) == labels).float() for scores in (exact, reduced))
    loss, error = top1_loss(exact, reduced, labels), float((before - after).std()) / len(labels) ** 0.5
    print(f"top-1 on {len(labels):,} images: fp32 {before.mean():.2%}, int8 {after.mean():.2%}")
    print(f"standard error of the difference: {100 * error:.2f}; the worse of counted and expected: {100 * loss:.2f}")
    return loss, len(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("encoder")
    parser.add_argument("photos", type=Path)
    parser.add_argument("labelled", type=Path, nargs="?")
    parser.add_argument("--every", type=int, default=1, help="take every Nth labelled image")
    parser.add_argument("--write", action="store_true", help="save the result in the package")
    args = parser.parse_args()

    encoder = Encoder(args.encoder)
    photos = np.stack([decode(path, encoder.preprocessing) for path in sorted(args.photos.iterdir())])
    convolutional = is_convolutional(encoder.path)
    measured = measure_ranges(encoder.path, photos) if convolutional else []
    ranges = [(round(low, 3), round(high, 3)) for low, high in measured]
    whole, fastest = (without_photos(encoder, ranges, fastest=fastest) for fastest in (False, True))
    race({"fp32": encoder.path, "int8": whole, f"int8, {'factorised' if convolutional else 'merged'}": fastest}, photos)
    if args.labelled:
        loss, images = measure_loss(encoder, fastest, args.labelled, args.every)
        if args.write:
            operators = [operator for operator, _ in activations(encoder.path)]
            shipped = Shipped(loss, f"{images:,} ImageNet validation images", operators, ranges)
            path = Path(ncg_training.int8.__file__).with_name(file_name(encoder))
            path.write_bytes(msgspec.json.encode(shipped) + b"\n")


if __name__ == "__main__":
    main()
