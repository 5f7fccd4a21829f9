"""What the adapters for model servers share: keys, the client's life, and bounded reading.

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
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Unpack, cast
from urllib.parse import urlsplit

import anyio
import msgspec
from anyio.to_thread import run_sync

from frameweave.combinators import Call
from frameweave.frames import CallError, ModelCall, UsageError
from frameweave.frames.checks import check_count
from frameweave.frames.errors import needs_extra

from .base import Model, ModelOptions
from .draft import Draft
from .failures import ServerError, cut_short
from .prompts import plain_name, show_schema

if TYPE_CHECKING:
    import httpx2

MAX_EVENT_BYTES = 8 * 1024 * 1024
"""One server-sent event, or a whole reply that is not streamed."""

MAX_ERROR_BYTES = 64 * 1024
MAX_ERROR_SHOWN = 600

_CONNECT_TIMEOUT = 10
_DRAIN_TIMEOUT = 0.25
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8


class Reader(Protocol):
    """Writes one server reply into a draft."""

    async def read(self, data: str | bytes) -> bool:
        """Take one event, or a whole reply. Returns whether it was the last."""

    @property
    def complete(self) -> bool:
        """Whether the answer is whole, even if nothing more comes."""

    def finish(self) -> None: ...


class Session:
    """What one connection holds. Its `repr` shows no client, and so no key."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.learned: set[str] = set()


class HttpModel(Model):
    """A model behind an HTTP API. Nothing is sent before the first call.

    Args:
        model: the server's name for it.
        base_url: the default is the SDK's environment variable, and then the vendor's own server.
        api_key: the default is the SDK's environment variable. A local server needs none.
        headers: sent with every request. Their values are kept as secret as the key.
        attempts: how often a request is tried that is throttled, or fails before its answer starts.
    """

    _sdk_name: ClassVar[str]
    _client_class: ClassVar[str]
    _default_url: ClassVar[str]
    _path: ClassVar[str]
    """A pattern for what the SDK adds to the base URL, which people often write themselves."""
    _reader: Callable[[Draft], Reader]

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
        url = base_url or os.environ.get(f"{prefix}_BASE_URL") or self._default_url
        self._address = _check_url(url)
        self._base_url = re.sub(f"(?<!/)(?:{self._path})?/*$", "", url)
        self._api_key = _check_header("the key", api_key or os.environ.get(f"{prefix}_API_KEY", ""))
        if not self._api_key and self._base_url == self._default_url:
            raise UsageError(f"{model} needs a key in {prefix}_API_KEY, or another base URL")
        self._headers = {k: _check_header(f"the header {k}", v) for k, v in (headers or {}).items()}
        self._attempts = check_count("attempts", attempts)
        options.setdefault("name", model)
        super().__init__(**options)
        with needs_extra(self._sdk_name):
            self._sdk: Any = import_module(self._sdk_name)

    async def _converse(self, request: ModelCall, draft: Draft, session: Session) -> None:
        """Write the request's body, and `_exchange` it."""
        raise NotImplementedError

    def _post(self, client: Any, body: dict[str, Any]) -> AbstractAsyncContextManager[Any]:
        """The SDK's streaming response to this body."""
        raise NotImplementedError

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        # In a thread, as loading certificates would hold up the event loop.
        async with await run_sync(self._make_client) as client:
            yield Session(client)

    def _make_client(self) -> Any:
        import httpx2

        client = getattr(self._sdk, self._client_class)(
            base_url=self._base_url,
            api_key=self._api_key or "none",
            default_headers={"Accept-Encoding": "identity", **self._headers},
            max_retries=self._attempts - 1,
            # Keep-alive bytes defeat a read timeout, so the duplex's own is the only deadline.
            timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT),
            http_client=self._sdk.DefaultAsyncHttpxClient(
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
                event_hooks={"response": [_screen_error]},
            ),
        )
        self._warm_up(client)
        return client

    def _warm_up(self, client: Any) -> None:
        """Touch what the SDK imports on first use, while still off the event loop."""

    async def _generate(self, request: ModelCall, draft: Draft, call: Call) -> None:
        draft.aliases = {plain_name(tool.name): tool.name for tool in request.tools}
        try:
            await self._converse(show_schema(request), draft, call.state)
        except CallError as error:
            # Servers quote the key that they refuse. It goes before the message is cut.
            message = self._without_secrets(error.message)[:MAX_ERROR_SHOWN]
            raise CallError(error.code, f"{self.model}: {message}", error.retryable) from None

    async def _exchange(self, client: Any, body: dict[str, Any], draft: Draft) -> None:
        """The SDK tries until the status is good. The tries it leaves are for a reply that then
        fails before its first word, as that of an overloaded server does.
        """
        body, tries = _as_json(body), 0
        while True:
            reader, accepted = self._reader(draft), False
            try:
                with self._explained(reader):
                    async with self._post(client, body) as response:
                        accepted, tries = True, tries + 1 + response.retries_taken
                        await _read_reply(response.http_response, reader)
                if not reader.complete:
                    raise cut_short()
                return reader.finish()
            except CallError as error:
                if not (accepted and error.retryable) or draft.started or tries >= self._attempts:
                    raise
            await anyio.sleep(min(_FIRST_PAUSE * 2 ** (tries - 1), _LONGEST_PAUSE))
            client = client.with_options(max_retries=self._attempts - tries - 1)

    @contextmanager
    def _explained(self, reader: Reader) -> Iterator[None]:
        """Turn what the SDK, HTTP and JSON raise into a `CallError`."""
        import httpx2

        try:
            yield
        except self._sdk.APIStatusError as error:
            raise ServerError(error.response.text, error.status_code) from None
        except httpx2.SSEError as error:
            raise CallError("model_error", str(error)) from None
        except (self._sdk.APIConnectionError, httpx2.RequestError, OSError) as error:
            # What is lost after the last word is at most the count of tokens.
            if not reader.complete:
                cause = error.__cause__ or error
                reason = f"no answer from {self._address}: {str(cause) or type(cause).__name__}"
                raise CallError("unavailable", reason, retryable=True) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            reason = f"{self._address} did not reply as a chat API does: {error}"
            raise CallError("model_error", reason) from None

    def _without_secrets(self, text: str) -> str:
        for secret in filter(None, (self._api_key, *self._headers.values())):
            token = re.escape(secret.removeprefix("Bearer "))
            text = re.sub(token if len(secret) > 7 else rf"(?<!\w){token}(?!\w)", "[key]", text)
        return text


def _check_url(url: str) -> str:
    """Returns its host and port. No message here repeats the URL, which may hold a secret."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except (ValueError, AttributeError):
        valid = False
    if not valid:
        raise UsageError("the base URL must be like http://localhost:11434/v1")
    if "@" in parts.netloc or parts.query:
        raise UsageError("the base URL gets logged, so it takes no password or query: use a key")
    return parts.netloc


def _check_header(what: str, value: str) -> str:
    """HTTP libraries quote a value that they refuse, so it must never reach them."""
    if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
        raise UsageError(f"{what} must be one line of ASCII text")
    return value.strip()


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


async def _screen_error(response: "httpx2.Response") -> None:
    """Read a failure's body before the SDK does, up to a limit."""
    import httpx2

    if response.is_success:
        return
    body = b""
    stream = cast(httpx2.AsyncByteStream, response.stream)
    async with aclosing(stream):
        async for chunk in stream:
            body += chunk
            if len(body) > MAX_ERROR_BYTES:
                break
    response.stream = httpx2.ByteStream(body[:MAX_ERROR_BYTES])
    if b"insufficient_quota" in body:
        response.headers["x-should-retry"] = "false"  # It comes as 429, and waiting does not help.


async def _read_reply(response: "httpx2.Response", reader: Reader) -> None:
    import httpx2

    if "text/event-stream" not in response.headers.get("content-type", "").lower():
        await reader.read(await _whole(response))
        return
    response.encoding = "utf-8"
    source = aiter(httpx2.EventSource(response, MAX_EVENT_BYTES))
    async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], source)) as events:
        async for event in events:
            if event.data and await reader.read(event.data):
                break
        # A connection is used again only if it was read to its end.
        with anyio.move_on_after(_DRAIN_TIMEOUT), suppress(httpx2.SSEError):
            await anext(events, None)


async def _whole(response: "httpx2.Response") -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_EVENT_BYTES:
            raise CallError("model_error", f"the reply is longer than {MAX_EVENT_BYTES:,} bytes")
    return bytes(body)
