"""The named encoders, for few-shot accuracy and CPU speed. It reads no test split.

    python benchmarks/encoders.py TRAINING_FOLDER [--encoders NAME...]

Three images a label are drawn. Each in turn is measured after fitting to the other two, at the default
settings. Speed is fp32, from JPEG to features, on every core.
"""

import argparse
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from ncg_sdk.batching import Batcher
from ncg_sdk.onnx_runtime import fp32_encoder
from ncg_sdk.runtime import encode_decodable
from ncg_training.datasets import label_indices, read_dataset
from ncg_training.encoders import Encoder
from ncg_training.examples import Examples
from ncg_training.features import extract_features
from ncg_training.graphs import training_graph
from ncg_training.label_head import HeadSettings, fit_head
from ncg_training.starts import find_start

DRAWN, FITTED = 3, 2


def images_per_second(encoder: Encoder, paths: list[Path], seconds: float = 4) -> float:
    runner = fp32_encoder(encoder.path)
    encode = partial(encode_decodable, runner, preprocessing=encoder.preprocessing)
    encode(paths[:1])
    with closing(Batcher(encode, runner.streams, runner.batch_size)) as batcher:
        count = 2 * runner.streams
        while True:
            began = time.perf_counter()
            done = len(list(batcher.map(paths[:count])))
            if (taken := time.perf_counter() - began) > seconds / 2 or done < count:
                return done / taken
            count *= 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoders", nargs="+", default=["resnet50", "clip-b32", "siglip-b16", "clip-l14"])
    args = parser.parse_args()

    dataset, rng = read_dataset(args.data), np.random.default_rng(0)
    graph = training_graph(None, dataset)
    labels = label_indices(graph, dataset.train)
    drawn = np.concatenate([rng.choice(np.flatnonzero(labels == label), DRAWN, False) for label in np.unique(labels)])
    paths = [dataset.train.paths[row] for row in drawn]

    print("| encoder | size | names alone | two images a label | images/s |\n|---|---|---|---|---|")
    for name in args.encoders:
        encoder = Encoder(name)
        start = find_start(encoder, graph)
        examples = Examples.of(extract_features(paths, encoder).features, labels[drawn])

        def top1(weight, bias, held_out: Examples) -> float:
            features, truth = held_out.tensors()
            return float(((features @ weight.T + bias).argmax(1) == truth).float().mean())

        turns = [(examples.rows + turn) % DRAWN < FITTED for turn in range(DRAWN)]
        heads = [fit_head(start, examples[fitted], HeadSettings()) for fitted in turns]
        few = np.mean(
            [top1(*head.weight_and_bias(), examples[~fitted]) for head, fitted in zip(heads, turns, strict=True)]
        )
        names = f"{100 * top1(start.weight, start.bias, examples):.1f}" if start.known.all() else ""
        size = sum(file.stat().st_size for file in encoder.files) / 1e6
        print(
            f"| `{name}` | {size:,.0f} MB | {names} | {100 * few:.1f} | {images_per_second(encoder, paths):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
