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
from ..runtime.backoff import Backoff, pause_after
from ..runtime.details import Detail
from ..runtime.tasks import log
from .client import Address, Msg, NatsError, cancellable, connect
from .consumer import Consumer, MessageKey
from .following import FrameTracker
from .streams import POLL, Stream, StreamLimits

_REASON = "Frameweave-Reason"
_MAX_REASON = 300
_ACK_POLLING = Backoff(delay=0.001, max_delay=0.05, jitter=0)


class DeadLetter(Frame, frozen=True):
    """A message that a durable edge's reader could not decode, and why."""

    data: bytes
    reason: str


@dataclass(frozen=True)
class ReadPlan:
    """The settings for reading an edge, or its dead letters if `dead` is true."""

    address: Address
    limits: StreamLimits
    types: tuple[type[Frame], ...]
    window: int
    until_empty: bool
    dead: bool = False


class FrameDecoder:
    """Decodes a consumer's messages, and moves those that it cannot to the dead letters."""

    def __init__(self, consumer: Consumer, plan: ReadPlan) -> None:
        self.consumer = consumer
        self._plan = plan
        self._dead_count = 0

    async def next(self) -> tuple[MessageKey, Frame] | None:
        """Return the next frame and its key, or None at the end. Cancelling loses nothing.

        Raises the consumer's failure, or `CallError` if a dead letter cannot be stored.
        """
        ready = self.consumer.ready
        while await self.consumer.wait(until_empty=self._plan.until_empty):
            key, message = first = ready[0]
            try:
                frame = self._read(message)
            except DecodeError as error:
                await cancellable(self._dead_letter(key, message, str(error)))
                if ready and ready[0] is first:
                    self.consumer.ack(ready.popleft()[0])
                    self._dead_count += 1
            else:
                ready.popleft()
                return key, frame
        return None

    def details(self) -> Iterator[Detail]:
        """Describe the stream and its dead letters for a scan."""
        yield self.consumer.stream.detail(0, self.consumer.acknowledged)
        if self._dead_count:
            yield Detail("dead letters", "stream", "idle", 0, frames_in=self._dead_count)

    def _read(self, message: Msg) -> Frame:
        if self._plan.dead:
            return DeadLetter(message.data, (message.headers or {}).get(_REASON, ""))
        return decode(message.data, types=self._plan.types)

    async def _dead_letter(self, key: MessageKey, message: Msg, reason: str) -> None:
        """Copy a message to the dead letters, waiting out an outage."""
        session = self.consumer.stream.session
        dead = Stream(session, StreamLimits(), dead=True)
        reason = ascii(reason)[1:-1][:_MAX_REASON]
        headers = {_REASON: reason, "Nats-Msg-Id": f"{key[0]}-{key[1]}"}
        while True:
            reconnects = session.reconnects
            try:
                if not self._dead_count:
                    await dead.ensure()
                await dead.js.publish(
                    dead.subject, message.data[: session.max_frame], headers=headers
                )
                break
            except NatsError as error:
                session.check_open()
                if session.client.is_connected and reconnects == session.reconnects:
                    what = f"cannot keep a dead letter ({reason}) on"
                    raise session.unavailable(what, error) from None
                await asyncio.sleep(POLL)
        report = log.debug if self._dead_count else log.warning
        report("moved a message to %r, where dead_letters() reads it: %s", dead.subject, reason)


@asynccontextmanager
async def open_decoder(plan: ReadPlan) -> AsyncIterator[FrameDecoder]:
    """Connect and take over the edge. Raises `CallError` if JetStream cannot be reached."""
    async with connect(plan.address) as session:
        consumer = Consumer(Stream(session, plan.limits, dead=plan.dead), plan.window)
        await cancellable(consumer.start())
        yield FrameDecoder(consumer, plan)


class Reader:
    """An async iterator of an edge's frames, oldest first, from `async with edge.reader()`.

    Only `ack` acknowledges a frame; the rest are redelivered to the next reader. Iterating raises
    `ProtocolError` if another reader takes over, `CallError` if the connection is lost for good,
    and `ClosedError` after the block.
    """

    def __init__(self, frames: FrameDecoder) -> None:
        self._frames = frames
        self._unacked: dict[MessageKey, str] = {}
        self._keys_by_id: dict[str, deque[MessageKey]] = {}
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
        key, frame = taken
        self._unacked[key] = frame.id
        self._keys_by_id.setdefault(frame.id, deque()).append(key)
        return frame

    def ack(self, frame: Frame, *, earlier: bool = False) -> None:
        """Acknowledge the frame with this `id`, and with `earlier` all frames before it too.

        Frames may be acknowledged in any order. Use `earlier` only if all earlier frames are done
        with, which is not so when conversations are interleaved.

        Raises `UsageError` if no such frame is unacknowledged, or the error that stopped the
        reader.
        """
        self._frames.consumer.check()
        if frame.id not in self._keys_by_id:
            raise UsageError(f"no frame with the id {frame.id!r} is waiting to be acknowledged")
        last = self._keys_by_id[frame.id][0]
        while earlier and (first := next(iter(self._unacked))) != last:
            self._ack_one(first)
        self._ack_one(last)

    def _ack_one(self, key: MessageKey) -> None:
        frame_id = self._unacked.pop(key)
        self._keys_by_id[frame_id].popleft()
        if not self._keys_by_id[frame_id]:
            del self._keys_by_id[frame_id]
        self._frames.consumer.ack(key)


@asynccontextmanager
async def open_reader(plan: ReadPlan) -> AsyncIterator[Reader]:
    """Yield a `Reader` that is closed with the block. Raises what `open_decoder` does."""
    async with open_decoder(plan) as frames:
        try:
            yield Reader(frames)
        finally:
            frames.consumer.fail(ClosedError("this reader's `async with` block has been left"))


class FlowSource:
    """One execution of `edge.source()`. It acknowledges each frame that the flow has finished."""

    def __init__(self, plan: ReadPlan) -> None:
        self._plan = plan
        self._stack = AsyncExitStack()
        self._frames: FrameDecoder | None = None
        self._tracker: FrameTracker[MessageKey]
        self._current: MessageKey | None = None
        self._fed = asyncio.Event()

    def placed_at(self, worker: ChainWorker) -> None:
        self._tracker = FrameTracker(worker)

    def scan_details(self) -> Iterator[Detail]:
        """Describe the stream for a scan. Empty until connected."""
        return self._frames.details() if self._frames else iter(())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        if self._frames is None:
            self._frames = await self._stack.enter_async_context(open_decoder(self._plan))
            self._frames.consumer.stream.session.tasks.spawn(self._ack_loop, "nats acknowledger")
        self._note_fed()
        if (taken := await self._frames.next()) is None:
            raise StopAsyncIteration
        self._current, frame = taken
        return frame

    async def aclose(self) -> None:
        """Wait for frames in flight and acknowledge them, unless cancelled; then disconnect."""
        async with self._stack:
            if self._frames is not None:
                if self._tracker.ended_cleanly:
                    self._note_fed()  # A stage such as `take` has ended the flow.
                await self._acknowledge()

    def _note_fed(self) -> None:
        if self._current is not None:
            self._tracker.fed(self._current)
            self._current = None
            self._fed.set()

    async def _ack_loop(self) -> None:
        assert self._frames is not None
        while not self._tracker.cut_off:
            await self._fed.wait()
            await self._acknowledge()
            self._fed.clear()
        self._frames.consumer.fail(self._tracker.cut_off)

    async def _acknowledge(self) -> None:
        """Poll until no frame is in flight. Polling spares the engine a hook on every frame."""
        assert self._frames is not None
        polls = 1
        while True:
            finished = self._tracker.pop_finished()
            for key in finished:
                self._frames.consumer.ack(key)
            if not self._tracker.has_pending or self._tracker.cut_off:
                return
            polls = 1 if finished else polls + 1
            await asyncio.sleep(pause_after(_ACK_POLLING, polls))
