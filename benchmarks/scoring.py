"""Batch scoring beside its ceiling, the same runtime doing nothing but decode and encode.

    python benchmarks/scoring.py BUNDLE PHOTOS SIZE... [--workers N]

The photos are linked over and over into one folder of each size. The two take turns in fresh processes, and each
keeps its best round. Both clocks start once the model is loaded; scoring's also counts the listing before that,
and stops when the output is written.
"""

import argparse
import multiprocessing
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from threading import Barrier
from typing import NamedTuple

import ncg_sdk
from ncg_cli.options import runtime_named
from ncg_sdk.batching import Batcher
from ncg_sdk.progress import Progress
from ncg_sdk.runtime import encode_decodable
from ncg_sdk.scoring import score
from ncg_sdk.scoring.cores import seeing_only, uses_gpu
from ncg_sdk.sessions import cpu_count

SPAWN = multiprocessing.get_context("spawn")


class Run(NamedTuple):
    seconds: float
    loading_seconds: float
    cpu_seconds: float  # This and the next are of the parent alone.
    peak_mib: float


class Stopwatch(Progress):
    """Times the loading of the model, which lies between the start of counting and the note of what runs it."""

    def count(self, *args: object) -> AbstractContextManager[Callable[[int], None]]:
        self.listed = time.perf_counter()
        return super().count(*args)

    def note(self, message: str) -> None:
        if message.startswith("Running"):
            self.loading = time.perf_counter() - self.listed


def scoring(args: argparse.Namespace, folder: Path) -> Run:
    runtime, watch = runtime_named(args.runtime, for_long=True), Stopwatch()
    options = {"device": args.device, "precision": args.precision, "runtime": runtime, "overwrite": True}
    output = folder.with_name(f"scores.{args.format}")
    if args.format == "parquet":
        import ncg_sdk.scoring.parquet  # noqa: F401 (Importing is not scoring.)
    began, cpu = time.perf_counter(), time.process_time()
    summary = score(folder, args.bundle, output, workers=args.workers, progress=watch, **options)
    seconds = time.perf_counter() - began - watch.loading
    assert not summary.failed, f"{summary.failed} of the photos cannot be read"
    return Run(seconds, watch.loading, time.process_time() - cpu, resource.getrusage(resource.RUSAGE_SELF)[2] / 1024)


def ceiling(args: argparse.Namespace, folder: Path, loaded: Barrier, worker: int) -> float:
    paths = sorted(map(str, folder.iterdir()))[worker :: args.workers]
    with seeing_only(None if uses_gpu(args.device) else max(1, cpu_count() // args.workers)):
        model = ncg_sdk.load(args.bundle, args.device, args.precision, runtime_named(args.runtime, for_long=True))
    encoder, preprocessing = model.runtime.encoder, model.bundle.manifest.preprocessing
    encode = partial(encode_decodable, encoder, preprocessing=preprocessing, decoder=model.runtime.decoder)
    batcher = Batcher(encode, encoder.streams, encoder.batch_size)
    loaded.wait(timeout=600)
    began = time.perf_counter()
    for _ in batcher.map(paths):
        pass
    return time.perf_counter() - began


def link_photos(photos: Path, scratch: Path, size: int) -> Path:
    originals = sorted(shutil.copytree(photos, scratch / "originals").iterdir())
    (scratch / "photos").mkdir()
    for number in range(size):
        (scratch / f"photos/{number:07}.jpg").hardlink_to(originals[number % len(originals)])
    return scratch / "photos"


def compare(args: argparse.Namespace, folder: Path) -> tuple[Run, float]:
    runs, ceilings = [], []
    for _ in range(args.rounds):
        with ProcessPoolExecutor(1, SPAWN) as process:
            runs.append(process.submit(scoring, args, folder).result())
        with SPAWN.Manager() as manager, ProcessPoolExecutor(args.workers, SPAWN) as processes:
            share = partial(ceiling, args, folder, manager.Barrier(args.workers))
            ceilings.append(max(processes.map(share, range(args.workers))))
    return min(runs), min(ceilings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("photos", type=Path, help="a folder that holds only images")
    parser.add_argument("sizes", type=int, nargs="+", metavar="size", help="how many images to score")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--format", default="parquet", choices=["parquet", "csv", "jsonl"])
    for option in ("--device", "--precision", "--runtime"):
        parser.add_argument(option, default="auto")
    args = parser.parse_args()

    print("| images | scored/s | ceiling/s | share | loading, s | parent's CPU, µs an image | parent's peak, MiB |")
    print("|---|---|---|---|---|---|---|")
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            run, least = compare(args, link_photos(args.photos, Path(scratch), size))
        print(
            f"| {size:,} | {size / run.seconds:,.1f} | {size / least:,.1f} | {least / run.seconds:.0%} "
            f"| {run.loading_seconds:.1f} | {run.cpu_seconds / size * 1e6:,.0f} | {run.peak_mib:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
