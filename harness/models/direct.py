"""Direct connections to a model server, made with aiohttp.

httpx's own transport parses in Python and yields to the loop for each read, which costs more than
all the rest of a streamed token. Redirects, cookies, compression and proxies stay with httpx.
The SDKs' aiohttp transport is not used, as it drops what came just before a connection broke.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator
from functools import partial
from io import BytesIO
from types import SimpleNamespace
from typing import Any

import aiohttp
import httpx2
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

_IDLE_SECONDS = 5
_STALE_SECONDS = 1
"""A kept connection that ends this soon after a request was already being closed."""
_HEADER_BYTES = 100 * 1024
_HEADERS = 256
_READ_AHEAD = 64 * 1024
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
_FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError)


def connect_directly(sdk_client: Any, tls: ssl.SSLContext) -> None:
    """Have an SDK's new client use aiohttp for the requests that go through no proxy."""
    # Given as an argument, a transport would turn off the environment's proxies.
    sdk_client._client._transport = _DirectTransport(tls)


async def disconnect(sdk_client: Any) -> None:
    """Close a client's connections and drop its cookies. It can then serve any event loop."""
    http = sdk_client._client
    http.cookies.clear()
    for transport in filter(None, (http._transport, *http._mounts.values())):
        await transport.aclose()


class _DirectTransport(httpx2.AsyncBaseTransport):
    """A pool of connections. Of a request's timeouts it applies only the one for connecting."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        """By whether they keep their connections."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """Send the request, and return once the headers have come. Raises httpx's errors."""
        try:
            response = await self._send_past_stale(request)
        except aiohttp.ConnectionTimeoutError:
            raise httpx2.ConnectTimeout("connecting timed out") from None
        except aiohttp.ClientConnectorError as error:
            raise httpx2.ConnectError(str(error.os_error)) from None
        except _FAILURES as error:
            raise httpx2.ReadError(_reason(error)) from None
        return httpx2.Response(
            response.status, headers=response.raw_headers, stream=_Body(response)
        )

    async def aclose(self) -> None:
        """Close every connection."""
        sessions, self._sessions = self._sessions, {}
        for session in sessions.values():
            await session.close()

    async def _send_past_stale(self, request: httpx2.Request) -> aiohttp.ClientResponse:
        """Send once more, on a new connection, if the server was closing the kept one.

        Any server may close an idle connection, and llama.cpp does so just after each stream.
        """
        reuse = SimpleNamespace(at=None)
        try:
            return await self._send(request, pooled=True, reuse=reuse)
        except aiohttp.ClientConnectionError:
            if reuse.at is None or time.monotonic() - reuse.at >= _STALE_SECONDS:
                raise
        return await self._send(request, pooled=False, reuse=reuse)

    async def _send(
        self, request: httpx2.Request, *, pooled: bool, reuse: SimpleNamespace
    ) -> aiohttp.ClientResponse:
        if pooled not in self._sessions:
            self._sessions[pooled] = self._new_session(pooled)
        url = request.url
        return await self._sessions[pooled].request(
            request.method,
            URL(f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}", encoded=True),
            headers=request.headers.multi_items(),
            # As a file, a large body is written in pieces and does not hold up the loop.
            data=BytesIO(body) if (body := await request.aread()) else None,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=request.extensions["timeout"]["connect"]),
            trace_request_ctx=reuse,
        )

    def _new_session(self, pooled: bool) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            ssl=self._tls,
            limit=0,
            force_close=not pooled,
            keepalive_timeout=_IDLE_SECONDS if pooled else None,
            # The system's resolver, for each connection, whatever else is installed.
            resolver=aiohttp.ThreadedResolver(),
            use_dns_cache=False,
            socket_factory=_new_socket,
        )
        loop = asyncio.get_running_loop()
        connector._factory = partial(_Protocol, loop=loop)  # type: ignore[assignment]
        return aiohttp.ClientSession(
            connector=connector,
            trace_configs=[_NOTE_REUSE],
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=_READ_AHEAD,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
            max_headers=_HEADERS,
        )


class _Protocol(ResponseHandler):
    """Relies on aiohttp's `_factory`, `_payload` and `_reading_paused`. Tests fail if one goes."""

    def resume_reading(self, resume_parser: bool = True) -> None:
        """The body's reader asks after every chunk, and aiohttp would run its parser each time."""
        if self._reading_paused:
            super().resume_reading(resume_parser)

    def close(self) -> None:
        """Hang up at once. Saying goodbye in TLS waits 30 s for a stuck server, past our block."""
        self.abort()

    def connection_lost(self, exc: BaseException | None) -> None:
        """After a malformed chunk aiohttp hangs up, but does not tell the body's reader."""
        body = self._payload
        super().connection_lost(exc)
        if body is not None and not body.is_eof():
            body.set_exception(aiohttp.ClientPayloadError())


async def _note_reuse(_session: object, trace: SimpleNamespace, _details: object) -> None:
    trace.trace_request_ctx.at = time.monotonic()


_NOTE_REUSE = aiohttp.TraceConfig()
_NOTE_REUSE.on_connection_reuseconn.append(_note_reuse)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while chunk := await content.readany():
                yield chunk
        except _FAILURES as error:
            # aiohttp raises ahead of the bytes that it holds, which may be the end of the answer.
            content.set_exception(None)  # type: ignore[arg-type]
            if chunk := content.read_nowait():
                yield chunk
            raise httpx2.ReadError(_reason(error)) from None

    async def aclose(self) -> None:
        self._response.release()  # This closes a connection that was not read to its end.


def _reason(error: Exception) -> str:
    """Without the request, which some of aiohttp's errors quote."""
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the reply broke off"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "the server hung up"
    return " ".join(str(getattr(error, "message", error)).split()) or type(error).__name__


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """With keep-alive probes, or a gateway may drop the connection while a model thinks."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):  # Each system has its own few.
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock
