"""The server's life: it warms up, listens, reloads on SIGHUP and drains on SIGTERM."""

import gc
import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ncg_sdk.errors import NcgError, first_line
from ncg_sdk.model import Model
from ncg_sdk.service import addresses, metrics, security
from ncg_sdk.service.alarms import TICK
from ncg_sdk.service.handlers import GuardReflection, Handlers
from ncg_sdk.service.limits import MAX_MESSAGE_BYTES
from ncg_sdk.service.logs import log, log_as_json
from ncg_sdk.service.served_model import ServedModel
from ncg_sdk.service.servicer import Servicer
from ncg_sdk.service.settings import Settings
from ncg_sdk.service.threads import CallThreads, share_heaps
from ncg_sdk.service.wire import SERVICE

_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    # A call may send only this much until it is read. Left to grow, the window would let each park megabytes here.
    "grpc.http2.lookahead_bytes": 1024,
    "grpc.http2.bdp_probe": 0,
    # Each side pings the other, so that a peer that vanished holds nothing for long.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
}
_FLUSH_SECONDS = 2
_HEALTH_AND_REFLECTION_THREADS = 2048
# Calls leave no cycles, but at Python's 700 the collector would walk the waiting ones again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def check(settings: Settings, token: security.Token) -> None:
    """Refuse bad settings, before the slow work of loading."""
    log_as_json(settings.log_level)
    security.server_credentials(settings)
    security.check_exposure(settings, token)
    metrics_ports = range(first, first + settings.workers) if (first := settings.metrics_port) else ()
    for port in filter(None, (settings.port, *metrics_ports)):
        addresses.check_free(settings.host, port)


def serve(
    settings: Settings,
    token: security.Token,
    on_ready: Callable[[str, str], None],
    before_listening: Callable[[], object] = lambda: None,
) -> None:
    """Run in this process until SIGTERM or SIGINT. `on_ready` is given the bundle's id and the address."""
    log_as_json(settings.log_level)
    share_heaps()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _Server(settings, token).run(on_ready, before_listening)


class _Server:
    def __init__(self, settings: Settings, token: security.Token) -> None:
        self._settings, self._token = settings, token
        self._credentials = security.server_credentials(settings)

    def run(self, on_ready: Callable[[str, str], None], before_listening: Callable[[], object]) -> None:
        signals = _Signals()
        servicer = Servicer(self._load(), self._settings)
        handlers = Handlers(servicer, self._token)
        # In its other mode, a watch that closes while another is being written to deadlocks gRPC's own thread.
        checks = health.HealthServicer(experimental_non_blocking=False)
        checks.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        server = self._assemble(handlers, checks)

        before_listening()
        metrics_address, address = self._expose_metrics(), self._listen(server)
        server.start()
        reloading = ThreadPoolExecutor(1, "ncg-reload")
        try:
            _announce("ready", servicer.model, address=address, metrics=metrics_address)
            on_ready(servicer.model.bundle.manifest.id, address)
            waiting: Future[None] = Future()
            while signals.next() == "SIGHUP":
                waiting.cancel()  # One reload answers all the signals that came during the last.
                waiting = reloading.submit(self._reload, servicer)
        finally:
            log(logging.INFO, "draining")
            reloading.shutdown(wait=False, cancel_futures=True)
            checks.enter_graceful_shutdown()
            servicer.end_streams()
            self._drain(server, handlers)
            reloading.shutdown()
            handlers.close()
            servicer.model.close()
        log(logging.INFO, "stopped")

    def _load(self) -> Model:
        settings = self._settings
        return ServedModel.load(settings.bundle, settings.device, settings.precision, settings.runtime)

    def _assemble(self, handlers: Handlers, checks: health.HealthServicer) -> grpc.Server:
        interceptors: list[Any] = [GuardReflection(self._token)] if self._token else []
        # By gRPC's default, two servers would share a port without a word.
        options = _OPTIONS | {"grpc.so_reuseport": int(self._settings.workers > 1)}
        threads = CallThreads(_HEALTH_AND_REFLECTION_THREADS, "ncg-grpc")
        server = grpc.server(threads, interceptors=interceptors, options=list(options.items()))
        handlers.add_to(server)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        return server

    def _listen(self, server: grpc.Server) -> str:
        host, port = self._settings.host, self._settings.port
        wanted = addresses.join(host, port)
        try:
            if self._credentials:
                return addresses.join(host, server.add_secure_port(wanted, self._credentials))
            return addresses.join(host, server.add_insecure_port(wanted))
        except RuntimeError:
            raise addresses.cannot_listen(host, port, "it was taken while the bundle loaded") from None

    def _expose_metrics(self) -> str | None:
        if self._settings.metrics_port is None:
            return None
        http, _ = prometheus_client.start_http_server(self._settings.metrics_port, self._settings.host)
        return addresses.join(self._settings.host, http.server_port)

    def _reload(self, servicer: Servicer) -> None:
        try:
            model = self._load()
        except Exception as error:  # Whatever is wrong with the new bundle, the old one still works.
            metrics.RELOADS.labels("failed").inc()
            cause = str(error) if isinstance(error, NcgError) else first_line(error)
            log(logging.ERROR, "reload failed", bundle=servicer.model.bundle.manifest.id, cause=cause)
            return
        old = servicer.swap(model)
        metrics.RELOADS.labels("swapped").inc()
        _announce("reloaded", model)
        old.close()  # It first answers what it had accepted.

    def _drain(self, server: grpc.Server, handlers: Handlers) -> None:
        """Wait for our own calls only: a health watch never ends."""
        stopped = server.stop(min(self._settings.grace, threading.TIMEOUT_MAX))
        while not (stopped.wait(TICK) or handlers.are_idle()):
            pass
        server.stop(_FLUSH_SECONDS).wait()


class _Signals:
    """They are kept from now on, until asked for."""

    def __init__(self) -> None:
        self._names: SimpleQueue[str] = SimpleQueue()
        for name in {"SIGTERM", "SIGINT", "SIGHUP"} & signal.Signals.__members__.keys():  # Windows has no SIGHUP.
            signal.signal(signal.Signals[name], lambda number, _: self._names.put(signal.Signals(number).name))

    def next(self) -> str:
        while True:
            with suppress(Empty):  # A signal that reaches another thread does not wake this one.
                return self._names.get(timeout=TICK)


def _announce(event: str, model: Model, **fields: object) -> None:
    served = {"bundle": model.bundle.manifest.id, "runtime": model.runtime.encoder.description}
    metrics.BUNDLE.info(served)
    log(logging.INFO, event, None, **served, process=os.getpid(), **fields)
