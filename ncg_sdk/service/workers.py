"""Several server processes on one port. One Python process cannot keep a GPU, or many cores, busy."""

import dataclasses
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from ncg_sdk.errors import NcgError, ServerError
from ncg_sdk.service import addresses, server
from ncg_sdk.service.security import Token
from ncg_sdk.service.settings import Settings

_SPAWN = multiprocessing.get_context("spawn")  # Neither gRPC nor CUDA survives a fork.


def serve(settings: Settings, on_ready: Callable[[str, str], None]) -> None:
    """Like `server.serve`. Signals go on to every worker, and if one dies the rest drain."""
    token = Token(settings)  # Its file may be a pipe, which can be read only once.
    server.check(settings, token)
    if settings.workers == 1:
        return server.serve(settings, token, on_ready)
    if sys.platform != "linux":
        raise NcgError("Only Linux spreads a port's connections over processes. Drop --workers, or run replicas.")
    with addresses.reserved(settings.host, settings.port) as port:
        return _Supervisor(token).run(dataclasses.replace(settings, port=port), on_ready)


class _Stopped(Exception):
    """SIGTERM or SIGINT has come."""


class _Supervisor:
    """Each worker reports when it is warm, is told to listen, and reports what it serves."""

    def __init__(self, token: Token) -> None:
        self._token = token
        self._workers: dict[Connection, BaseProcess] = {}
        self._stopped, stop = _SPAWN.Pipe(duplex=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.send(None))
        # A worker that has not yet set its own handler would die of SIGHUP.
        self._early_reload = threading.Event()
        signal.signal(signal.SIGHUP, lambda *_: self._early_reload.set())

    def run(self, settings: Settings, on_ready: Callable[[str, str], None]) -> None:
        try:
            for index in range(settings.workers):
                metrics_port = settings.metrics_port and settings.metrics_port + index
                self._start(dataclasses.replace(settings, metrics_port=metrics_port))
            with suppress(_Stopped):
                self._supervise(on_ready)
        except EOFError, ConnectionError:
            raise ServerError("A worker died, so the server stopped. The log may say why.") from None
        finally:
            self._send(signal.SIGTERM)
            for connection in self._workers:
                connection.close()
            for worker in self._workers.values():
                worker.join()

    def _start(self, settings: Settings) -> None:
        ours, theirs = _SPAWN.Pipe()
        worker = _SPAWN.Process(target=_work, args=(settings, self._token, theirs))
        with theirs:
            worker.start()
        self._workers[ours] = worker

    def _supervise(self, on_ready: Callable[[str, str], None]) -> None:
        self._hear_from_all()
        # Were one to listen early, it would get every connection that was waiting for the port to open.
        for connection in self._workers:
            connection.send(None)
        served = self._hear_from_all()
        signal.signal(signal.SIGHUP, lambda *_: self._send(signal.SIGHUP))
        if self._early_reload.is_set():
            self._send(signal.SIGHUP)
        on_ready(*served)
        self._hear_from_all()  # They have no more to say, so only a signal or a death ends this.

    def _hear_from_all(self) -> Any:
        """The last of their messages."""
        heard: dict[Connection, Any] = {}
        while len(heard) < len(self._workers):
            speaking = wait([self._stopped, *self._workers])
            if self._stopped in speaking:
                raise _Stopped
            for connection in self._workers.keys() & speaking:
                heard[connection] = message = connection.recv()
                if isinstance(message, NcgError):
                    raise message
        return message

    def _send(self, number: int) -> None:
        for worker in self._workers.values():
            if worker.is_alive() and worker.pid:
                os.kill(worker.pid, number)


def _work(settings: Settings, token: Token, supervisor: Connection) -> None:
    def wait_for_the_others() -> None:
        supervisor.send(None)
        supervisor.recv()

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Until the server handles Ctrl-C, the supervisor does.
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # The supervisor is stopping.
        try:
            server.serve(settings, token, lambda *served: supervisor.send(served), wait_for_the_others)
        except NcgError as error:
            supervisor.send(error)


def _stop_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)
