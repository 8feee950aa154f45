"""A real server's latency, throughput and memory, from idle to ten times its capacity.

    python benchmarks/serving.py --bundle out/ --photos ../shared/data/photos

The load comes from this process. For throughput it has one core and the server has the rest, as on Linux `taskset`
gives them. With --share-cores the two compete.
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
from scipy.stats import sem

import ncg_sdk
from ncg_sdk.service import ncg_pb2 as pb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import NCG
from servers import Server

PEAK_CALLERS, QUEUE = 32, 128
SETTLING_SECONDS = 3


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
        self.codes, self.answered = Counter(), []

    async def call(self):
        call = self._predict(next(self._requests), timeout=60)
        self.codes[code := (await call.code()).name] += 1
        if code == "OK":
            self.answered.append(time.monotonic())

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
    """Images a second, by the slope of their count over time, which batches do not make lumpy."""
    running = asyncio.create_task(work(SETTLING_SECONDS + seconds))
    await asyncio.sleep(SETTLING_SECONDS)
    before, memory = load.codes.copy(), []
    load.answered.clear()
    for _ in range(5):
        await asyncio.sleep(seconds / 5)
        memory.append(process.memory_info().rss >> 20)
    codes, times = load.codes - before, np.array(load.answered)
    await running
    rate = 1 / np.polyfit(np.arange(len(times)), times, 1)[0]
    others = "".join(f", {count / seconds:.0f} {code}" for code, count in codes.items() if code != "OK")
    print(f"{title}: {rate:.1f} answered{others} a second; MiB {memory}", flush=True)
    return rate


async def under_load(server, photos, seconds, rounds):
    async with grpc.aio.insecure_channel(server.address) as channel:
        load = Load(channel, photos)
        rate_of = partial(measure, load=load, process=psutil.Process(server.process.pid), seconds=seconds)
        peak = await rate_of("peak", load.saturate)
        floods = {
            "ten times the peak rate": lambda seconds: load.offer(10 * peak, seconds),
            "ten times the queue, retrying at once": partial(load.saturate, callers=10 * QUEUE),
        }
        shares = {title: [] for title in floods}
        for title, work in list(floods.items()) * rounds:
            kept = await rate_of(title, work)
            # A machine's speed drifts, so the peak is taken on both sides, and often.
            before, peak = peak, await rate_of("peak", load.saturate)
            shares[title].append(2 * kept / (before + peak))
    for title, kept in shares.items():
        print(f"{title}: {np.mean(kept):.1%} of peak, with a standard error of {sem(kept):.1%}")


async def saturated_latency(server, client, photos):
    async with grpc.aio.insecure_channel(server.address) as channel:
        saturating = asyncio.create_task(Load(channel, photos).saturate(600, callers=PEAK_CALLERS // 2))
        await asyncio.to_thread(latency, "encoder saturated", client, photos, 15)
        saturating.cancel()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=Path("out"))
    parser.add_argument("--photos", type=Path, required=True, help="A folder with JPEGs at any depth.")
    parser.add_argument("--seconds", type=float, default=10, help="For each level of load.")
    parser.add_argument("--rounds", type=int, default=6, help="Of each kind of overload.")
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
    with Server(arguments.bundle, "--handles", 32, "--queue", QUEUE, command=command) as server:
        asyncio.run(under_load(server, photos, arguments.seconds, arguments.rounds))


if __name__ == "__main__":
    main()
