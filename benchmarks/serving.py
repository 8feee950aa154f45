"""A real server's latency, throughput and memory, from idle to ten times its capacity.

    python benchmarks/serving.py --bundle out/ --photos ../shared/data/photos [--seconds 10]

The load comes from this process. For throughput it has one core and the server has the rest, as on Linux `taskset`
gives them. With --share-cores the two compete, so images per second of the server's own CPU time are given too.
"""

import argparse
import asyncio
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import grpc
import numpy as np
import psutil

import ncg_sdk
from ncg_sdk.service import ncg_pb2 as pb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import NCG
from servers import Server

PEAK_CALLERS = 32
SETTLING_SECONDS = 2


def latency(title, client, photos, rounds):
    """Through our client, with the default trace and question."""
    predict, intervene = [], []
    for photo in itertools.islice(itertools.cycle(photos), rounds):
        first = timed(predict, client.predict, photo)
        for label in first.labels:
            timed(intervene, client.intervene, first, {label.id: 0})
    for name, times in [("Predict", predict), ("Intervene by handle", intervene)]:
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{name}, {title}: median {median:.2f} ms, 95% {slow:.2f} ms")


def timed(times, call, *arguments):
    started = time.perf_counter()
    result = call(*arguments)
    times.append((time.perf_counter() - started) * 1000)
    return result


class Load:
    """As cheap as Python allows: requests are serialised once, and replies are not parsed."""

    def __init__(self, channel, photos):
        self._predict = channel.unary_unary("/ncg.v1.Classifier/Predict")
        self._requests = itertools.cycle([pb.PredictRequest(image=photo).SerializeToString() for photo in photos])
        self.codes = Counter()

    async def call(self):
        call = self._predict(next(self._requests), timeout=60)
        self.codes[(await call.code()).name] += 1

    async def saturate(self, seconds, callers=PEAK_CALLERS):
        end = time.monotonic() + seconds

        async def caller():
            while time.monotonic() < end:
                await self.call()

        await asyncio.gather(*(caller() for _ in range(callers)))

    async def offer(self, rate, seconds):
        started, sent = time.monotonic(), 0
        async with asyncio.TaskGroup() as calls:
            while (elapsed := time.monotonic() - started) < seconds:
                for _ in range(due := int(elapsed * rate) - sent):
                    calls.create_task(self.call())
                sent += due
                await asyncio.sleep(0.02)


async def measure(title, work, load, process, seconds):
    def snapshot():
        return load.codes.copy(), time.monotonic(), sum(process.cpu_times()[:2])

    running = asyncio.create_task(work(SETTLING_SECONDS + seconds))
    await asyncio.sleep(SETTLING_SECONDS)
    before, memory = snapshot(), []
    for _ in range(5):
        await asyncio.sleep(seconds / 5)
        memory.append(process.memory_info().rss >> 20)
    codes, wall, cpu = (now - then for now, then in zip(snapshot(), before, strict=True))
    await running
    rates = ", ".join(f"{count / wall:.0f} {code}" for code, count in codes.items())
    print(f"{title}: {rates} a second; {codes['OK'] / cpu:.1f} images a CPU second; MiB {memory}")
    return codes["OK"] / np.array([wall, cpu])


async def under_load(server, photos, seconds):
    process = psutil.Process(server.process.pid)
    async with grpc.aio.insecure_channel(server.address) as channel:
        load = Load(channel, photos)
        peak = await measure("peak", load.saturate, load, process, seconds)
        for title, work in [
            ("ten times the peak rate", partial(load.offer, 10 * peak[0])),
            ("ten times the callers, retrying at once", partial(load.saturate, callers=10 * PEAK_CALLERS)),
        ]:
            kept = await measure(title, work, load, process, seconds)
            # A machine's speed drifts, so the peak is taken on both sides.
            before, peak = peak, await measure("peak", load.saturate, load, process, seconds)
            share, cpu_share = 2 * kept / (before + peak)
            print(f"  {share:.0%} of peak throughput, and {cpu_share:.0%} for each CPU second")


async def saturated_latency(server, client, photos):
    async with grpc.aio.insecure_channel(server.address) as channel:
        saturating = asyncio.create_task(Load(channel, photos).saturate(600, callers=PEAK_CALLERS // 2))
        await asyncio.to_thread(latency, "encoder saturated", client, photos, 15)
        saturating.cancel()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=Path("out"))
    parser.add_argument("--photos", type=Path, required=True, help="A folder with JPEGs at any depth.")
    parser.add_argument("--seconds", type=float, default=20, help="For each level of load.")
    parser.add_argument("--share-cores", action="store_true")
    arguments = parser.parse_args()
    files = sorted(file for file in arguments.photos.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    photos = [file.read_bytes() for file in files[:200]]
    with Server(arguments.bundle) as server, ncg_sdk.connect(server.address) as client:
        print(f"{client.describe().runtime}; {len(photos)} photos of {statistics.mean(map(len, photos)) / 1000:.0f} kB")
        latency("idle", client, photos, 60)
        asyncio.run(saturated_latency(server, client, photos))
    command = [NCG]
    if not arguments.share_cores:
        ours, *theirs = map(str, os.sched_getaffinity(0))
        subprocess.run(["taskset", "--all-tasks", "-pc", ours, str(os.getpid())], check=True, capture_output=True)
        command = ["taskset", "-c", ",".join(theirs), NCG]
    # Few handles, so that their cache is full before memory is watched.
    with Server(arguments.bundle, "--handles", 32, command=command) as server:
        asyncio.run(under_load(server, photos, arguments.seconds))


if __name__ == "__main__":
    main()
