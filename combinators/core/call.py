"""One request on its way through a duplex, as its handler sees it."""

import inspect
from collections.abc import Callable
from contextvars import copy_context
from time import perf_counter as clock
from typing import TYPE_CHECKING, Any

import anyio
from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from frameweave.frames import (
    CallError,
    Interim,
    Progress,
    Reply,
    Request,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.buffer import Buffer
from frameweave.frames.waiting import Wakeup

from ..engine.nodes import Details
from ..runtime.tasks import Task, Timer

if TYPE_CHECKING:
    from ..runtime.dispatcher import Dispatcher
    from .connection import Connection
    from .duplex import Duplex

OnProgress = Callable[[Any], object]


class Call:
    """What a handler can do while it works on `request`."""

    __slots__ = (
        "_callers_error", "_context", "_deadline", "_details", "_dispatcher", "_on_progress",
        "_outer", "_received", "_recipient", "_reply", "_task", "_ticked", "_ticks", "_timers",
        "request",
    )  # fmt: skip

    def __init__(
        self,
        dispatcher: "Dispatcher",
        request: Request[Any],
        recipient: Wakeup | anyio.Event | Buffer,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.request = request
        self._dispatcher = dispatcher
        # A caller who waits for the reply alone, or a buffer for all that the call sends.
        self._recipient = recipient
        self._on_progress = on_progress
        self._context = copy_context()
        self._received = dispatcher.tasks.now()
        self._deadline: float | None = None
        self._reply: Reply[Any] | None = None
        self._task: Task | None = None
        self._timers: tuple[Timer, ...] = ()
        self._callers_error: Exception | None = None
        self._outer: Call | None = None
        self._ticks = 0
        self._ticked: anyio.Event | None = None
        self._details: Details | None = None

    @property
    def state(self) -> Any:
        """What the duplex's `lifespan` yielded for this connection."""
        return self._dispatcher.state

    @property
    def remaining(self) -> float | None:
        """Seconds until the call times out, or None if it never does."""
        if self._deadline is None:
            return None
        return max(0.0, self._deadline - self._dispatcher.tasks.now())

    def connection(self, duplex: "Duplex") -> "Connection":
        """The open connection to one of the duplexes that this one `uses`."""
        try:
            return self._dispatcher.used[duplex]
        except KeyError:
            raise UsageError(
                f"{self._dispatcher.duplex.name!r} does not use {duplex!r}: list it in uses="
            ) from None

    async def forward(self, duplex: "Duplex", request: Request[Any] | None = None) -> Reply[Any]:
        """Have a duplex that this one `uses` answer the request, or another in its place.

        Its progress is passed up, and this call's ticks and remaining time are passed down.
        """
        connection = self.connection(duplex)
        return await connection._call(request or self.request, self.remaining, self.emit, self)

    async def progress(
        self, message: str = "", *, done: float | None = None, total: float | None = None
    ) -> None:
        """Tell the caller how far the call has come."""
        request = self.request
        await self.emit(
            Progress(request.call_id, message, done, total, stream_id=request.stream_id)
        )

    async def emit(self, frame: Interim) -> None:
        """Send a `Progress`, a `Delta` or another `Interim` frame ahead of the final reply.

        It gets this call's `call_id` and `stream_id`, so an inner call's frames can be passed on
        as they are. This waits for a slow reader, and does nothing once the call is answered.
        """
        if not isinstance(frame, Interim):
            raise WrongTypeError(
                f"a call can emit only Interim frames, not {type(frame).__name__}: "
                "return the final value from the handler"
            )
        request, dispatcher = self.request, self._dispatcher
        if frame.call_id != request.call_id or frame.stream_id != request.stream_id:
            frame = replace(frame, call_id=request.call_id, stream_id=request.stream_id)
        if clock() > dispatcher.meter.due:
            await checkpoint()
        recipient = self._recipient
        if isinstance(recipient, Buffer):
            await recipient.room()
        if self._reply is not None:
            return
        dispatcher.frames_out += 1
        if isinstance(recipient, Buffer):
            recipient.push(frame)
        elif self._on_progress is not None:
            await self._tell(self._on_progress, frame)

    async def _tell(self, on_progress: OnProgress, frame: Interim) -> None:
        """A fault in the caller's function is the caller's to see, and not the handler's."""
        try:
            outcome = on_progress(frame)
            if outcome is not None and inspect.isawaitable(outcome):
                await outcome
        except Exception as error:
            if self._reply is None:
                self._callers_error = error
                self._dispatcher.cancel(self.request.call_id)
            await checkpoint()

    async def tick(self) -> None:
        """Wait for a `Tick`. Each one sent since the request is counted, so none is missed."""
        if self._outer is not None:
            await self._outer.tick()
            return
        while not self._ticks:
            if self._dispatcher.ticks_ended:
                raise CallError("closed", "the input ended while the call waited for a Tick")
            if self._ticked is None or self._ticked.is_set():
                self._ticked = anyio.Event()
            await self._ticked.wait()
        self._ticks -= 1

    def show(self, details: Details) -> None:
        """Have scans show what `details()` returns below the duplex, such as a tree's nodes.

        A scan shows those of the oldest running call, or else of the last one that ended.
        """
        self._details = details

    def _tick(self) -> None:
        self._ticks += 1
        self._wake()

    def _wake(self) -> None:
        if self._ticked is not None:
            self._ticked.set()
