"""JPEG files to answers, in images a second, beside the same encoder in eager torch.

    python benchmarks/throughput.py BUNDLE PHOTOS

The contenders take turns, each in a process of its own, and each keeps its best round. Nothing is cached.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import ncg_sdk
from ncg_sdk.bundle import read_manifest

Scorer = Callable[[list[Path]], list[int]]

BATCH = 16


def ours(bundle: Path, precision: str) -> Scorer:
    """With the ranked labels and the whole trace for every image."""
    model = ncg_sdk.load(bundle, "cpu", precision)
    position = {id: index for index, id in enumerate(model.graph.labels)}
    return lambda paths: [position[prediction.labels[0].id] for prediction in model.predict_many(paths)]


def eager_torch(bundle: Path, precision: str) -> Scorer:
    """timm's model and transforms, channels-last, in batches."""
    import timm
    import torch
    from PIL import Image

    from ncg_training.backbones import split_name

    dtype = {"bf16": torch.bfloat16, "fp32": torch.float32}[precision]
    model = timm.create_model(split_name(read_manifest(bundle).encoder.name)[0], pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model = model.to(dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def score(paths: list[Path]) -> list[int]:
        answers = []
        for start in range(0, len(paths), BATCH):
            batch = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths[start : start + BATCH]])
            answers += model(batch.to(dtype, memory_format=torch.channels_last)).argmax(1).tolist()
        return answers

    return score


def measure(make: Callable[[], Scorer], paths: list[Path], seconds: float) -> tuple[float, list[int]]:
    """The rate after warming up, on as many of the paths as fit the time, and the answers for those."""
    score = make()
    score(paths[:2])
    began = time.perf_counter()
    score(paths[:4])
    count = max(BATCH, round(4 * seconds / (time.perf_counter() - began)))
    chosen = [paths[i % len(paths)] for i in range(count)]
    began = time.perf_counter()
    answers = score(chosen)
    return count / (time.perf_counter() - began), answers[: len(paths)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path, help="made by `ncg train` with no data")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()

    paths = sorted(args.photos.iterdir())
    contenders = {
        "ncg": partial(ours, args.bundle, "auto"),
        "ncg, fp32": partial(ours, args.bundle, "fp32"),
        "torch, bf16": partial(eager_torch, args.bundle, "bf16"),
        "torch, fp32": partial(eager_torch, args.bundle, "fp32"),
    }
    rates, answers = dict.fromkeys(contenders, 0.0), {}
    for _ in range(args.rounds):
        for name, make in contenders.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rate, answers[name] = process.submit(measure, make, paths, args.seconds).result()
            rates[name] = max(rates[name], rate)

    print("| | images/s | ncg is faster by | same top-1 as torch fp32 |\n|---|---|---|---|")
    for name, rate in rates.items():
        same = [a == b for a, b in zip(answers[name], answers["torch, fp32"], strict=False)]
        print(f"| {name} | {rate:.1f} | {rates['ncg'] / rate:.1f}x | {sum(same)} of {len(same)} |")


if __name__ == "__main__":
    main()
