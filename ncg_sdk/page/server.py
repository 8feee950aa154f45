"""HTTP for the page: on loopback, for its own origin only, and within fixed memory."""

import logging
import re
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from pathlib import PurePath
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

import msgspec

from ncg_sdk.errors import NcgError, first_line
from ncg_sdk.model import Model
from ncg_sdk.page.api import MAX_UPLOAD_BYTES, Api, ForgottenError
from ncg_sdk.page.views import Json
from ncg_sdk.text import printable

MAX_CONNECTIONS = 64
MAX_JSON_BYTES = 256 * 2**10

# Any port will do, so that an SSH tunnel works. A name that merely resolves to loopback will not (DNS rebinding).
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
_JSON, _BYTES = "application/json", "application/octet-stream"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Route(NamedTuple):
    """Another site cannot send either content type without a preflight, which we never grant."""

    answer: Callable[[Api, bytes], Json]
    content_type: str = _JSON
    max_bytes: int = MAX_JSON_BYTES


_ROUTES = {
    "/api/about": _Route(Api.about),
    "/api/look": _Route(Api.look, _BYTES, MAX_UPLOAD_BYTES),
    "/api/reason": _Route(Api.reason),
    "/api/search": _Route(Api.search),
}


class _Refusal(Exception):
    def __init__(self, code: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.code = code


class PageServer(ThreadingTCPServer):
    """Listens at once; `serve_forever` answers. Port 0 takes any free one. `options` are those of `predict`."""

    allow_reuse_address = sys.platform != "win32"  # There it would share a port that is in use.
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, model: Model, port: int = 0, **options: Any) -> None:
        self.api = Api(model, **options)
        self.files = {
            f"/{file.name}": file.read_bytes() for file in resources.files(__package__).joinpath("static").iterdir()
        }
        self.upload_turn = threading.Lock()
        self._connections = threading.Semaphore(MAX_CONNECTIONS)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise NcgError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/"

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError):  # The browser has moved on.
                super().finish_request(request, client_address)
        finally:
            self._connections.release()


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._respond(self._file)

    def do_POST(self) -> None:
        self._respond(self._call)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: the page shows its own errors."""

    def _respond(self, handle: Callable[[], tuple[str, bytes]]) -> None:
        try:
            self._check_origin()
            code, (content_type, body) = HTTPStatus.OK, handle()
        except TimeoutError, ConnectionError:
            raise
        except Exception as error:
            code, message = _explain(error)
            content_type, body = _JSON, msgspec.json.encode({"error": printable(message)})
        self.send_response(code)
        for name, value in {"Content-Type": content_type, "Content-Length": str(len(body)), **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _check_origin(self) -> None:
        host = self.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host) or self.headers.get("Origin") not in (None, f"http://{host}"):
            raise _Refusal(HTTPStatus.FORBIDDEN, f"Only this server's own page may call it. Open {self.server.url}")

    def _file(self) -> tuple[str, bytes]:
        path = self.path.partition("?")[0]
        name = "/index.html" if path == "/" else path
        if name not in self.server.files:
            raise _Refusal(HTTPStatus.NOT_FOUND, f"There is no such page. Open {self.server.url}")
        return f"{_TYPES[PurePath(name).suffix]}; charset=utf-8", self.server.files[name]

    def _call(self) -> tuple[str, bytes]:
        if (route := _ROUTES.get(self.path)) is None:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such call. Reload the page.")
        if self.headers.get_content_type() != route.content_type:
            raise _Refusal(
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"The body has the wrong type. Send {route.content_type}."
            )
        if not re.fullmatch("[0-9]{1,18}", length := self.headers.get("Content-Length", "")):
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "The body has no length. Send Content-Length.")
        if int(length) > route.max_bytes:
            raise _Refusal(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The body is over {route.max_bytes:,} bytes. Send less."
            )
        # Only one photo at a time is in memory, however many are sent.
        with self.server.upload_turn if route.content_type == _BYTES else nullcontext():
            return _JSON, msgspec.json.encode(route.answer(self.server.api, self.rfile.read(int(length))))


def _explain(error: Exception) -> tuple[HTTPStatus, str]:
    if isinstance(error, _Refusal):
        return error.code, str(error)
    if isinstance(error, NcgError):
        return HTTPStatus.GONE if isinstance(error, ForgottenError) else HTTPStatus.BAD_REQUEST, str(error)
    if isinstance(error, msgspec.DecodeError | RecursionError | UnicodeError):
        return HTTPStatus.BAD_REQUEST, f"The request is malformed ({first_line(error)}). Reload the page."
    logging.getLogger(__name__).error("A request failed.", exc_info=error)
    return HTTPStatus.INTERNAL_SERVER_ERROR, "The server failed. Its terminal shows why."
