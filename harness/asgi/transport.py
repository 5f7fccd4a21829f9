"""Bodies in and out: a bounded read, JSON, and a stream of server-sent events."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing, suppress

import anyio
import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from frameweave.frames import CallError
from frameweave.stores.http.bodies import read_up_to

KEEP_ALIVE = 15.0
"""Seconds between comments in a stream. Proxies close a connection that is silent for long."""

_PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def require_json(request: Request) -> None:
    """Raise `CallError` unless the request is marked as JSON.

    A form on another site can post with the user's cookies, but not with this type.
    """
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise CallError("unsupported_media_type", "the Content-Type must be application/json")


async def read_body(request: Request, limit: int) -> bytes:
    """Raises `CallError` for a body that is not marked as JSON, or as soon as it is too large."""
    require_json(request)
    body, cut = await read_up_to(request.stream(), limit)
    if cut:
        raise CallError("too_large", f"the body may take at most {limit:,} bytes")
    return body


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """A reply that no cache may keep, since the same address serves every tenant."""
    headers = {**_PRIVATE, **(headers or {})}
    return Response(msgspec.json.encode(value), status, headers, "application/json")


class EventStream(Response):
    """Sends `events`, and closes them when the client goes.

    A stream that the server's shutdown cuts short is left unfinished, so that the client sees a
    broken connection and not a whole answer.
    """

    media_type = "text/event-stream"

    def __init__(
        self, events: AsyncGenerator[bytes, None], headers: Iterable[tuple[str, str]]
    ) -> None:
        self._events = events
        self.status_code = 200
        self.init_headers({**_PRIVATE, "x-accel-buffering": "no", **dict(headers)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes, more: bool = True) -> None:
            with suppress(OSError):  # The client has gone, which `watch` is about to learn.
                await send({"type": "http.response.body", "body": body, "more_body": more})

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()

        async def keep_alive() -> None:
            while True:
                await anyio.sleep(KEEP_ALIVE)
                await write(b":\n\n")

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with aclosing(self._events), anyio.create_task_group() as group:
            group.start_soon(watch)
            group.start_soon(keep_alive)
            async for chunk in self._events:
                await write(chunk)
            group.cancel_scope.cancel()
        await write(b"", more=False)
