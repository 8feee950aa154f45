"""Mixed concurrent requests against a real server, with a reload halfway.

    python benchmarks/soak.py --bundle out/ [--requests 20000]

Every request has its own image and interventions. Afterwards, each reply is compared with what the bundle
that it names says of that request alone. Exits with 1 if any reply is wrong or missing.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import grpc

import ncg_sdk
from ncg_sdk.service import ncg_pb2 as pb
from ncg_sdk.service import wire
from ncg_sdk.service.ncg_pb2_grpc import ClassifierStub

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import paint
from servers import PATIENCE, Server, point, sibling_bundle

CALLERS = 16  # With groups of 6, they cannot fill the default queue, so a refusal counts as a lost request.
GROUP = 6
WAYS = ("predict", "handle", "image", "batch", "intervene batch", "stream", "cancel", "expire")
ABANDONED = "abandoned"
TOLERANCE = 1e-4  # An encoder may sum in another order for another batch size.


class Request(NamedTuple):
    image: bytes
    do: dict[str, float]
    top: int

    def fields(self):
        return {"image": self.image, "do": self.do, "options": {"top": self.top}}


def make_request(number, graph):
    chance = random.Random(number)
    image = paint([chance.randrange(256) for _ in range(3)], number)
    do = {c.id: chance.choice([0, 1, chance.random()]) for c in chance.sample(graph.concepts, chance.randrange(3))}
    flaw = chance.random()
    if flaw < 0.06:
        image = chance.choice([b"", chance.randbytes(500), image[:700]])
    elif flaw < 0.08:
        do["no such thing"] = 1
    return Request(image, dict(sorted(do.items())), chance.randint(1, 6))


async def send(way, requests, client, stub):
    """The outcome of each request: a prediction, an error's kind and message, or ABANDONED."""
    if way == "batch":
        reply = await stub.PredictBatch(pb.PredictBatchRequest(requests=[r.fields() for r in requests]))
        return list(map(outcome_of, reply.results))
    if way == "intervene batch":
        reply = await stub.InterveneBatch(pb.InterveneBatchRequest(requests=[r.fields() for r in requests]))
        return list(map(outcome_of, reply.results))
    if way == "stream":
        return [
            outcome_of(result) async for result in stub.PredictStream(pb.PredictRequest(**r.fields()) for r in requests)
        ]
    return await asyncio.gather(*(send_one(way, request, client, stub) for request in requests))


async def send_one(way, request, client, stub):
    # From before the call is sent to after it is answered, however fast the server is.
    moment = 10 ** random.Random(request.image).uniform(-3, 1)
    try:
        if way == "predict":
            return await client.predict(*request)
        if way == "cancel":
            return await asyncio.wait_for(client.predict(*request), moment)
        if way == "handle":
            try:
                first = await client.predict(request.image)
            except ncg_sdk.ImageError:
                return await client.predict(*request)
            return await client.intervene(first, request.do, request.top)
        reply = await stub.Intervene(
            pb.InterveneRequest(**request.fields()), timeout=moment if way == "expire" else None
        )
        return wire.unpack(reply, None, None)
    except ncg_sdk.NcgError as error:
        return type(error).__name__, str(error)
    except TimeoutError:
        return ABANDONED
    except grpc.RpcError as error:
        kind = error.trailing_metadata().get(wire.KIND_TRAILER, error.code().name)
        return ABANDONED if way == "expire" and kind in ("DEADLINE_EXCEEDED", "CANCELLED") else (kind, error.details())


def outcome_of(result):
    if result.HasField("error"):
        return result.error.kind, result.error.message
    return wire.unpack(result.prediction, None, None)


async def run(server, requests, swap_bundle):
    outcomes, starts = {}, iter(range(0, len(requests), GROUP))

    async def caller():
        for start in starts:
            group, way = requests[start : start + GROUP], WAYS[start // GROUP % len(WAYS)]
            outcomes.update(enumerate(await asyncio.wait_for(send(way, group, client, stub), PATIENCE), start))
            if start <= len(requests) // 3 < start + GROUP:
                swap_bundle()
                await reload_under_load()

    async def reload_under_load():
        await asyncio.to_thread(server.reload)
        # However slow the reload was, some requests meet the new bundle.
        outcomes.update(enumerate(await send("predict", requests[:GROUP], client, stub)))

    async with (
        ncg_sdk.connect_async(server.address, retries=0, wait_if_busy=False) as client,
        grpc.aio.insecure_channel(server.address) as channel,
    ):
        stub = ClassifierStub(channel)
        await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return outcomes


def judge(request, outcome, models):
    if outcome is None:
        return "LOST"
    if outcome == ABANDONED:
        return "cancelled or expired"
    model = models.get(getattr(outcome, "bundle", None)) or next(iter(models.values()))
    try:
        alone = model.predict(*request)
    except ncg_sdk.NcgError as error:
        return f"the same {type(error).__name__}" if outcome == (type(error).__name__, str(error)) else "WRONG"
    if outcome == alone:
        return f"identical, from bundle {alone.bundle}"
    if isinstance(outcome, ncg_sdk.Prediction) and close(outcome.to_dict(), alone.to_dict()):
        return f"within {TOLERANCE}, from bundle {alone.bundle}"
    return "WRONG"


def close(got, expected):
    if isinstance(got, dict) and isinstance(expected, dict):
        return got.keys() == expected.keys() and all(close(got[key], expected[key]) for key in got)
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(map(close, got, expected, strict=True))
    return abs(got - expected) <= TOLERANCE if type(got) is type(expected) is float else got == expected


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bundle", type=Path, default=Path("out"))
    parser.add_argument("--requests", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        new = sibling_bundle(arguments.bundle, Path(folder, "new"))
        models = {model.bundle.manifest.id: model for model in map(ncg_sdk.load, (arguments.bundle, new))}
        graph = ncg_sdk.Graph.load(new)
        requests = [make_request(number, graph) for number in range(arguments.requests)]
        with Server(live := point(Path(folder, "live"), arguments.bundle)) as server:
            started = time.perf_counter()
            outcomes = asyncio.run(run(server, requests, lambda: point(live, new)))
            print(f"{len(requests)} requests, {CALLERS * GROUP} at a time, in {time.perf_counter() - started:.1f} s")
            faults = server.events("fault")
    verdicts = Counter()
    for number, request in enumerate(requests):
        verdicts[verdict := judge(request, outcomes.get(number), models)] += 1
        if verdict == "WRONG" and verdicts[verdict] <= 3:
            print(f"Request {number}, with {request.do}, got {outcomes[number]}")
    verdicts.update({"LOST": 0, "WRONG": 0, "SERVER FAULTS": len(faults)})
    for verdict, count in sorted(verdicts.items(), reverse=True):
        print(f"{count:8}  {verdict}")
    sys.exit(int(any(count for verdict, count in verdicts.items() if verdict.isupper())))


if __name__ == "__main__":
    main()
