"""The contenders on each device, in the order that they run."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import ceil
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from clients import CHANNELS, Client, Grpc, Http, InProcess
from peer import READY, Peer
from processes import serving

from ncg_sdk.bundle import read_manifest
from ncg_sdk.sessions import cpu_count

Kind = Literal["ceiling", "stock peer", "peer with our encoder", "ours"]

DEFAULT_QUEUE = 128
CALL_BATCH = 32


class Setup(NamedTuple):
    """`start` gives an address, and each of the `rows` is a way to call it."""

    kind: Kind
    start: Callable[[], AbstractContextManager[str]]
    rows: dict[str, Client]
    engine: str | None = None


def setups(options: Namespace) -> Iterator[Setup]:
    """What a row is compared with comes before it."""
    common = partial(Peer, bundle=str(options.bundle), device=options.device, random_weights=options.random_weights)
    if options.device == "cpu":
        yield Setup("ceiling", partial(nullcontext, str(options.bundle)), {"ceiling, in process": InProcess()})
        yield from map(_peer, cpu_peers(common, options))
    else:
        yield from map(_peer, gpu_peers(common, options))
    yield _ours(options)


def cpu_peers(peer: Callable[..., Peer], options: Namespace) -> Iterator[Peer]:
    peer, cores = partial(peer, batch=options.batch), cpu_count()
    yield peer(server="mosec", engine="onnxruntime fp32", decoders=ceil(cores / 4), workers=cores)
    has_int8 = read_manifest(options.bundle).encoder.variants
    for engine in ["onnxruntime fp32", "torch fp32", "torch bf16", *(["our int8"] if has_int8 else [])]:
        for server in ["mosec", "LitServe"]:
            for workers, threads in sorted({(cores, 1), (1, cores)}, reverse=True):
                yield peer(server=server, engine=engine, workers=workers, threads=threads)


def gpu_peers(peer: Callable[..., Peer], options: Namespace) -> Iterator[Peer]:
    """Decoding is the bottleneck, so most cores do it. The rest are for the front ends and the load."""
    peer, workers = partial(peer, engine="torch fp16", batch=options.batch), options.peer_workers
    yield peer(server="mosec", decoders=workers, workers=ceil(workers / 4), batch=2 * options.batch)
    yield peer(server="mosec", workers=workers)
    # LitServe's wait includes two trips to its queue's process for each request, so a short one cuts batches short.
    yield peer(server="LitServe", workers=workers, api_servers=workers, wait_ms=50)
    yield peer(server="LitServe", workers=workers, api_servers=ceil(workers / 3), wait_ms=50)


def _peer(peer: Peer) -> Setup:
    command = [Path(__file__).with_name(f"with_{peer.server.lower()}.py"), msgspec.json.encode(peer).decode()]
    kind: Kind = "peer with our encoder" if peer.engine == "our int8" else "stock peer"
    return Setup(kind, partial(serving, command, READY, peer.workers + peer.decoders), {peer.name: Http()}, peer.engine)


def _ours(options: Namespace) -> Setup:
    rows: dict[str, Client] = {"ncg, labels only": Grpc(bare=True), "ncg, with trace and question": Grpc(bare=False)}
    queue = max(DEFAULT_QUEUE, *options.concurrency)
    if options.device == "cuda":
        rows[f"ncg, labels only, PredictBatch of {CALL_BATCH}"] = Grpc(bare=True, images=CALL_BATCH)
        # Room for three times a worker's share, because connections fall on the workers unevenly.
        queue = max(queue, 3 * CALL_BATCH * CHANNELS * options.clients // options.workers)
    command = ["-c", "from ncg_cli.main import main; main()", "serve", "--bundle", options.bundle]
    command += ["--device", options.device, "--queue", queue]
    if options.workers > 1:
        command += ["--workers", options.workers]
    return Setup("ours", partial(serving, [*command, "--port"], "Serving bundle"), rows)
