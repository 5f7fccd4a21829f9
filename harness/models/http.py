"""What the adapters for model servers share: the client's lifetime, retries and bounded reading.

The vendor's SDK sends each request, with its own authentication and retries. The reply is read
here, because the SDKs put no limit on its size.
"""

import json
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    aclosing,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Unpack, cast
from urllib.parse import urlsplit

import anyio
import msgspec
from anyio.to_thread import run_sync

from frameweave.combinators import Call
from frameweave.combinators.runtime.backoff import Backoff, pause_after, should_retry
from frameweave.frames import CallError, ModelCall, UsageError
from frameweave.stores.http.sdk import SdkEndpoint

from .base import Model, ModelOptions
from .draft import Draft
from .prompts import plain_name, show_schema

if TYPE_CHECKING:
    import httpx2

MAX_EVENT_BYTES = 8 * 1024 * 1024
"""One server-sent event, or a whole reply that is not streamed."""

_CONNECT_TIMEOUT = 10
_DRAIN_TIMEOUT = 0.25
_FIRST_PAUSE = 0.25


class ReplyReader(Protocol):
    """Writes one server reply into a draft."""

    async def read(self, data: str | bytes) -> bool:
        """Take one event (text) or a whole reply (bytes), and return whether it was the last.

        Raises `CallError` for the server's error or a passed limit, and `msgspec.DecodeError` for
        data in an unknown form.
        """

    @property
    def complete(self) -> bool:
        """Whether the answer is whole, even if nothing more comes."""

    def finish(self) -> None:
        """Move what was held back, such as tool calls, into the draft."""


class ModelSession:
    """The state of one open connection. Its `repr` shows no client, and so no key."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.workarounds: set[str] = set()


class HttpModel(Model):
    """A model behind an HTTP API. Nothing is sent before the first call.

    Args:
        model: the server's name for it.
        base_url: the default is the SDK's environment variable, and then the vendor's own server.
        api_key: the default is the SDK's environment variable. A local server needs none.
        headers: sent with every request. Their values are kept as secret as the key.
        attempts: tries in all, for a request that is throttled or fails before its answer starts.

    Raises:
        UsageError: an option cannot work, or the vendor's own server is given no key.
        MissingExtraError: the vendor's SDK is not installed.
    """

    _sdk_name: ClassVar[str]
    _client_class: ClassVar[str]
    _default_url: ClassVar[str]
    _path: ClassVar[str]
    """A pattern for what the SDK adds to the base URL, which people often write themselves."""
    _reader: Callable[[Draft], ReplyReader]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        attempts: int = 3,
        **options: Unpack[ModelOptions],
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise UsageError(f"model must be the server's name for a model, not {model!r}")
        prefix = self._sdk_name.upper()
        self.model = model
        self._retry = Backoff(attempts=attempts, delay=_FIRST_PAUSE, max_delay=8, jitter=0)
        url = base_url or os.environ.get(f"{prefix}_BASE_URL") or self._default_url
        self._endpoint = SdkEndpoint(self._sdk_name, url, api_key, headers)
        if "@" in urlsplit(url).netloc or urlsplit(url).query:
            raise UsageError("the base URL is logged, so it takes no password or query: use a key")
        self._base_url = re.sub(f"(?<!/)(?:{self._path})?/*$", "", url)
        if not self._endpoint.key and self._base_url == self._default_url:
            raise UsageError(f"{model} needs a key in {prefix}_API_KEY, or another base URL")
        options.setdefault("name", model)
        super().__init__(**options)

    async def _converse(self, request: ModelCall, draft: Draft, session: ModelSession) -> None:
        """Build the request's body, and pass it to `_exchange`."""
        raise NotImplementedError

    def _post(self, client: Any, body: dict[str, Any]) -> AbstractAsyncContextManager[Any]:
        """The SDK's streaming response to this body."""
        raise NotImplementedError

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        """Hold one HTTP client while a connection is open, and close it afterwards."""
        # In a thread, as loading certificates would hold up the event loop.
        async with await run_sync(self._make_client) as client:
            yield ModelSession(client)

    def _make_client(self) -> Any:
        client = self._endpoint.new_client(
            self._client_class,
            self._base_url,
            default_headers={"Accept-Encoding": "identity", **self._endpoint.headers},
            max_retries=self._retry.attempts - 1,
            # Keep-alive bytes defeat a read timeout, so the duplex's own is the only deadline.
            timeout=self._endpoint.httpx.Timeout(None, connect=_CONNECT_TIMEOUT),
        )
        self._warm_up(client)
        return client

    def _warm_up(self, client: Any) -> None:
        """Trigger the SDK's lazy imports, while still off the event loop."""

    async def _generate(self, request: ModelCall, draft: Draft, call: Call) -> None:
        draft.aliases = {plain_name(tool.name): tool.name for tool in request.tools}
        try:
            await self._converse(show_schema(request), draft, call.state)
        except CallError as error:
            raise self._endpoint.redacted(self.model, error) from None

    async def _exchange(self, client: Any, body: dict[str, Any], draft: Draft) -> None:
        """Send the request, and read its reply into the draft.

        The SDK retries bad statuses, and obeys `Retry-After`. Attempts that it leaves are used
        here, for a reply that starts well and fails before its first word, as under overload.
        """
        body, tries = _as_json(body), 0
        while True:
            reader, accepted = self._reader(draft), False
            try:
                with self._as_call_errors(reader):
                    async with self._post(client, body) as response:
                        accepted, tries = True, tries + 1 + response.retries_taken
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

    @contextmanager
    def _as_call_errors(self, reader: ReplyReader) -> Iterator[None]:
        """Turn what the SDK, HTTP and JSON raise into a `CallError`."""
        try:
            yield
        except self._endpoint.httpx.SSEError as error:
            raise CallError("model_error", str(error)) from None
        except self._endpoint.errors as error:
            # Once the answer is complete, a broken connection loses only the token counts.
            if not reader.complete:
                raise self._endpoint.explain(error) from None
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
    import httpx2

    if "text/event-stream" not in response.headers.get("content-type", "").lower():
        await reader.read(await _read_whole_body(response))
        return
    response.encoding = "utf-8"
    source = aiter(httpx2.EventSource(response, MAX_EVENT_BYTES))
    async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], source)) as events:
        async for event in events:
            if event.data and await reader.read(event.data):
                break
        # A connection is reused only if it was read to its end.
        with anyio.move_on_after(_DRAIN_TIMEOUT), suppress(httpx2.SSEError):
            await anext(events, None)


async def _read_whole_body(response: "httpx2.Response") -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_EVENT_BYTES:
            raise CallError("model_error", f"the reply is longer than {MAX_EVENT_BYTES:,} bytes")
    return bytes(body)
