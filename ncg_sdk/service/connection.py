"""How a client reaches its servers, and what their failures mean."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, TypedDict

import grpc

from ncg_sdk.errors import AccessError, DeadlineError, NcgError, ServerError, UnavailableError
from ncg_sdk.service import wire
from ncg_sdk.service.addresses import is_loopback
from ncg_sdk.service.security import check_pem

File = str | os.PathLike[str]

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    "grpc.enable_retries": 0,  # Ours move between replicas, and need no second copy of the image.
    "grpc.use_local_subchannel_pool": 1,  # A new client does not inherit another's wait to reconnect.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    # A replica that stops answering, without closing its connections, is given up after about 20 s.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
}


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, the usual authorities are trusted. `cert` and `key` are for mutual TLS."""

    ca: File | None = None
    cert: File | None = None
    key: File | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        ca, cert, key = (Path(file) if file else None for file in (self.ca, self.cert, self.key))
        if bool(cert) != bool(key):
            raise AccessError("Mutual TLS needs the client's certificate and its key. Give both cert and key.")
        check_pem(cert, key, ca)
        return grpc.ssl_channel_credentials(*(file.read_bytes() if file else None for file in (ca, key, cert)))


class ConnectOptions(TypedDict, total=False):
    """The keywords of `connect`, with the meanings and defaults of `Connection`."""

    timeout: float | None
    retries: int
    wait_if_busy: bool
    token: str | None
    tls: Tls | None


@dataclass(frozen=True)
class Connection:
    timeout: float | None = 60  # Seconds for one image, retries included.
    retries: int = 5  # Further rounds of the replicas when none can be reached: about a second in all.
    wait_if_busy: bool = True  # Whether a full queue is tried again until the timeout, or raised.
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None

    def open(self, address: str, api: ModuleType) -> Any:
        """A channel of `grpc` or of `grpc.aio`. It connects on first use."""
        parts = _ADDRESS.fullmatch(address)
        if not parts or not 0 < int(parts["port"]) < 2**16:
            raise NcgError(f"{address!r} is not a server's address. Write HOST:PORT, as in localhost:50051.")
        by_proxy = not is_loopback(parts["ipv6"] or parts["host"])
        options = [*_OPTIONS.items(), ("grpc.enable_http_proxy", int(by_proxy))]
        if self.tls:
            return api.secure_channel(address, self.tls.credentials(), options)
        return api.insecure_channel(address, options)


def replica_addresses(address: str | Sequence[str]) -> list[str]:
    given = address.split(",") if isinstance(address, str) else address
    return [part.strip() for part in given] or [""]


def explain(failure: grpc.RpcError, address: str) -> NcgError:
    """The error that the server raised, or else what kept the call from it."""
    code, details = failure.code(), failure.details() or ""
    trailers: Any = failure.trailing_metadata() or ()
    if kind := next((value for key, value in trailers if key == wire.KIND_TRAILER), None):
        return wire.error_class(kind)(details)
    # A stopping or swamped server cancels calls that it has received and not yet begun.
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        cause = " ".join(re.split("last error: |remote host: ", details)[-1].split())[:200]
        return UnavailableError(
            f"Cannot reach a server at {address} ({cause}). Start one with `ncg serve`, or check the address and TLS."
        )
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return DeadlineError(f"The server at {address} did not answer in time. Allow a longer timeout.")
    return ServerError(f"The call to {address} failed with {code.name} ({details}). Check that it is `ncg serve`.")
