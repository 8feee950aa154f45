"""Scoring on this machine: in this process, or in several that each load the model."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from unittest.mock import patch

from ncg_sdk.errors import NcgError
from ncg_sdk.scoring.cores import seeing_only, uses_gpu
from ncg_sdk.scoring.errors import WorkerError
from ncg_sdk.scoring.inputs import Chunk
from ncg_sdk.scoring.scorer import Event, Job, Scored, Scorer
from ncg_sdk.sessions import cpu_count

_MAX_DEATHS = 3  # Of workers that held the same chunk.


def score_here(job: Job, chunks: Iterable[Chunk]) -> Generator[Event]:
    with closing(Scorer(job)) as scorer:
        yield from scorer.score(chunks)


def score_in_workers(job: Job, chunks: Iterable[Chunk], count: int) -> Generator[Event]:
    """Chunks as they finish. A worker that dies is replaced, and what it held is handed out again."""
    share = max(1, cpu_count() // count)
    cores = None if uses_gpu(job.device) else share
    fresh, retries = iter(chunks), deque[Chunk]()
    all_begun = False
    deaths: dict[int, int] = {}
    workers: dict[object, _Worker] = {}
    retired: list[_Worker] = []

    def hire() -> None:
        # Libraries read this as they load, which is before any code of ours runs in the new process.
        with patch.dict(os.environ, OMP_NUM_THREADS=os.environ.get("OMP_NUM_THREADS", str(share))):
            worker = _Worker(job, cores)
        workers[worker.connection] = worker

    try:
        for _ in range(count):
            hire()
        # A worker that is slow to start is not waited for once the others have done everything.
        while not all_begun or retries or any(worker.held for worker in workers.values()):
            for connection in wait([worker.connection for worker in workers.values()]):
                worker = workers[connection]
                try:
                    event = worker.receive()
                except EOFError, OSError:
                    _stop(workers.pop(connection))
                    _judge_death(worker, deaths)
                    retries += worker.held.values()
                    hire()
                    continue
                if event is not None:
                    yield event
                elif chunk := retries.popleft() if retries else next(fresh, None):
                    worker.send(chunk)
                else:
                    all_begun = True
                    worker.send(None)
                if worker.is_done():
                    retired.append(workers.pop(connection))
    finally:
        _stop(*workers.values(), *retired)


class _Worker:
    """The parent's end. A worker asks for each chunk by sending None, and is sent None when there are no more."""

    def __init__(self, job: Job, cores: int | None) -> None:
        context = multiprocessing.get_context("spawn")  # Neither CUDA nor threads survive a fork.
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(job, cores, theirs), daemon=True)
        with theirs:
            self.process.start()
        self.held: dict[int, Chunk] = {}
        self._told_to_end = False

    def receive(self) -> Event | None:
        message: Event | NcgError | None = self.connection.recv()
        if isinstance(message, NcgError):
            raise message
        if isinstance(message, Scored):
            del self.held[message.number]
        return message

    def send(self, chunk: Chunk | None) -> None:
        if chunk is None:
            self._told_to_end = True
        else:
            self.held[chunk.number] = chunk
        with suppress(OSError):  # It has died, which the next `receive` will show.
            self.connection.send(chunk)

    def is_done(self) -> bool:
        return self._told_to_end and not self.held


def _stop(*workers: _Worker) -> None:
    """All at once, because a process is slow to let go of a GPU."""
    for worker in workers:
        worker.process.kill()
    for worker in workers:
        worker.process.join()
        worker.connection.close()


def _judge_death(worker: _Worker, deaths: dict[int, int]) -> None:
    """Give up where trying again has not helped."""
    suspect = next(iter(worker.held.values()), None)
    number = suspect.number if suspect else -1
    deaths[number] = deaths.get(number, 0) + 1
    if deaths[number] >= _MAX_DEATHS:
        doing = f"on or soon after {suspect.describe()}" if suspect else "before they were given any images"
        raise WorkerError(
            f"{_MAX_DEATHS} workers died {doing}, the last with exit code {worker.process.exitcode}. "
            "If memory ran out, use fewer workers. The same command resumes the job."
        )


def _work(job: Job, cores: int | None, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C does.

    def ask() -> Chunk | None:
        parent.send(None)
        chunk: Chunk | None = parent.recv()
        return chunk

    with suppress(EOFError, ConnectionError):  # The parent has been killed.
        try:
            with seeing_only(cores):
                scorer = Scorer(job)
            for event in scorer.score(iter(ask, None)):
                parent.send(event)
        except NcgError as error:
            parent.send(error)
