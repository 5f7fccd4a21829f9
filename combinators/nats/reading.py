"""The reading end of a durable edge."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from time import perf_counter as clock
from typing import Self

from frameweave.frames import ClosedError, DecodeError, Frame, UsageError, decode
from frameweave.frames.buffer import SLICE

from ..engine.worker import ChainWorker
from ..runtime.details import Detail
from ..runtime.tasks import log
from .client import Address, Msg, NatsError, cancellable, connect
from .consumer import Consumer, Place
from .following import Follower
from .streams import POLL, Limits, Stream

_REASON = "Frameweave-Reason"
_MAX_REASON = 300
_SOON, _LATER = 0.001, 0.05


class DeadLetter(Frame, frozen=True):
    """A message that a durable edge's reader could not decode, and why."""

    data: bytes
    reason: str


@dataclass(frozen=True)
class Plan:
    """All that is needed to start reading."""

    address: Address
    limits: Limits
    types: tuple[type[Frame], ...]
    window: int
    until_empty: bool
    dead: bool = False


class Inbound:
    """An edge's frames, each with the place by which it is acknowledged."""

    def __init__(self, consumer: Consumer, plan: Plan) -> None:
        self.consumer = consumer
        self._plan = plan
        self._buried = 0

    async def next(self) -> tuple[Place, Frame] | None:
        """The next frame, or None at the end. Cancelling this loses nothing."""
        ready = self.consumer.ready
        while await self.consumer.wait(until_empty=self._plan.until_empty):
            place, message = first = ready[0]
            try:
                frame = self._read(message)
            except DecodeError as error:
                await cancellable(self._bury(place, message, str(error)))
                if ready and ready[0] is first:
                    self.consumer.ack(ready.popleft()[0])
                    self._buried += 1
            else:
                ready.popleft()
                return place, frame
        return None

    def details(self) -> Iterator[Detail]:
        yield self.consumer.stream.detail(0, self.consumer.acknowledged)
        if self._buried:
            yield Detail("dead letters", "stream", "idle", 0, frames_in=self._buried)

    def _read(self, message: Msg) -> Frame:
        if self._plan.dead:
            return DeadLetter(message.data, (message.headers or {}).get(_REASON, ""))
        return decode(message.data, types=self._plan.types)

    async def _bury(self, place: Place, message: Msg, reason: str) -> None:
        """Copy a message to the dead letters, waiting out an outage."""
        session = self.consumer.stream.session
        grave = Stream(session, Limits(), dead=True)
        reason = ascii(reason)[1:-1][:_MAX_REASON]
        headers = {_REASON: reason, "Nats-Msg-Id": f"{place[0]}-{place[1]}"}
        while True:
            reconnects = session.reconnects
            try:
                if not self._buried:
                    await grave.ensure()
                await grave.js.publish(
                    grave.subject, message.data[: session.max_frame], headers=headers
                )
                break
            except NatsError as error:
                session.check_open()
                if session.client.is_connected and reconnects == session.reconnects:
                    what = f"cannot keep a dead letter ({reason}) on"
                    raise session.unavailable(what, error) from None
                await asyncio.sleep(POLL)
        report = log.debug if self._buried else log.warning
        report("moved a message to %r, where dead_letters() reads it: %s", grave.subject, reason)


@asynccontextmanager
async def inbound(plan: Plan) -> AsyncIterator[Inbound]:
    async with connect(plan.address) as session:
        consumer = Consumer(Stream(session, plan.limits, dead=plan.dead), plan.window)
        await cancellable(consumer.start())
        yield Inbound(consumer, plan)


class Reader:
    """Made by `async with edge.reader()`. Only `ack` acknowledges a frame."""

    def __init__(self, frames: Inbound) -> None:
        self._frames = frames
        self._given: dict[Place, str] = {}
        self._places: dict[str, deque[Place]] = {}
        self._due = 0.0
        self.scan_details = frames.details

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        if clock() > self._due:
            await asyncio.sleep(0)
            self._due = clock() + SLICE
        if (taken := await self._frames.next()) is None:
            raise StopAsyncIteration
        place, frame = taken
        self._given[place] = frame.id
        self._places.setdefault(frame.id, deque()).append(place)
        return frame

    def ack(self, frame: Frame, *, earlier: bool = False) -> None:
        """Say that the frame with this `id` has been dealt with, and perhaps all before it too."""
        self._frames.consumer.check()
        if frame.id not in self._places:
            raise UsageError(f"no frame with the id {frame.id!r} is waiting to be acknowledged")
        last = self._places[frame.id][0]
        while earlier and (first := next(iter(self._given))) != last:
            self._settle(first)
        self._settle(last)

    def _settle(self, place: Place) -> None:
        frame_id = self._given.pop(place)
        self._places[frame_id].popleft()
        if not self._places[frame_id]:
            del self._places[frame_id]
        self._frames.consumer.ack(place)


@asynccontextmanager
async def open_reader(plan: Plan) -> AsyncIterator[Reader]:
    async with inbound(plan) as frames:
        try:
            yield Reader(frames)
        finally:
            frames.consumer.fail(ClosedError("this reader's `async with` block has been left"))


class FlowSource:
    """One run of `edge.source()`. It acknowledges each frame once the flow has dealt with it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stack = AsyncExitStack()
        self._frames: Inbound | None = None
        self._follower: Follower[Place]
        self._current: Place | None = None
        self._fed = asyncio.Event()

    def placed_at(self, worker: ChainWorker) -> None:
        self._follower = Follower(worker)

    def scan_details(self) -> Iterator[Detail]:
        return self._frames.details() if self._frames else iter(())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        if self._frames is None:
            self._frames = await self._stack.enter_async_context(inbound(self._plan))
            self._frames.consumer.stream.session.tasks.spawn(self._keep_up, "nats acknowledger")
        self._note_fed()
        if (taken := await self._frames.next()) is None:
            raise StopAsyncIteration
        self._current, frame = taken
        return frame

    async def aclose(self) -> None:
        """Frames that are still on their way are waited for, unless the flow is being left."""
        async with self._stack:
            if self._frames is not None:
                if self._follower.ended_cleanly:
                    self._note_fed()  # A stage such as `take` has had enough.
                await self._acknowledge()

    def _note_fed(self) -> None:
        if self._current is not None:
            self._follower.fed(self._current)
            self._current = None
            self._fed.set()

    async def _keep_up(self) -> None:
        assert self._frames is not None
        while not self._follower.cut_off:
            await self._fed.wait()
            await self._acknowledge()
            self._fed.clear()
        self._frames.consumer.fail(self._follower.cut_off)

    async def _acknowledge(self) -> None:
        """Poll until no frame is on its way, so that other flows pay nothing for being watched."""
        assert self._frames is not None
        pause = _SOON
        while True:
            dealt = self._follower.dealt_with()
            for place in dealt:
                self._frames.consumer.ack(place)
            if not self._follower.following or self._follower.cut_off:
                return
            pause = _SOON if dealt else min(2 * pause, _LATER)
            await asyncio.sleep(pause)
