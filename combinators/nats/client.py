"""A connection through the official NATS client, shared by remote calls and durable edges."""

import asyncio
import inspect
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio

from frameweave.frames import CallError, Frame, Start, UsageError, WrongTypeError, decode, encode
from frameweave.frames.errors import needs_extra

from ..runtime.tasks import Tasks, log

with needs_extra("nats"):
    from nats.aio.client import Client
    from nats.aio.msg import Msg as Msg
    from nats.errors import Error

NatsError = Error
T = TypeVar("T")

OVERHEAD = 512
"""Bytes of each message that are kept for our headers. The server counts them as payload."""

MAX_SUBJECT = 200

_SUBJECT = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)
_SCHEMES = ("nats://", "tls://", "ws://", "wss://")
_OPTIONS = frozenset(inspect.signature(Client.connect).parameters) - {"self", "servers"}
# A host should outlast any outage, and notice a silent one within half a minute.
_DEFAULTS = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.25, "ping_interval": 10}
_CLOSE_TIMEOUT = 2.0
_CANCEL_INTERVAL = 0.01


class Address:
    """Validated servers, subject and client options. Its `repr` never shows a credential.

    Raises `UsageError` for a bad URL, subject or option name, and `WrongTypeError` for non-strings.
    """

    def __init__(self, url: str, subject: str, options: Mapping[str, Any]) -> None:
        if not isinstance(url, str) or not isinstance(subject, str):
            raise WrongTypeError("url and subject must be strings")
        self.servers = [server.strip() for server in url.split(",")]
        if not all(s.startswith(_SCHEMES) and s not in _SCHEMES for s in self.servers):
            raise UsageError("a NATS address looks like nats://HOST:PORT, or tls://HOST:PORT")
        if len(subject) > MAX_SUBJECT or not _SUBJECT.fullmatch(subject):
            raise UsageError(
                "a subject is words of letters, digits, - and _ with dots between them, "
                f"in at most {MAX_SUBJECT} characters, not {subject[:MAX_SUBJECT]!r}"
            )
        if unknown := sorted(set(options) - _OPTIONS):
            raise UsageError(f"{unknown[0]}= is not an option here, nor one of nats.connect()")
        self.subject = subject
        self.options = {**_DEFAULTS, **options}

    def __repr__(self) -> str:
        return re.sub(r"(?<=://)(?:(?!://).)*@", "", ",".join(self.servers))


def check_types(types: Iterable[type[Frame]]) -> tuple[type[Frame], ...]:
    """Return `types` as a tuple, raising now what `decode` would raise at the first message."""
    if not isinstance(types, Iterable):
        raise WrongTypeError(f"types must be a list of frame classes, not {types!r}")
    checked = tuple(types)
    decode(encode(Start()), types=checked)
    return checked


def status_of(message: Msg) -> str | None:
    """The status code of a message from the server itself, such as 503 for no responders."""
    return message.headers.get("Status") if message.headers and not message.data else None


async def cancellable(work: Coroutine[Any, Any, T]) -> T:
    """Await `work` in its own task, and cancel it repeatedly until it stops if we are cancelled.

    The NATS client can swallow a cancellation. Exceptions from `work` propagate.
    """
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task])
    finally:
        while not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=_CANCEL_INTERVAL)
        if not task.cancelled():
            task.exception()  # Mark it as retrieved, so that asyncio does not log it.
    return task.result()


class NatsSession:
    """An open client, whose `send` never waits.

    The client's own `publish` can swallow a cancellation, so only one task of ours calls it.
    What is queued for that task is bounded by each protocol's window.
    """

    def __init__(self, address: Address) -> None:
        self.address = address
        self.client = Client()
        self.tasks = Tasks()
        self._error: Exception | None = None
        self._outgoing: deque[tuple[str, bytes, str, dict[str, str] | None]] = deque()
        self._queued = asyncio.Event()

    @property
    def reconnects(self) -> int:
        """The number of reconnections. When it grows, messages may have been lost."""
        return int(self.client.stats["reconnects"])

    @property
    def max_frame(self) -> int:
        """The size in bytes of the largest encoded frame that this server accepts."""
        return self.client.max_payload - OVERHEAD

    def size_error(self, what: str, data: bytes, cure: str = "send a reference to the data") -> str:
        """The error message for data that exceeds `max_frame`."""
        return (
            f"{what} takes {len(data):,} bytes, and this NATS server allows {self.max_frame:,}: "
            f"{cure}, or raise the server's max_payload"
        )

    def send(
        self,
        subject: str,
        data: bytes = b"",
        reply: str = "",
        headers: dict[str, str] | None = None,
    ) -> None:
        """Publish at most once, without waiting. While disconnected, the message is dropped."""
        if self.client.is_connected:
            self._outgoing.append((subject, data, reply, headers))
            self._queued.set()

    async def listen(self, subject: str, receive: Callable[[Msg], None], queue: str = "") -> Any:
        """Call `receive` for each message, and return the subscription. Raises `NatsError`."""

        async def deliver(message: Msg) -> None:
            receive(message)

        return await self.client.subscribe(subject, queue=queue, cb=deliver)

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        """Call `action` at this interval until the session closes."""

        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                action()

        self.tasks.spawn(repeat, "nats timer")

    def check_open(self) -> None:
        """Raise `CallError` if the client has closed for good, as when access is revoked."""
        if self.client.is_closed:
            raise self.unavailable("lost the connection to", self.client.last_error)

    def unavailable(self, what: str, error: BaseException | None) -> CallError:
        """Build a retryable `CallError` that names the server and the last known cause."""
        cause = error or self._error
        reason = f": {str(cause) or type(cause).__name__}" if cause else ""
        return CallError("unavailable", f"{what} NATS at {self.address}{reason}", retryable=True)

    async def _connect(self) -> None:
        options = self.address.options
        user_callback: Callable[[Exception], Awaitable[None]] | None = options.get("error_cb")

        async def on_error(error: Exception) -> None:
            # Any other error is part of an outage, and would be logged at each new attempt.
            denied = "permissions violation" in str(error).lower()
            (log.warning if denied else log.debug)("NATS at %s: %s", self.address, error)
            # A refusal is often followed by a broken pipe, which says less.
            if self._error is None or not isinstance(error, BrokenPipeError | ConnectionResetError):
                self._error = error
            if user_callback is not None:
                await user_callback(error)

        # A wrong address or password should fail at once, so retry only once connected.
        first = {**options, "max_reconnect_attempts": 1, "error_cb": on_error}
        try:
            await self.client.connect(list(self.address.servers), **first)
        except (NatsError, OSError, ValueError, ImportError) as error:
            raise self.unavailable("cannot connect to", self._error or error) from None
        self.client.options["max_reconnect_attempts"] = options["max_reconnect_attempts"]
        self.tasks.spawn(self._write, "nats writer")

    async def _write(self) -> None:
        task = asyncio.current_task()
        while task is not None and not task.cancelling():
            await self._queued.wait()
            self._queued.clear()
            await self._publish_queued()

    async def _publish_queued(self) -> None:
        outgoing, publish = self._outgoing, self.client.publish
        while outgoing:
            try:
                await publish(*outgoing.popleft())
            except (NatsError, OSError) as error:
                self._error = error  # Each protocol finds out for itself what was lost.

    async def _close(self) -> None:
        await self.tasks.close()
        with anyio.move_on_after(_CLOSE_TIMEOUT, shield=True), suppress(NatsError, OSError):
            if self.client.is_connected:
                await self._publish_queued()
                await self.client.flush()
        # The client cannot close cleanly when it has never connected, or has unsent bytes.
        with anyio.move_on_after(_CLOSE_TIMEOUT, shield=True), suppress(Exception):
            await self.client.close()
        await asyncio.sleep(0)  # It cancels its tasks, but does not wait for them.


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[NatsSession]:
    """Connect, or raise `CallError("unavailable")`. What was sent is flushed on leaving.

    Raises `UsageError` outside asyncio.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise UsageError("the NATS client needs asyncio") from None
    session = NatsSession(address)
    try:
        await cancellable(session._connect())
        yield session
    finally:
        await session._close()
