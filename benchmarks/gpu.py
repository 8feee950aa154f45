"""From JPEG files to answers on a GPU: `ncg score` beside eager torch with a DataLoader.

    python benchmarks/gpu.py BUNDLE PHOTOS [--images N] [--workers N...]

The photos are linked over and over into one folder, and nothing caches them but the operating system. Each contender
runs in a fresh process. Its rate leaves out its start, which is given beside it. torch has random weights.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image
from scoring import SPAWN, link_photos, scoring

from ncg_sdk.bundle import read_manifest

sys.path.insert(0, str(Path(__file__).with_name("peers")))

LOADER_WORKERS, BATCH = 16, 128


def ours(args: argparse.Namespace, folder: Path, workers: int) -> tuple[float, float]:
    """Each row has the top five labels and the suggested question, and is written to Parquet."""
    options = {"device": "cuda", "precision": "auto", "runtime": "auto", "format": "parquet", "workers": workers}
    run = scoring(argparse.Namespace(bundle=args.bundle, **options), folder)
    return args.images / run.seconds, run.loading_seconds


def eager_torch(args: argparse.Namespace, folder: Path) -> tuple[float, float]:
    """fp16 and channels-last. The workers send bytes through pinned memory, and the GPU normalises them."""
    began = time.perf_counter()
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
    def score(batch: torch.Tensor) -> None:
        pixels = batch.to("cuda", non_blocking=True).to(torch.float16, memory_format=torch.channels_last)
        model(pixels / 127.5 - 1).softmax(1).topk(5).indices.tolist()

    score(torch.zeros(BATCH, 3, size, size, dtype=torch.uint8))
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
    finished = []
    for batch in loader:
        score(batch)
        finished.append(time.perf_counter())
    steady = finished[2 * LOADER_WORKERS :]
    return BATCH * (len(steady) - 1) / (steady[-1] - steady[0]), finished[0] - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("photos", type=Path, help="a folder that holds only images")
    parser.add_argument("--images", type=int, default=200_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[12])
    args = parser.parse_args()

    print("| | images/s | times eager torch | start, s |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = link_photos(args.photos, Path(scratch), args.images)
        contenders = {f"eager torch, {LOADER_WORKERS} loader workers": (eager_torch, args, folder)}
        contenders |= {f"ncg score --workers {count}": (ours, args, folder, count) for count in args.workers}
        rates = []
        for name, call in contenders.items():
            with ProcessPoolExecutor(1, SPAWN) as process:
                rate, start = process.submit(*call).result()
            rates.append(rate)
            print(f"| {name} | {rate:,.0f} | {rate / rates[0]:.1f} | {start:.1f} |", flush=True)


if __name__ == "__main__":
    main()
