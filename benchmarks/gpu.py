"""From JPEG files to answers on a GPU: `ncg score` beside eager torch with a DataLoader.

    python benchmarks/gpu.py BUNDLE PHOTOS [--images N] [--workers N...]

The photos are linked over and over into one folder, and nothing caches them but the operating system. Each contender
runs in a fresh process. torch has random weights.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from scoring import SPAWN, link_photos

from ncg_sdk.bundle import read_manifest
from ncg_sdk.progress import Progress
from ncg_sdk.scoring import score
from ncg_training.cuda import fastest_runtime

sys.path.insert(0, str(Path(__file__).with_name("peers")))

LOADER_WORKERS, BATCH = 16, 128


class Pace(Progress):
    """Notes when each image is done."""

    def __init__(self) -> None:
        self._times, self._done = [], [0]

    @contextmanager
    def count(self, *args: object) -> Iterator[Callable[[int], None]]:
        yield self.advance

    def advance(self, images: int) -> None:
        self._times.append(time.perf_counter())
        self._done.append(self._done[-1] + images)

    def steady_rate(self) -> float:
        """Leaving out the first fifth, in which workers are starting, and the last tenth, in which they run dry."""
        marks = self._done[-1] * np.array([0.2, 0.9])
        return float(np.diff(marks)[0] / np.diff(np.interp(marks, self._done[1:], self._times))[0])


def ours(args: argparse.Namespace, folder: Path, workers: int) -> tuple[float, int]:
    """Each row has the top five labels and the suggested question, and is written to Parquet."""
    pace, output = Pace(), folder.with_name("scores.parquet")
    summary = score(
        folder,
        args.bundle,
        output,
        overwrite=True,
        workers=workers,
        device="cuda",
        runtime=fastest_runtime,
        progress=pace,
    )
    assert not summary.failed, f"{summary.failed} of the photos cannot be read"
    return pace.steady_rate(), summary.rows


def eager_torch(args: argparse.Namespace, folder: Path) -> tuple[float, int]:
    """fp16 and channels-last. The workers send bytes through pinned memory, and the GPU normalises them."""
    import torch
    from torch_model import untrained
    from torchvision import transforms

    manifest = read_manifest(args.bundle)
    size, interpolation = manifest.preprocessing.size, manifest.preprocessing.interpolation
    transform = transforms.Compose(
        [
            transforms.Resize(
                round(size / manifest.preprocessing.crop_fraction), transforms.InterpolationMode(interpolation)
            ),
            transforms.CenterCrop(size),
            transforms.PILToTensor(),
        ]
    )
    model = torch.nn.Sequential(untrained(manifest.encoder), torch.nn.Linear(manifest.encoder.width, 1000))
    model.eval().to("cuda", torch.float16, memory_format=torch.channels_last)
    torch.backends.cudnn.benchmark = True

    @torch.inference_mode()
    def classify(batch: torch.Tensor) -> None:
        pixels = batch.to("cuda", non_blocking=True).to(torch.float16, memory_format=torch.channels_last)
        model(pixels / 127.5 - 1).softmax(1).topk(5).indices.tolist()

    classify(torch.zeros(BATCH, 3, size, size, dtype=torch.uint8))
    paths = sorted(folder.iterdir())[:40_000]
    loader = torch.utils.data.DataLoader(
        paths,
        BATCH,
        num_workers=LOADER_WORKERS,
        collate_fn=lambda batch: torch.stack([transform(Image.open(path).convert("RGB")) for path in batch]),
        pin_memory=True,
        drop_last=True,
        multiprocessing_context="fork",
    )
    pace = Pace()
    for batch in loader:
        classify(batch)
        pace.advance(BATCH)
    return pace.steady_rate(), len(paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("photos", type=Path, help="a folder that holds only images")
    parser.add_argument("--images", type=int, default=200_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[12])
    args = parser.parse_args()

    print("| | steady images/s | times eager torch | whole run |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = link_photos(args.photos, Path(scratch), args.images)
        contenders = {f"eager torch, {LOADER_WORKERS} loader workers": (eager_torch, args, folder)}
        contenders |= {f"ncg score --workers {count}": (ours, args, folder, count) for count in args.workers}
        rates = []
        for name, call in contenders.items():
            began = time.perf_counter()
            with ProcessPoolExecutor(1, SPAWN) as process:
                rate, images = process.submit(*call).result()
            rates.append(rate)
            print(
                f"| {name} | {rate:,.0f} | {rate / rates[0]:.1f} | {images:,} in {time.perf_counter() - began:.0f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
