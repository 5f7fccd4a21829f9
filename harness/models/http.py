"""Sends a `WireRequest` and feeds the reply to its reader: the client, retries and size limits.

The vendor's SDK sends each request, with its own authentication and retries. The reply is read
here, because the SDKs put no limit on its size. Nothing here knows what a body means.
"""

import json
import os
import re
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

import anyio
import msgspec
from anyio.to_thread import run_sync

from frameweave.combinators.runtime.backoff import Backoff, pause_after, should_retry
from frameweave.frames import CallError
from frameweave.frames.errors import needs_extra
from frameweave.stores.http.bodies import read_up_to
from frameweave.stores.http.sdk import SdkEndpoint, trust_settings

from .apis import CHAT, MESSAGES, RESPONSES, Api, ReplyReader, WireRequest
from .draft import Draft
from .events import EventSplitter

if TYPE_CHECKING:
    import httpx2

MAX_EVENT_BYTES = 8 * 1024 * 1024
"""One server-sent event, or a whole reply that is not streamed."""

_CONNECT_TIMEOUT = 10
_DRAIN_TIMEOUT = 0.25
_DRAIN_CHUNKS = 4
_FIRST_PAUSE = 0.25
_SPARE_CLIENTS = 64
_PROXY_VARIABLES = [
    case(f"{kind}_proxy") for kind in ("http", "https", "all", "no") for case in (str, str.upper)
]

_METHODS = {
    CHAT: attrgetter("chat.completions.with_streaming_response.create"),
    RESPONSES: attrgetter("responses.with_streaming_response.create"),
    MESSAGES: attrgetter("messages.with_streaming_response.create"),
}
_AZURE_DEPLOYMENT = re.compile(r"(?<=/openai)/deployments/([^/]+)/?$")


class Transport:
    """How to reach one server. Raises `UsageError` if `attempts` is below 1."""

    def __init__(self, endpoint: SdkEndpoint, base_url: str, attempts: int) -> None:
        with needs_extra(endpoint.sdk.__name__):
            from . import direct
        self._direct = direct
        self._endpoint = endpoint
        self._base_url = base_url
        self._retry = Backoff(attempts=attempts, delay=_FIRST_PAUSE, max_delay=8, jitter=0)
        self._spares: deque[tuple[object, Any]] = deque(maxlen=_SPARE_CLIENTS)
        """Disconnected clients, each after the proxies and certificates that it was made under."""

    @asynccontextmanager
    async def open(self, api: Api) -> AsyncIterator["HttpSession"]:
        """Hold one HTTP client, which is ready for requests to `api`.

        Its connections close with the block. The client is kept for the next, as `Agent.run` opens
        one for each turn.
        """
        settings = [os.environ.get(name) for name in _PROXY_VARIABLES], trust_settings()
        # In a thread, as loading certificates and the SDK's lazy imports would hold up the loop.
        client = self._take_spare(settings) or await run_sync(self._make_client, api)
        try:
            yield HttpSession(self._endpoint, self._retry, client, api)
        finally:
            await self._direct.disconnect(client)
            self._spares.append((settings, client))

    def _take_spare(self, settings: object) -> Any:
        try:
            made_under, client = self._spares.pop()
        except IndexError:
            return None
        return client if made_under == settings else None

    def _make_client(self, api: Api) -> Any:
        client = self._endpoint.new_client(
            "AsyncAnthropic" if api is MESSAGES else "AsyncOpenAI",
            self._base_url,
            default_headers={"Accept-Encoding": "identity", **self._endpoint.headers},
            max_retries=self._retry.attempts - 1,
            # Keep-alive bytes defeat a read timeout, so the duplex's own is the only deadline.
            timeout=self._endpoint.httpx.Timeout(None, connect=_CONNECT_TIMEOUT),
        )
        self._direct.connect_directly(client, self._endpoint.tls)
        _METHODS[api](client)
        return client


class HttpSession:
    """An open client. Its `repr` does not show the client, and so shows no key."""

    def __init__(self, endpoint: SdkEndpoint, retry: Backoff, client: Any, api: Api) -> None:
        self._endpoint = endpoint
        self._retry = retry
        self._client = client
        self._imported = {api}

    async def exchange(self, wire: WireRequest, draft: Draft) -> None:
        """Send the request, and read its reply into the draft. Raises `CallError`.

        The SDK retries bad statuses, and obeys `Retry-After`. Attempts that it leaves are used
        here, for a reply that starts well and fails before its first word, as under overload.
        """
        if wire.api not in self._imported:
            await run_sync(_METHODS[wire.api], self._client)
            self._imported.add(wire.api)
        (client, arguments), tries = self._prepare(wire), 0
        while True:
            reader, accepted = wire.api.reader(draft), False
            try:
                with self._as_call_errors(reader):
                    async with _METHODS[wire.api](client)(**arguments) as response:
                        accepted, tries = True, tries + 1 + response.retries_taken
                        with self._as_call_errors(reader, begun=True):
                            await _read_reply(response.http_response, reader)
                if not reader.complete:
                    raise CallError(
                        "unavailable", "the connection ended before the answer did", True
                    )
                return reader.finish()
            except CallError as error:
                if not accepted or draft.started or not should_retry(self._retry, error, tries):
                    raise
            await anyio.sleep(pause_after(self._retry, tries))
            client = client.with_options(max_retries=self._retry.attempts - tries - 1)

    def _prepare(self, wire: WireRequest) -> tuple[Any, dict[str, Any]]:
        """The client to use, and the arguments of its method."""
        client, body = self._client, _as_json(wire.body)
        # Azure's classic address names the deployment, but for this API the body does.
        if wire.api is RESPONSES and (found := _AZURE_DEPLOYMENT.search(str(client.base_url))):
            client = client.with_options(base_url=found.string[: found.start()])
            body = body | {"model": found[1]}
        headers = dict(wire.headers)
        for name, value in self._endpoint.headers.items():
            if name.lower() in headers:
                headers[name] = f"{value},{headers.pop(name.lower())}"
        # `extra_body` goes out as it is, with the fields that the SDK has never heard of.
        arguments = {"model": body["model"], "stream": body["stream"], "extra_body": body}
        if wire.api is not RESPONSES:
            arguments["messages"] = []
        if wire.api is MESSAGES:
            arguments["max_tokens"] = body["max_tokens"]
        return client, arguments | {"extra_headers": headers}

    @contextmanager
    def _as_call_errors(self, reader: ReplyReader, *, begun: bool = False) -> Iterator[None]:
        """Turn what the SDK, HTTP and JSON raise into a `CallError`."""
        try:
            yield
        except self._endpoint.errors as error:
            # Once the answer is complete, a broken connection loses only the token counts.
            if not reader.complete:
                raise self._endpoint.explain(error, begun=begun) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            reason = f"{self._endpoint.address} did not reply as a chat API does: {error}"
            raise CallError("model_error", reason) from None


def _as_json(body: dict[str, Any]) -> dict[str, Any]:
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise CallError("invalid_arguments", f"the request has no JSON form: {error}") from None
    try:
        text.encode()
    except UnicodeEncodeError:
        # Half a surrogate pair, as from a file name, must not block a conversation for good.
        return cast(dict[str, Any], json.loads(text.encode(errors="replace")))
    return body


async def _read_reply(response: "httpx2.Response", reader: ReplyReader) -> None:
    if "text/event-stream" not in response.headers.get("content-type", "").lower():
        await reader.read(await _read_whole_body(response))
        return
    # With nothing to decompress, each token is spared two of httpx's generators.
    body = response.aiter_bytes() if "content-encoding" in response.headers else response.stream
    events = EventSplitter(MAX_EVENT_BYTES)
    async with aclosing(aiter(cast(Any, body))) as chunks:
        async for chunk in chunks:
            for data in events.feed(chunk):
                if await reader.read(data):
                    await _drain(chunks)
                    return


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Wait briefly for the body's end, as a connection is reused only if it was read that far."""
    with anyio.move_on_after(_DRAIN_TIMEOUT):
        for _ in range(_DRAIN_CHUNKS):
            if await anext(chunks, None) is None:
                return


async def _read_whole_body(response: "httpx2.Response") -> bytes:
    body, cut = await read_up_to(response.aiter_bytes(), MAX_EVENT_BYTES)
    if cut:
        raise CallError("model_error", f"the reply is longer than {MAX_EVENT_BYTES:,} bytes")
    return body
