"""Scoring on Ray Data. One task lists the chunks, a pool of actors scores them, and the driver keeps the journal."""

import math
import pickle
import warnings
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import ray
import ray.data
from ray.exceptions import RayActorError, RayError
from ray.util.annotations import RayDeprecationWarning

from ncg_sdk.errors import DeviceError, NcgError, first_line
from ncg_sdk.scoring.cores import seeing_only, workers_for_gpu
from ncg_sdk.scoring.errors import WorkerError
from ncg_sdk.scoring.inputs import Chunk
from ncg_sdk.scoring.ray_connection import connected
from ncg_sdk.scoring.scorer import Event, Job, Scorer
from ncg_sdk.sessions import Device

_RETRIES = 8  # More than local workers get, because nodes come and go.


class Pool(NamedTuple):
    """How many `actors` there are, and what each is given."""

    actors: int
    cpus: int
    gpus: float
    chunks_at_once: int


def score_on_ray(job: Job, chunks: Iterable[Chunk], address: str, workers: int | None) -> Generator[Event]:
    """Chunks as they finish. `chunks` is sent to the cluster and iterated there."""
    with connected(address):
        pool = plan_pool([node["Resources"] for node in ray.nodes() if node["Alive"]], job.device, workers)
        try:
            results = _pipeline(job, chunks, pool)
            for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                yield from _unpack(batch)
        except RayError as error:
            died = isinstance(error, RayActorError)
            cause = "its actors keep dying. If memory ran out, use fewer workers" if died else first_line(error)
            raise WorkerError(f"Ray gave up: {cause}. The same command resumes the job.") from error


def plan_pool(nodes: list[dict[str, float]], device: Device, workers: int | None) -> Pool:
    """Actors share the GPUs if there are any, and otherwise the cores. Each needs a core, or it would never start."""
    gpu_nodes = [node for node in nodes if node.get("GPU") and device != "cpu"]
    if device == "cuda" and not gpu_nodes:
        raise DeviceError("Cannot run on CUDA: the Ray cluster has no GPU. Add one, or use --device cpu.")
    cores = [int(node["CPU"]) for node in gpu_nodes or nodes if node.get("CPU", 0) >= 1] or [1]
    if not gpu_nodes:
        actors = min(workers or sum(cores), sum(cores))
        return Pool(actors, max(1, min(min(cores), sum(cores) // actors)), 0, chunks_at_once=2)
    gpus = int(sum(node["GPU"] for node in gpu_nodes))
    actors = min(workers or gpus * workers_for_gpu(sum(cores) // gpus), sum(cores))
    # Ray counts in ten-thousandths, and shares that were rounded up would not all fit.
    return Pool(actors, 1, 10_000 // math.ceil(actors / gpus) / 10_000, chunks_at_once=32)


def _pipeline(job: Job, chunks: Iterable[Chunk], pool: Pool) -> ray.data.Dataset:
    def list_chunks(_: object) -> Iterator[pa.Table]:
        try:
            remaining = iter(chunks)
            while parcel := list(islice(remaining, pool.chunks_at_once)):
                yield _pack(parcel)
        except NcgError as error:
            yield _pack(error)

    seed = ray.data.from_items([0])
    context = seed.context
    context.target_max_block_size = 1  # Each parcel moves on at once, as a block of its own.
    context.enable_progress_bars = context.print_on_execution_start = False
    context.max_consecutive_actor_init_deaths = _RETRIES
    # Ray deprecates max_task_retries, but has no other way to stop retrying an image that crashes every actor.
    with warnings.catch_warnings(action="ignore", category=RayDeprecationWarning):
        return seed.map_batches(list_chunks, batch_size=None, num_cpus=0).map_batches(
            _Actor,
            fn_constructor_args=(job, pool),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=pool.actors),
            num_cpus=pool.cpus,
            num_gpus=pool.gpus,
            max_task_retries=_RETRIES,
        )


class _Actor:
    """Our errors travel as values, because Ray would bury them in a traceback of its own."""

    def __init__(self, job: Job, pool: Pool) -> None:
        self._scorer: Scorer | NcgError
        try:
            with seeing_only(None if pool.gpus else pool.cpus):
                self._scorer = Scorer(job)
        except NcgError as error:
            self._scorer = error

    def __call__(self, batch: pa.Table) -> pa.Table:
        if isinstance(self._scorer, NcgError):
            return _pack(self._scorer)
        try:
            return _pack(list(self._scorer.score(_unpack(batch))))
        except NcgError as error:
            return _pack(error)


def _pack(parcel: list[Chunk] | list[Event] | NcgError) -> pa.Table:
    return pa.table({"parcel": pa.array([pickle.dumps(parcel)], pa.large_binary())})


def _unpack(batch: pa.Table) -> Iterator[Any]:
    for parcel in map(pickle.loads, batch["parcel"].to_pylist()):
        if isinstance(parcel, NcgError):
            raise parcel
        yield from parcel
