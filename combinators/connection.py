"""An open duplex: calls from any number of tasks, or raw frames in and out."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from time import perf_counter as clock
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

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

from .call import Call, OnProgress
from .dispatch import CANCELLED, CLOSED, Dispatcher
from .inlets import read_buffer
from .lifespan import hosted
from .topology.snapshot import snapshot_connection
from .worker import Ports

if TYPE_CHECKING:
    from .duplex import Duplex
    from .topology import Topology

R = TypeVar("R", bound=Reply[Any])


class Connection:
    """Made by `async with duplex.open()`. Every request gets exactly one final reply."""

    def __init__(self, duplex: "Duplex", grace: float) -> None:
        self._dispatcher = Dispatcher(duplex)
        self._replies = Receiver(self._dispatcher.outbox)
        self._grace = grace
        self._due = 0.0

    async def call(
        self,
        request: Request[R],
        *,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> R:
        """Send a request and wait for its final reply. A failure is a reply too, not an exception.

        Cancelling the caller cancels the handler, and waits for its clean-up.

        Args:
            timeout: seconds for the whole call, waiting included. If the request has a `timeout`
                too, the shorter holds.
            on_progress: gets each `Progress` or `Delta`. If it is async, the handler waits for it.
        """
        _check_call(request, timeout)
        return cast(R, await self._call(request, timeout, on_progress))

    @asynccontextmanager
    async def stream(
        self, request: Request[Any], *, timeout: float | None = None
    ) -> AsyncIterator[Receiver]:
        """Send a request, and read what it gives: its progress, then its final reply.

        A slow reader holds up this call only. Leaving the block early cancels the call.
        """
        _check_call(request, timeout)
        frames = Buffer()
        call = Call(self._dispatcher, request, frames)
        self._dispatcher.admit(call, timeout)
        try:
            yield Receiver(frames)
        finally:
            frames.close()
            await self._give_up(call)

    async def _call(
        self,
        request: Request[Any],
        timeout: float | None,
        on_progress: OnProgress | None,
        outer: Call | None = None,
    ) -> Reply[Any]:
        answered = anyio.Event()
        call = Call(self._dispatcher, request, answered, on_progress)
        call._outer = outer
        self._dispatcher.admit(call, timeout)
        try:
            await answered.wait()
        except BaseException:
            await self._give_up(call)
            raise
        assert call._reply is not None
        return call._reply

    async def _give_up(self, call: Call) -> None:
        self._dispatcher.stop(call, CANCELLED)
        if call._task is not None:
            await call._task.join(self._grace)

    async def send(self, frame: Frame) -> None:
        """Send a request or a control frame. Replies come out of `async for` and `receive`.

        A request waits while the queue is full or replies are left unread. `Cancel`, `Abort` and
        `Tick` never wait.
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
            dispatcher.admit(Call(dispatcher, frame, dispatcher.outbox))
        elif isinstance(frame, TopologyScan):
            dispatcher.outbox.push(replace(frame, path=(*frame.path, dispatcher.duplex.name)))
        else:
            dispatcher.obey(frame)

    async def receive(self) -> Frame:
        """The next frame that answers a `send`. Replies to `call` never show here."""
        return await self._replies.receive()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        return await anext(self._replies)

    def cancel(self, call_id: str) -> bool:
        """End one call with the error `cancelled`, and say whether it was pending.

        If the call has not come yet, it is cancelled when it does.
        """
        return self._dispatcher.cancel(call_id)

    def scan(self) -> "Topology":
        """Describe the duplex, those it uses, and their pending calls, as they are now."""
        return snapshot_connection(self._dispatcher)

    async def aclose(self, *, drain: float = 0) -> None:
        """Take no more calls, give the pending ones `drain` seconds, and end the rest as `closed`.

        Replies that were already made can still be read.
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
            await dispatcher.tasks.close(self._grace)


def _check_call(request: object, timeout: object) -> None:
    if not isinstance(request, Request):
        raise WrongTypeError(
            f"a call takes a request such as ToolCall, not {type(request).__name__}"
        )
    if timeout is not None and not isinstance(timeout, int | float):
        raise WrongTypeError(f"timeout must be a number of seconds, not {timeout!r}")


@asynccontextmanager
async def connect(duplex: "Duplex", *, drain: float, grace: float) -> AsyncIterator[Connection]:
    connection = Connection(duplex, grace)
    dispatcher = connection._dispatcher
    async with AsyncExitStack() as stack:
        for used in duplex.uses:
            dispatcher.used[used] = await stack.enter_async_context(used.open(grace=grace))
        if duplex._has_lifespan():
            await stack.enter_async_context(hosted(dispatcher, grace))
        try:
            await duplex.opened(dispatcher.state, dispatcher.used)
            yield connection
        except BaseException:
            await connection.aclose()
            raise
        await connection.aclose(drain=drain)


async def serve_as_stage(ports: Ports) -> None:
    """Requests are answered. Every other frame goes on at once, ahead of replies not yet made."""
    duplex: Duplex = ports.node.part.subject  # type: ignore[attr-defined]
    connection = await ports.cleanup.enter_async_context(duplex.open(grace=ports.grace))
    ports.node.connection = connection
    dispatcher = connection._dispatcher
    buffer, outbox = ports.buffer, dispatcher.outbox
    ports.node.holding = lambda: bool(
        dispatcher.calls or outbox.frames or not outbox.handover.parked
    )

    async def take_input() -> None:
        while await buffer.wait():
            # Looked at before it is taken, so that a scan shows it waiting on the edge.
            if isinstance(buffer.frames[0], Request):
                await dispatcher.room()
            elif not buffer.frames[0].is_control:
                await outbox.room()
            if buffer.frames:
                await pass_on(buffer.take())
            await ports.pace()
        await dispatcher.idle()
        outbox.end(buffer.error)

    async def pass_on(frame: Frame) -> None:
        if isinstance(frame, Request):
            dispatcher.admit(Call(dispatcher, frame, dispatcher.outbox))
            return
        dispatcher.outbox.push(frame)
        if frame.is_control:
            dispatcher.obey(frame)
            await dispatcher.outbox.room()

    intake = ports.spawn(take_input)
    ports.cleanup.callback(intake.cancel)
    await read_buffer(dispatcher.outbox, ports.chain)
