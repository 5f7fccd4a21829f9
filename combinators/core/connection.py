"""An open duplex: calls from any number of tasks, or raw frames in and out."""

from contextlib import AbstractAsyncContextManager
from time import perf_counter as clock
from typing import Any, Self, TypeVar

import anyio
from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from frameweave.frames import (
    ClosedError,
    Frame,
    Receiver,
    Reply,
    Request,
    TopologyScan,
    WrongTypeError,
)
from frameweave.frames.buffer import SLICE, Buffer
from frameweave.frames.checks import check_seconds

from ..runtime.dispatcher import CLOSED, Dispatcher
from ..runtime.pending_call import OnProgress, PendingCall
from ..topology import Topology
from ..topology.snapshot import snapshot_connection

R = TypeVar("R", bound=Reply[Any])


class Connection:
    """Made by `async with duplex.open()`. Every request gets exactly one final reply."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._replies: Receiver[Frame] = Receiver(dispatcher.outbox)
        self._due = 0.0

    async def call(
        self,
        request: Request[R],
        *,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
        context: object = None,
    ) -> R:
        """Send a request and wait for its final reply. A failure is a reply too, not an exception.

        Cancelling the caller cancels the handler, and waits for its clean-up.

        Args:
            timeout: seconds for the whole call, waiting included. If the request has a `timeout`
                too, the shorter holds.
            on_progress: gets each `Progress` or `Delta`. If it is async, the handler waits for it.
                If it raises, the call is cancelled and the exception is raised here.
            context: any object, which the handler and every call below it get as `call.context`.
                It is in no frame, so it is never stored, sent or shown to a model.

        Raises:
            WrongTypeError: `request` is not a request, or `timeout` is not a number.
        """
        _check_call(request, timeout)
        return await self._dispatcher.call(request, timeout, on_progress, context=context)

    def stream(
        self, request: Request[Any], *, timeout: float | None = None, context: object = None
    ) -> AbstractAsyncContextManager[Receiver[Frame]]:
        """Send a request, and read what it gives: its progress, then its final reply.

        A slow reader holds up this call only. Leaving the block early cancels the call.

        Takes `timeout` and `context`, and raises `WrongTypeError`, as `call` does.
        """
        _check_call(request, timeout)
        return _Streaming(self._dispatcher, request, timeout, context)

    async def send(self, frame: Frame) -> None:
        """Send a request or a control frame. Replies come out of `async for` and `receive`.

        A request waits while the queue is full or replies are left unread. `Cancel`, `Abort` and
        `Tick` never wait.

        Raises `WrongTypeError` for any other frame, and `ClosedError` once the connection is
        closed.
        """
        if not isinstance(frame, Frame) or not (frame.is_control or isinstance(frame, Request)):
            raise WrongTypeError(
                f"a connection takes requests and control frames, not {type(frame).__name__}"
            )
        if clock() > self._due:
            await checkpoint()
            self._due = clock() + SLICE
        dispatcher = self._dispatcher
        if isinstance(frame, Request | TopologyScan):
            await dispatcher.room()
        if dispatcher.outbox.ended:
            raise ClosedError(f"the connection to {dispatcher.duplex.name!r} has been closed")
        if isinstance(frame, Request):
            dispatcher.admit(PendingCall(frame, dispatcher.outbox))
        elif isinstance(frame, TopologyScan):
            dispatcher.outbox.push(replace(frame, path=(*frame.path, dispatcher.duplex.name)))
        else:
            dispatcher.apply_control(frame)

    async def receive(self) -> Frame:
        """The next frame that answers a `send`. Replies to `call` never show here.

        Raises `anyio.EndOfStream` once the connection is closed and every reply has been read.
        """
        return await self._replies.receive()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        return await anext(self._replies)

    def cancel(self, call_id: str) -> bool:
        """End one call with the error `cancelled`, and return whether it was pending.

        If the call has not arrived yet, it is cancelled when it does.
        """
        return self._dispatcher.cancel(call_id)

    def scan(self) -> "Topology":
        """Describe the duplex, those it uses, and their pending calls, as they are now."""
        return snapshot_connection(self._dispatcher)

    async def aclose(self, *, drain: float = 0) -> None:
        """Take no more calls, give the pending ones `drain` seconds, and end the rest as `closed`.

        Replies that were already made can still be read.

        Raises `UsageError` if `drain` is negative.
        """
        check_seconds("drain", drain, zero=True)
        dispatcher = self._dispatcher
        dispatcher.refusal = dispatcher.refusal or CLOSED
        try:
            if drain and dispatcher.calls:
                with anyio.move_on_after(drain):
                    await dispatcher.idle()
        finally:
            dispatcher.refuse(CLOSED)
            dispatcher.outbox.end()
            await dispatcher.tasks.close()


def dispatcher_of(connection: Connection) -> Dispatcher:
    """The dispatcher behind a connection. A function, to keep it out of the public class."""
    return connection._dispatcher


def _check_call(request: object, timeout: object) -> None:
    if not isinstance(request, Request):
        raise WrongTypeError(
            f"a call takes a request such as ToolCall, not {type(request).__name__}"
        )
    if timeout is not None and not isinstance(timeout, int | float):
        raise WrongTypeError(f"timeout must be a number of seconds, not {timeout!r}")


class _Streaming:
    """The block that `Connection.stream` returns."""

    def __init__(
        self, dispatcher: Dispatcher, request: Request[Any], timeout: float | None, context: object
    ) -> None:
        self._dispatcher = dispatcher
        self._frames = Buffer()
        self._call = PendingCall(request, self._frames, host_context=context)
        self._timeout = timeout

    async def __aenter__(self) -> Receiver[Frame]:
        self._dispatcher.admit(self._call, self._timeout)
        return Receiver(self._frames, self._dispatcher.tasks.loop)

    async def __aexit__(self, *_: object) -> None:
        self._frames.close()
        await self._dispatcher.abandon(self._call)
