"""Serves a duplex to remote callers."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from frameweave.frames import (
    CallError,
    Capabilities,
    DecodeError,
    EncodeError,
    Frame,
    Request,
    ToolCall,
    ToolSpec,
    WrongTypeError,
    decode,
    encode,
    new_id,
)
from frameweave.frames.checks import check_seconds

from ..core.connection import Connection, dispatcher_of
from ..core.duplex import Duplex
from ..runtime.dispatcher import CANCELLED
from ..runtime.pending_call import PendingCall
from ..runtime.tasks import log
from ..topology import Topology
from . import protocol as wire
from .client import Address, Msg, NatsError, NatsSession, cancellable, check_types, connect
from .slots import Slots

_MAX_FAILURE_TEXT = 1000
_FEWER = "serve fewer tools on one subject"


@asynccontextmanager
async def serve(
    duplex: Duplex,
    url: str,
    subject: str,
    *,
    types: Iterable[type[Frame]] = (),
    drain: float = 30,
    **options: Any,
) -> AsyncIterator["Worker"]:
    """Answer calls to `remote(url, subject)` for the length of an `async with` block.

    The workers on a subject share its calls. Each runs at most its duplex's `max_concurrency`.

    Raises `UsageError` or `WrongTypeError` for an invalid argument, and `CallError` with the code
    `unavailable` if the server cannot be reached.

    Args:
        types: request classes of your own, if the duplex's `accepts` does not list them.
        drain: seconds that running calls get to finish, when the block ends without an error.
            Callers treat those left as they do the calls of a worker that died.
        options: passed to `nats.connect`, such as `user`, `password`, `token` and `tls`.
    """
    if not isinstance(duplex, Duplex):
        raise WrongTypeError(f"serve() takes a duplex, not {type(duplex).__name__}")
    check_seconds("drain", drain, zero=True)
    address, known = Address(url, subject, options), check_types(types)
    known = check_types((*known, *duplex.accepts))
    async with duplex.open() as connection, connect(address) as session:
        worker = Worker(session, connection, known)
        await cancellable(worker._start())
        yield worker
        await worker._drain(drain)


class _ServedCall:
    """A call that is running here."""

    def __init__(self, run: wire.RunCall) -> None:
        self.caller, self.attempt, self.patience = run.sender, run.attempt, run.patience
        self.call: PendingCall | None = None
        self.sent = self.seen = self.ticks = 0
        self.silent = 0.0
        self.room = asyncio.Event()
        self.wanted = True


class Worker:
    """A running server for one duplex, from `async with serve(...)`."""

    def __init__(
        self, session: NatsSession, connection: Connection, types: tuple[type[Frame], ...]
    ) -> None:
        self._session = session
        self._connection = connection
        self._dispatcher = dispatcher_of(connection)
        self._types = types
        self._inbox = session.client.new_inbox()
        self._slots = Slots(self._dispatcher.duplex.max_concurrency, self._grant)
        self._jobs: dict[str, dict[int, _ServedCall]] = {}
        self._changed = asyncio.Event()
        self._group: Any = None
        self._warned = False

    def scan(self) -> Topology:
        """Describe the served duplex and its running calls, as they are now."""
        return self._connection.scan()

    async def wait(self) -> None:
        """Wait for as long as the worker can serve, then raise a `CallError` that says why not."""
        while (refusal := self._dispatcher.refusal) is None:
            self._session.check_open()
            await asyncio.sleep(wire.BEAT)
        raise CallError(refusal.code, refusal.message, refusal.retryable)

    async def _start(self) -> None:
        session, subject = self._session, self._session.address.subject
        await session.listen(self._inbox, self._receive)
        await session.listen(wire.all_workers(subject), self._receive)
        self._group = await session.listen(subject, self._receive, wire.QUEUE)
        session.every(wire.BEAT, self._beat)
        with suppress(NatsError):
            await session.client.flush()

    async def _drain(self, seconds: float) -> None:
        self._slots.closed = True
        with suppress(NatsError):
            await self._group.unsubscribe()
        with anyio.move_on_after(seconds):
            while self._jobs:
                self._changed.clear()
                await self._changed.wait()

    def _send(self, caller: str, message: wire.WireMessage) -> None:
        self._session.send(caller, wire.pack(message))

    def _grant(self, caller: str, slot: int) -> None:
        self._send(caller, wire.SlotGrant(self._inbox, slot))

    def _receive(self, raw: Msg) -> None:
        match message := wire.unpack(raw.data):
            case wire.Ask():
                if not self._slots.ask(message.sender):
                    self._send(message.sender, wire.Full(self._inbox))
            case wire.RunCall():
                self._admit(message)
            case wire.Want():
                self._slots.want(message.sender, message.count)
            case wire.Release():
                self._slots.release(message.slot)
            case wire.Update() | wire.Stop() | wire.Ping():
                self._on_control(self._jobs.get(message.sender, {}), message)
            case wire.Inquire():
                self._offer(message.sender)
            case _:
                report = log.debug if self._warned else log.warning
                report("ignored a message on %r that is not from remote()", raw.subject)
                self._warned = True

    def _offer(self, caller: str) -> None:
        try:
            data = wire.pack(wire.Offer(self._inbox, self._capabilities()))
            if len(data) > self._session.max_frame:
                raise CallError(
                    "too_large", self._session.size_error("its tool list", data, _FEWER)
                )
        except CallError as error:
            self._send(
                caller, wire.NoOffer(self._inbox, error.code, error.message[:_MAX_FAILURE_TEXT])
            )
        else:
            self._session.send(caller, data)

    def _capabilities(self) -> Capabilities:
        duplex = self._dispatcher.duplex
        offered = duplex.describe(self._dispatcher.state)
        if type(duplex).describe is Duplex.describe and issubclass(ToolCall, duplex.accepts):
            # A router mounts such a duplex as one tool, but cannot detect one that is remote.
            spec = ToolSpec(duplex.name, "", {"type": "object"}, offered.idempotent)
            return replace(offered, tools=(spec,))
        return offered

    def _admit(self, run: wire.RunCall) -> None:
        if self._dispatcher.refusal is not None:
            self._slots.closed = True
        if not self._slots.take(run.slot):
            self._send(run.sender, wire.Refused(self._inbox, run.attempt))
            return
        job = self._jobs.setdefault(run.sender, {})[run.attempt] = _ServedCall(run)
        self._session.tasks.spawn(partial(self._work, job, run), "nats call")

    async def _work(self, job: _ServedCall, run: wire.RunCall) -> None:
        try:
            await self._answer(job, run)
        finally:
            jobs = self._jobs[job.caller]
            del jobs[job.attempt]
            if not jobs:
                del self._jobs[job.caller]
            self._slots.give_back()
            self._changed.set()

    async def _answer(self, job: _ServedCall, run: wire.RunCall) -> None:
        try:
            request = decode(run.frame, types=self._types)
        except DecodeError as error:
            self._fail(job, "invalid_arguments", f"to the worker, the request is {error}")
            return
        if not isinstance(request, Request):
            self._fail(job, "invalid_arguments", f"{request.type} is not a request")
        if not job.wanted or not isinstance(request, Request):
            return
        if request.call_id in self._dispatcher.calls:
            request = replace(request, call_id=new_id())  # Callers choose their ids separately.
        answered = anyio.Event()
        call = job.call = PendingCall(request, answered, partial(self._emit, job))
        call.ticks = job.ticks
        self._dispatcher.admit(call, run.timeout)
        await answered.wait()
        assert call.reply is not None
        self._output(job, call.reply)
        # A handler that is still cleaning up holds its slot, so no other call could start in it.
        while call.task is not None and not call.task.done:
            await call.task.join(wire.BEAT)

    async def _emit(self, job: _ServedCall, frame: Frame) -> None:
        while job.sent - job.seen >= wire.WINDOW:
            job.room.clear()
            await job.room.wait()
        self._output(job, frame)

    def _output(self, job: _ServedCall, frame: Frame) -> None:
        if not job.wanted:
            return
        try:
            data = encode(frame)
        except EncodeError as error:
            self._fail(job, self._dispatcher.duplex.error_code, str(error))
            return
        if len(data) > self._session.max_frame:
            self._fail(job, "too_large", self._session.size_error(f"the {frame.type} frame", data))
            return
        job.sent += 1
        self._send(job.caller, wire.CallOutput(self._inbox, job.attempt, job.sent, data))

    def _fail(self, job: _ServedCall, code: str, reason: str) -> None:
        self._send(
            job.caller, wire.Failed(self._inbox, job.attempt, code, reason[:_MAX_FAILURE_TEXT])
        )
        self._stop(job)

    def _stop(self, job: _ServedCall) -> None:
        job.wanted = False
        if job.call is not None:
            self._dispatcher.stop(job.call, CANCELLED)

    def _on_control(
        self, jobs: dict[int, _ServedCall], message: wire.Update | wire.Stop | wire.Ping
    ) -> None:
        if isinstance(message, wire.Ping):
            for number, running in jobs.items():
                if number in message.attempts:
                    self._update(running, *message.attempts[number])
                else:
                    self._stop(running)
            sent = {n: jobs[n].sent if n in jobs else None for n in message.attempts}
            self._send(message.sender, wire.Pong(self._inbox, sent))
        elif job := jobs.get(message.attempt):
            if isinstance(message, wire.Stop):
                self._stop(job)
            else:
                self._update(job, message.seen, message.ticks)

    def _update(self, job: _ServedCall, seen: int, ticks: int) -> None:
        job.silent, job.seen = 0, seen
        job.room.set()
        if job.call is not None and ticks > job.ticks:
            job.call.add_ticks(ticks - job.ticks)
        job.ticks = ticks

    def _beat(self) -> None:
        self._slots.closed = self._slots.closed or self._dispatcher.refusal is not None
        self._slots.beat()
        for jobs in self._jobs.values():
            for job in jobs.values():
                if job.silent >= job.patience:
                    self._stop(job)
                job.silent += wire.BEAT
