"""Who may call a server: TLS, client certificates and a bearer token."""

import hmac
import logging
import os
import re
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import grpc

from ncg_sdk.errors import AccessError, ListenError, first_line
from ncg_sdk.service.addresses import is_loopback
from ncg_sdk.service.logs import log
from ncg_sdk.service.settings import Settings

Metadata = Iterable[tuple[str, str | bytes]]

_TOKEN = re.compile(r"[!-~]+")  # What a header can carry.


def bearer(token: str) -> str:
    """The value of the `authorization` header."""
    if not _TOKEN.fullmatch(token := token.strip()):
        raise AccessError("The token is empty, or is not one word of ASCII. Make one with `openssl rand -hex 32`.")
    return f"Bearer {token}"


class Token:
    """Admits everyone if no token was set."""

    def __init__(self, settings: Settings) -> None:
        token = settings.token_file.read_text("latin-1") if settings.token_file else os.environ.get("NCG_TOKEN")
        self._expected = None if token is None else bearer(token).encode()

    def __bool__(self) -> bool:
        return self._expected is not None

    def check(self, metadata: Metadata) -> None:
        if self._expected is None:
            return
        given = str(dict(metadata).get("authorization", ""))
        if not hmac.compare_digest(given.encode(errors="replace"), self._expected):
            raise AccessError("The token is missing or wrong. Send the server's as `authorization: Bearer TOKEN`.")


def check_exposure(settings: Settings, token: Token) -> None:
    if is_loopback(settings.host):
        return
    if not (token or settings.tls_client_ca or settings.allow_unauthenticated):
        raise ListenError(
            f"Anyone who can reach {settings.host!r} could use the server. "
            "Give --token-file or --tls-client-ca, or accept that with --allow-unauthenticated."
        )
    if not settings.tls_cert:
        log(logging.WARNING, "unencrypted", advice="Images and tokens cross the network as they are. Give --tls-cert.")


def server_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise ListenError("TLS needs the server's certificate and its key. Give both --tls-cert and --tls-key.")
    check_pem(cert, key, client_ca)
    return grpc.ssl_server_credentials(
        [(key.read_bytes(), cert.read_bytes())],
        root_certificates=client_ca.read_bytes() if client_ca else None,
        require_client_auth=client_ca is not None,
    )


def check_pem(cert: Path | None, key: Path | None, authority: Path | None) -> None:
    """gRPC would report a bad file as a port that cannot be bound, or a server that cannot be reached."""

    def encrypted() -> NoReturn:
        raise ssl.SSLError("the key has a password")

    context, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), [file for file in (cert, key, authority) if file]
    if pipe := next(filter(Path.is_fifo, files), None):
        raise AccessError(f"Cannot use {pipe} for TLS: it is a pipe, and is needed more than once. Give a file.")
    try:
        if cert:
            context.load_cert_chain(cert, key, encrypted)
        if authority:
            context.load_verify_locations(authority)
    except OSError as error:
        names = ", ".join(map(str, files))
        raise AccessError(
            f"Cannot use {names} for TLS: {first_line(error)}. Give PEM certificates, and a key that matches."
        ) from None
