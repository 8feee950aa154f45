"""Hosts and ports."""

import errno
import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from ncg_sdk.errors import ListenError


def is_loopback(host: str) -> bool:
    """By its spelling alone: what another name resolves to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def check_free(host: str, port: int) -> None:
    """Fail now, and not after the bundle has loaded. Nothing can connect to a socket that is only bound."""
    try:
        missing = []
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        for family, kind, _, _, address in found:
            try:
                with socket.socket(family, kind) as probe:
                    if os.name == "posix":  # As gRPC does, so that a restart need not wait for old connections.
                        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    probe.bind(address)
            except OSError as error:
                missing.append(error)
                # `localhost` may also name ::1 on a machine without IPv6.
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT) or len(missing) == len(found):
                    raise
    except (OSError, UnicodeError) as error:
        raise cannot_listen(host, port, getattr(error, "strerror", None) or "it is not a host name") from None


@contextmanager
def reserved(host: str, port: int) -> Iterator[int]:
    """A port, or a free one for 0, held for processes that will share it."""
    family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[-1]
    with socket.socket(family, kind) as holder:
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            holder.setsockopt(socket.SOL_SOCKET, option, 1)
        holder.bind(address)
        yield holder.getsockname()[1]


def cannot_listen(host: str, port: int, cause: str) -> ListenError:
    return ListenError(f"Cannot listen on {join(host, port)}: {cause}. Choose another port or host.")
