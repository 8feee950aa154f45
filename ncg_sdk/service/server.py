"""The server's life: it warms up, listens, reloads on SIGHUP and drains on SIGTERM."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable

import grpc
import prometheus_client
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ncg_sdk.errors import NcgError, first_line
from ncg_sdk.model import Model
from ncg_sdk.service import addresses, metrics, security
from ncg_sdk.service.handlers import Handlers
from ncg_sdk.service.limits import MAX_MESSAGE_BYTES
from ncg_sdk.service.logs import log, log_as_json
from ncg_sdk.service.served_model import ServedModel
from ncg_sdk.service.servicer import Servicer
from ncg_sdk.service.settings import Settings
from ncg_sdk.service.wire import SERVICE

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    # Left to grow, the window would let each waiting call park megabytes here before it is admitted.
    "grpc.http2.bdp_probe": 0,
    # Each side pings the other, so that a peer that vanished holds nothing for long.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
}
_FLUSH_SECONDS = 2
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
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(_Server(settings, token).run(on_ready, before_listening))


class _Server:
    def __init__(self, settings: Settings, token: security.Token) -> None:
        self._settings, self._token = settings, token
        self._credentials = security.server_credentials(settings)

    async def run(self, on_ready: Callable[[str, str], None], before_listening: Callable[[], object]) -> None:
        stop, reload = _event_on("SIGTERM", "SIGINT"), _event_on("SIGHUP")
        servicer = Servicer(await self._load(), self._settings)
        handlers, checks = Handlers(servicer, self._token), health.aio.HealthServicer()
        interceptors = [security.GuardReflection(self._token)] if self._token else []
        # By gRPC's default, two servers would share a port without a word.
        options = _OPTIONS | {"grpc.so_reuseport": int(self._settings.workers > 1)}
        server = grpc.aio.server(options=list(options.items()), interceptors=interceptors)
        handlers.add_to(server)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        await checks.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)

        await asyncio.to_thread(before_listening)
        metrics_address, address = self._expose_metrics(), self._listen(server)
        await server.start()
        _announce("ready", servicer.model, address=address, metrics=metrics_address)
        on_ready(servicer.model.bundle.manifest.id, address)
        reloading = asyncio.create_task(self._reload_on(reload, servicer))
        await stop.wait()

        log(logging.INFO, "draining")
        reloading.cancel()
        await checks.enter_graceful_shutdown()
        servicer.end_streams()
        await self._drain(server, handlers)
        servicer.close()
        log(logging.INFO, "stopped")

    async def _load(self) -> Model:
        settings = self._settings
        return await asyncio.to_thread(
            ServedModel.load, settings.bundle, settings.device, settings.precision, settings.runtime
        )

    def _listen(self, server: grpc.aio.Server) -> str:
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

    async def _reload_on(self, wanted: asyncio.Event, servicer: Servicer) -> None:
        while await wanted.wait():
            wanted.clear()
            await self._reload(servicer)
            gc.collect()  # A model and its batcher refer to each other, so nothing else frees the old weights.

    async def _reload(self, servicer: Servicer) -> None:
        try:
            model = await self._load()
        except Exception as error:  # Whatever is wrong with the new bundle, the old one still works.
            metrics.RELOADS.labels("failed").inc()
            cause = str(error) if isinstance(error, NcgError) else first_line(error)
            log(logging.ERROR, "reload failed", bundle=servicer.model.bundle.manifest.id, cause=cause)
            return
        old, servicer.model = servicer.model, model
        metrics.RELOADS.labels("swapped").inc()
        _announce("reloaded", model)
        await asyncio.to_thread(old.close)  # It first answers what it had accepted.

    async def _drain(self, server: grpc.aio.Server, handlers: Handlers) -> None:
        """Wait for our own calls only: a health watch never ends."""
        stopping = asyncio.create_task(server.stop(self._settings.grace))
        answered = asyncio.create_task(handlers.calls.emptied())
        await asyncio.wait([stopping, answered], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(stopping, server.stop(_FLUSH_SECONDS))


def _event_on(*names: str) -> asyncio.Event:
    event, loop = asyncio.Event(), asyncio.get_running_loop()
    for name in names:
        try:
            loop.add_signal_handler(signal.Signals[name], event.set)
        except (KeyError, NotImplementedError):  # Windows has only Ctrl-C, which asyncio handles itself.
            continue
    return event


def _announce(event: str, model: Model, **fields: object) -> None:
    served = {"bundle": model.bundle.manifest.id, "runtime": model.runtime.encoder.description}
    metrics.BUNDLE.info(served)
    log(logging.INFO, event, None, **served, process=os.getpid(), **fields)
