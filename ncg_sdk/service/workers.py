"""Several server processes on one port. One Python process cannot keep a GPU, or many cores, busy."""

import dataclasses
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Barrier

from ncg_sdk.errors import NcgError, ServerError
from ncg_sdk.service import addresses, server
from ncg_sdk.service.settings import Settings

_SPAWN = multiprocessing.get_context("spawn")  # Neither gRPC nor CUDA survives a fork.


def serve(settings: Settings, on_ready: Callable[[str, str], None]) -> None:
    """Like `server.serve`. Signals go on to every worker, and if one dies the rest drain."""
    server.check(settings)
    (server.serve if settings.workers == 1 else _serve_in_workers)(settings, on_ready)


def _serve_in_workers(settings: Settings, on_ready: Callable[[str, str], None]) -> None:
    if sys.platform != "linux":
        raise NcgError("Only Linux spreads a port's connections over processes. Drop --workers, or run replicas.")
    with addresses.reserved(settings.host, settings.port) as port:
        reports, report = _SPAWN.Pipe(duplex=False)
        all_warm = _SPAWN.Barrier(settings.workers)
        workers: list[BaseProcess] = [
            _SPAWN.Process(target=_work, args=(_of_worker(settings, port, index), all_warm, report))
            for index in range(settings.workers)
        ]
        try:
            for worker in workers:
                worker.start()
            _supervise(workers, reports, on_ready)
        finally:
            _send(signal.SIGTERM, workers)
            all_warm.abort()
            for worker in filter(lambda worker: worker.pid, workers):
                worker.join()


def _of_worker(settings: Settings, port: int, index: int) -> Settings:
    metrics_port = settings.metrics_port and settings.metrics_port + index
    return dataclasses.replace(settings, port=port, metrics_port=metrics_port)


def _supervise(workers: list[BaseProcess], reports: Connection, on_ready: Callable[[str, str], None]) -> None:
    stopped, stop = _SPAWN.Pipe(duplex=False)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.send(None))
    ready = 0
    # A worker that has not yet set its own handler would die of SIGHUP, and it is about to read the bundle anyway.
    signal.signal(signal.SIGHUP, lambda *_: _send(signal.SIGHUP, workers if ready else []))
    while stopped not in (events := wait([stopped, reports, *(worker.sentinel for worker in workers)])):
        if reports not in events:
            raise ServerError("A worker died, so the server stopped. The log may say why.")
        if isinstance(message := reports.recv(), NcgError):
            raise message
        ready += 1
        if ready == len(workers):
            on_ready(*message)


def _send(number: int, workers: list[BaseProcess]) -> None:
    for worker in workers:
        if worker.is_alive() and worker.pid:
            os.kill(worker.pid, number)


def _work(settings: Settings, all_warm: Barrier, report: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Until the server handles Ctrl-C, the supervisor does.
    threading.Thread(target=_stop_with_supervisor, args=[all_warm], daemon=True).start()
    try:
        # Were one to listen early, it would get every connection that was waiting for the port to open.
        server.serve(settings, lambda *served: report.send(served), before_listening=all_warm.wait)
    except NcgError as error:
        report.send(error)
    except threading.BrokenBarrierError:
        return


def _stop_with_supervisor(all_warm: Barrier) -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        all_warm.abort()
        os.kill(os.getpid(), signal.SIGTERM)
