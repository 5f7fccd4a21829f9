"""Serves the live page on loopback, to whoever knows the secret in its address."""

import json
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl

from frameweave.combinators.topology.render.html import stylesheet
from frameweave.frames import UsageError

from .history import ScanHistory
from .view import Choices, render

# Any port goes with these, as an SSH tunnel may change it. Another name means DNS rebinding.
_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextmanager
def serving(history: ScanHistory, title: str, port: int, interval: float) -> Iterator[str]:
    """Serve from other threads, and yield the address. Raises `UsageError` for a bad port."""
    try:
        server = _PageServer(history, title, port, interval)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on port {port}: {error}") from None
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{server.secret}/"
        finally:
            server.shutdown()


class _PageServer(ThreadingHTTPServer):
    def __init__(self, history: ScanHistory, title: str, port: int, interval: float) -> None:
        super().__init__(("127.0.0.1", port), _PageHandler)
        self.secret = secrets.token_urlsafe(24)
        self._history = history
        self._settings = {"title": title, "interval": interval}
        read = files(__package__).joinpath
        self.files = {
            "": ("text/html", read("live.html").read_text("utf-8")),
            "live.css": ("text/css", stylesheet() + read("live.css").read_text("utf-8")),
            "live.js": ("text/javascript", read("live.js").read_text("utf-8")),
        }

    def view(self, query: dict[str, str]) -> str:
        """The parts of the page as JSON."""
        moment = self._history.at(int(query["at"]) if "at" in query else None)
        opened = frozenset(query.get("open", "").split("."))
        choices = Choices(query.get("filter", "").strip(), query.get("flow", ""), opened)
        state = {"serial": moment.serial, "status": moment.status, "parts": render(moment, choices)}
        return json.dumps({**self._settings, **state})

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A browser may leave at any time.
            super().handle_error(request, client_address)


class _PageHandler(BaseHTTPRequestHandler):
    server: _PageServer
    timeout = 5

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        secret, slash, name = path[1:].partition("/")
        if self.headers.get("Host", "").partition(":")[0].lower() not in _HOSTS:
            self._refuse(HTTPStatus.FORBIDDEN, "Open this page at 127.0.0.1 or localhost.")
        elif not slash or not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            self._refuse(HTTPStatus.NOT_FOUND, "Open the whole address that the command printed.")
        elif name in self.server.files:
            self._send(HTTPStatus.OK, *self.server.files[name])
        elif name == "view":
            self._send_view(dict(parse_qsl(query)))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _send_view(self, query: dict[str, str]) -> None:
        if len(at := query.get("at", "0")) > 18 or not at.isdecimal():
            self._refuse(HTTPStatus.BAD_REQUEST, "at= takes the number of a scan.")
        else:
            self._send(HTTPStatus.OK, "application/json", self.server.view(query))

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, "text/plain", reason)

    def _send(self, status: HTTPStatus, media_type: str, content: str) -> None:
        body = content.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: each request's line holds the secret."""
