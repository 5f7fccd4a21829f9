"""Duplexes, which give exactly one final reply to each request, and the `Call` a handler gets."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from time import perf_counter as clock
from typing import Any, Generic, Literal

import anyio
from anyio.lowlevel import checkpoint
from msgspec.structs import replace
from typing_extensions import TypeVar

from frameweave.frames import (
    CallError,
    Capabilities,
    Interim,
    Progress,
    Reply,
    Request,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.buffer import CAPACITY, Buffer
from frameweave.frames.checks import check_choice, check_count, check_seconds
from frameweave.frames.waiting import asyncio_checkpoint

from ..engine.worker import TaskSpec
from ..runtime.callbacks import maybe_await
from ..runtime.details import Details
from ..runtime.dispatcher import Dispatcher, SharedDuplex
from ..runtime.pending_call import PendingCall
from ..runtime.tasks import GRACE, Meter
from .connection import Connection, dispatcher_of
from .duplex_stage import serve_as_stage
from .flow import Answering
from .lifespan import Lifespan

Context_co = TypeVar("Context_co", covariant=True, default=Any)


class Call(Generic[Context_co]):
    """What a handler can do while it works on `request`. A `Call[Shop]` has a `Shop` context."""

    __slots__ = ("_connections", "_dispatcher", "_pending", "request")

    def __init__(
        self,
        pending: PendingCall,
        dispatcher: Dispatcher,
        connections: Mapping["Duplex", Connection],
    ) -> None:
        self.request = pending.request
        self._pending = pending
        self._dispatcher = dispatcher
        self._connections = connections

    @property
    def state(self) -> Any:
        """What the duplex's `lifespan` yielded for this connection."""
        return self._dispatcher.shared.state

    @property
    def context(self) -> Context_co:
        """What was given as `context=` to this call, or to the nearest above it. Else None."""
        context: Context_co = self._pending.host_context
        return context

    @property
    def remaining(self) -> float | None:
        """Seconds until this call, or a call that it serves, times out. None if neither does."""
        return self._pending.remaining(self._dispatcher.tasks.now())

    def connection(self, duplex: "Duplex") -> Connection:
        """The open connection to one of the duplexes that this one `uses`.

        Raises `UsageError` if it is not listed there.
        """
        try:
            return self._connections[duplex]
        except KeyError:
            raise UsageError(
                f"{self._dispatcher.duplex.name!r} does not use {duplex!r}: list it in uses="
            ) from None

    async def forward(self, duplex: "Duplex", request: Request[Any] | None = None) -> Reply[Any]:
        """Have a duplex that this one `uses` answer the request, or another in its place.

        Its progress is passed up, and this call's ticks and remaining time are passed down.

        A failure is returned as a reply. Raises `UsageError` if `duplex` is not in `uses`.
        """
        used = dispatcher_of(self.connection(duplex))
        asked: Request[Reply[Any]] = request or self.request
        return await used.call(asked, None, self._relay, self.tick, self._pending)

    async def progress(
        self, message: str = "", *, done: float | None = None, total: float | None = None
    ) -> None:
        """Send the caller a `Progress` frame, as `emit` does."""
        stream_id = self._pending.reply_stream_id
        await self.emit(Progress(self.request.call_id, message, done, total, stream_id=stream_id))

    async def emit(self, frame: Interim) -> None:
        """Send a `Progress`, a `Delta` or another `Interim` frame ahead of the final reply.

        It gets this call's `call_id` and `stream_id`, so an inner call's frames can be passed on
        as they are. This waits for a slow reader, and does nothing once the call is answered.

        Raises `WrongTypeError` for any other frame.
        """
        if not isinstance(frame, Interim):
            raise WrongTypeError(
                f"a call can emit only Interim frames, not {type(frame).__name__}: "
                "return the final value from the handler"
            )
        if clock() > self._dispatcher.meter.due:
            await (checkpoint() if self._dispatcher.tasks.loop is None else asyncio_checkpoint())
        if (waiting := self._relay(frame)) is not None:
            await waiting

    def _relay(self, frame: Interim, has_room: bool = False) -> Awaitable[None] | None:
        """Pass a frame on. If the caller is not ready for more, return what to wait for."""
        call = self._pending
        if call.reply is not None:
            return None
        call_id = self.request.call_id
        if frame.call_id != call_id or frame.stream_id != call.reply_stream_id:
            frame = replace(frame, call_id=call_id, stream_id=call.reply_stream_id)
        if type(buffer := call.recipient) is Buffer:
            if has_room:
                buffer.push(frame)
            elif not buffer.offer(frame):
                return self._relay_when_ready(buffer, frame)
        dispatcher = self._dispatcher
        dispatcher.frames_out += 1
        call.last_interim = dispatcher.tasks.now()
        if call.on_progress is None:
            return None
        try:
            outcome = call.on_progress(frame)
        except Exception as error:
            return self._caller_failed(error)
        return None if outcome is None else self._wait_for_caller(outcome)

    async def _relay_when_ready(self, buffer: Buffer, frame: Interim) -> None:
        await buffer.room()
        self._relay(frame, has_room=True)

    async def _wait_for_caller(self, outcome: object) -> None:
        try:
            await maybe_await(outcome)
        except Exception as error:
            await self._caller_failed(error)

    async def _caller_failed(self, error: Exception) -> None:
        # `on_progress` is the caller's function, so the caller gets its error, not the handler.
        if self._pending.reply is None:
            self._pending.progress_error = error
            self._dispatcher.cancel(self.request.call_id)
        await checkpoint()

    async def tick(self) -> None:
        """Wait for a `Tick`. Each one sent since the request is counted, so none is missed.

        Raises `CallError` with the code `closed` if the input ends first.
        """
        call = self._pending
        if call.outer_tick is not None:
            await call.outer_tick()
            return
        while not call.ticks:
            if self._dispatcher.ticks_ended:
                raise CallError("closed", "the input ended while the call waited for a Tick")
            if call.ticked is None or call.ticked.is_set():
                call.ticked = anyio.Event()
            await call.ticked.wait()
        call.ticks -= 1

    def show(self, details: Details) -> None:
        """Have scans show what `details()` returns below the duplex, such as a tree's nodes.

        A scan shows those of the oldest running call, or else of the last one that ended.
        """
        self._pending.details = details


def relay_of(call: Call) -> Callable[[Interim], Awaitable[None] | None]:
    """An `on_progress` that passes an inner call's frames to `call`'s caller, with plain calls.

    It runs in the task that made the frame, which keeps its own time slice. `emit` would go by that
    of `call`'s handler, which ended when it began to wait, and so would yield for every frame.
    """
    return call._relay


def meter_of(call: Call) -> Meter:
    """For a handler that streams through `relay_of`: past `due`, it must `emit`, which yields."""
    return call._dispatcher.meter


class Duplex(Answering):
    """Subclass this and write `handle`. Queueing, timeouts and cancelling are done for you.

    A duplex is an inert description. Use it as a stage (`source(calls) | duplex`) or `open` it.
    Limits hold for each `open()`, and for each stage of a running flow. A duplex that is reached
    twice through `uses` has one set of limits and one `lifespan`, but each of its users keeps its
    own call ids, replies and aborts.

    Args:
        max_concurrency: how many handlers may run at once.
        timeout: seconds a handler may run, counted from its start.
        policy: what a call past `max_concurrency` does: `"wait"`, or fail at once as `"busy"`.
        max_queue: how many calls may wait before the next fails as `busy`, under either policy.
        uses: duplexes to open along with this one. A handler reaches them with
            `call.connection(duplex)`, and scans show them.

    Raises:
        WrongTypeError, UsageError: an argument has the wrong type, or is out of range.
    """

    kind = "duplex"
    """What a scan calls this sort of node."""

    accepts: tuple[type[Request[Any]], ...] = (Request,)
    """The requests that `handle` takes. Any other is answered with `invalid_arguments`."""

    error_code = "tool_error"
    """The code of the reply when `handle` raises anything but a `CallError`."""

    idempotent = False
    """Whether a call may safely run twice."""

    def __init__(
        self,
        *,
        name: str | None = None,
        max_concurrency: int = 64,
        timeout: float | None = None,
        policy: Literal["wait", "busy"] = "wait",
        max_queue: int | None = None,
        uses: Sequence["Duplex"] = (),
    ) -> None:
        check_choice("policy", policy, ("wait", "busy"))
        if max_queue is None and policy == "busy":
            max_queue = 0
        for used in uses:
            if not isinstance(used, Duplex):
                raise WrongTypeError(f"uses takes duplexes, not {type(used).__name__}")
        self.name = name or self.kind
        self.max_concurrency = check_count("max_concurrency", max_concurrency)
        self.timeout = None if timeout is None else check_seconds("timeout", timeout)
        self.max_queue = None if max_queue is None else check_count("max_queue", max_queue, least=0)
        self.uses = tuple(dict.fromkeys(uses))
        spec = TaskSpec(self.kind, name, partial(serve_as_stage, self.open), subject=self)
        queue = CAPACITY if self.max_queue is None else self.max_queue
        spec.holding(2, frames=self.max_concurrency + queue + CAPACITY)
        # Not `origin`, which a subclass may well use for a URL.
        self.made_at = spec.origin
        super().__init__(spec)

    async def handle(self, request: Any, call: Call) -> Any:
        """Return the reply's value, or raise `CallError` to choose its error.

        Each call runs in a task of its own, and is cancelled once if its answer is no longer
        wanted. A frame of the request's `reply_type` is taken as the reply itself.
        """
        raise NotImplementedError(f"{type(self).__name__} must define handle(request, call)")

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Any]:
        """Hold resources for as long as a connection is open. `call.state` is what it yields."""
        yield None

    async def opened(self, state: Any, connections: Mapping["Duplex", Connection]) -> None:
        """Runs before the first call, once `lifespan` and the duplexes in `uses` are open.

        If it raises, they are closed again and `open` raises the error.
        """

    def describe(self, state: Any = None) -> Capabilities:
        """What `Describe` is answered with. `state` is what `lifespan` yielded, once open."""
        accepts = tuple(str(kind.__struct_config__.tag) for kind in self.accepts)
        return Capabilities(self.name, accepts, idempotent=self.idempotent)

    def open(
        self, *, drain: float = 0, grace: float = GRACE
    ) -> AbstractAsyncContextManager[Connection]:
        """Connect for the length of an `async with` block.

        When the block ends without an error, calls get `drain` seconds to finish. Those left are
        answered with `closed`, and their handlers get `grace` seconds to clean up.

        Raises `UsageError` for a time that is out of range. Entering the block raises what
        `lifespan` or `opened` raises, and leaving it what the clean-up of `lifespan` raises.
        """
        check_seconds("drain", drain, zero=True)
        return _OpenDuplex(self, drain, check_seconds("grace", grace))


async def open_together(
    stack: AsyncExitStack,
    duplexes: Sequence[Duplex],
    grace: float,
    reached: dict[Duplex, SharedDuplex],
) -> dict[Duplex, Connection]:
    """Open duplexes on `stack`. Any that is in `reached`, or that several use, is shared."""
    connections = {}
    for duplex in duplexes:
        block = duplex.open(grace=grace)
        if isinstance(block, _OpenDuplex):  # A subclass may have an `open` of its own.
            block.reached = reached
        connections[duplex] = await stack.enter_async_context(block)
    return connections


@dataclass(eq=False)
class _OpenDuplex:
    """The `async with` block that owns a connection, the duplexes it uses and its resources."""

    duplex: Duplex
    drain: float
    grace: float
    reached: dict[Duplex, SharedDuplex] | None = None
    """For a duplex that another uses: those that the outermost `open()` has reached so far."""

    async def __aenter__(self) -> Connection:
        duplex = self.duplex
        connections: dict[Duplex, Connection] = {}

        def handle(pending: PendingCall) -> Awaitable[Any]:
            return duplex.handle(pending.request, Call(pending, dispatcher, connections))

        reached = {} if self.reached is None else self.reached
        first = duplex not in reached
        shared = reached.setdefault(duplex, SharedDuplex())
        dispatcher = Dispatcher(duplex, handle, self.grace, shared)
        self._connection = Connection(dispatcher)
        async with AsyncExitStack() as stack:
            connections |= await open_together(stack, duplex.uses, self.grace, reached)
            dispatcher.used += map(dispatcher_of, connections.values())
            if first:
                # The first user to open is the last to close, so it holds the resources for all.
                await self._start_up(stack, dispatcher, connections)
            else:
                dispatcher.refusal = shared.dispatchers[0].refusal
            self._stack = stack.pop_all()
        return self._connection

    async def _start_up(
        self, stack: AsyncExitStack, dispatcher: Dispatcher, connections: dict[Duplex, Connection]
    ) -> None:
        if type(self.duplex).lifespan is not Duplex.lifespan:
            lifespan = Lifespan(dispatcher, self.duplex.lifespan)
            stack.push_async_callback(lifespan.leave)
            await lifespan.enter()
        await self.duplex.opened(dispatcher.state, connections)

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        async with self._stack:
            await self._connection.aclose(drain=self.drain if error is None else 0)
