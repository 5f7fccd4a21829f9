"""The bounded buffer on every edge where one task passes frames to another.

A plain anyio memory stream yields to the event loop on each send and each receive. So the stream
carries *chunks* instead: the first frame starts a chunk and sends it to the waiting reader, and
later frames join that chunk until the reader has emptied it. A single frame is delivered at once;
under load one wake-up moves hundreds.

The buffer keeps the chunk until each frame has been taken. A memory stream loses an item that it
has handed to a reader who is then cancelled, but here that loses only a wake-up.
"""

from collections import deque
from collections.abc import Callable, Iterator, MutableSequence
from typing import Literal, get_args

from anyio.lowlevel import checkpoint, checkpoint_if_cancelled

from .base import Frame
from .errors import BufferOverflowError
from .waiting import Chunk, Handover, Wakeup

Overflow = Literal["block", "drop_oldest", "drop_newest", "fail"]
OVERFLOWS: tuple[Overflow, ...] = get_args(Overflow)
CAPACITY = 256

SLICE = 0.001
"""Seconds a task may work without letting the event loop run."""


class Buffer:
    """A FIFO of at most `capacity` frames. Ending it never waits, even when it is full."""

    __slots__ = (
        "_taken_at_overflow", "blocked", "capacity", "closed", "dropped", "ended", "error",
        "frames", "handover", "name", "on_detach", "overflow", "ready", "senders", "taken",
        "waiting", "writers",
    )  # fmt: skip

    def __init__(self, capacity: int = CAPACITY, overflow: Overflow = "block") -> None:
        self.name = "a channel"
        self.capacity = capacity
        self.overflow = overflow
        self.frames: Chunk = deque()
        self.handover = Handover()
        # Set by a join: the queue that this buffer joins when it gets a frame or ends.
        self.ready: deque[Buffer] | None = None
        self.writers: deque[Wakeup] = deque()
        # Counts writers until they run again, so a woken one still holds its place.
        self.blocked = 0
        # The tasks that wait in a channel's `send`, so that a scan can find cycles through it.
        self.senders: set[object] = set()
        # The frame of each writer that waits in `put`, in a list so that `purge` can remove it.
        self.waiting: dict[int, list[Frame]] = {}
        self.taken = 0
        self.dropped = 0
        self.ended = False
        self.error: BaseException | None = None
        self.closed = False
        self.on_detach: Callable[[], None] | None = None
        self._taken_at_overflow = -1

    @property
    def detached(self) -> bool:
        """Whether frames written from now on would reach nobody."""
        return self.closed or self.ended

    # The writer's side.

    def push(self, frame: Frame) -> None:
        """Add a frame without checking the capacity. A detached buffer discards it."""
        if self.closed or self.ended:
            return
        frames = self.frames
        frames.append(frame)
        if len(frames) == 1:
            self._notify_reader()

    def offer(self, frame: Frame) -> bool:
        """Add a frame and return True if there is room, a reader, and no writer waiting."""
        frames = self.frames
        if self.blocked or self.closed or self.ended or len(frames) >= self.capacity:
            return False
        frames.append(frame)
        if len(frames) == 1:
            self._notify_reader()
        return True

    def put_nowait(self, frame: Frame) -> bool:
        """Add a frame under the overflow policy. False means that the writer has to wait."""
        if self.offer(frame) or self.detached:
            return True
        return self.overflow != "block" and self._overflow(frame)

    async def put(self, frame: Frame, *, pause: bool = False) -> Frame | None:
        """Add a frame under the overflow policy. If this raises, the frame was not added.

        With `pause`, the event loop runs first. Returns the frame as `purge` has left it.
        """
        held = [frame]
        self.waiting[id(held)] = held
        try:
            if pause:
                await checkpoint()
            if self.overflow != "block":
                await self._let_reader_catch_up()
            if held and not self.put_nowait(held[0]):
                await self.room()
                if held:
                    self.push(held[0])
        finally:
            del self.waiting[id(held)]
        return held[0] if held else None

    @property
    def writable(self) -> bool:
        """Whether `room` would return at once."""
        return not self.blocked and self._has_room()

    async def room(self) -> None:
        """Wait until one frame may be pushed. Writers are served in the order they came."""
        if not self.blocked and self._has_room():
            return
        enqueue = self.writers.append
        self.blocked += 1
        try:
            while not self.detached:
                await self._wait_for_turn(enqueue)
                if self._has_room():
                    return
                enqueue = self.writers.appendleft
        finally:
            self.blocked -= 1
            if self.writers and self._has_room():
                self.writers.popleft().set()

    def end(self, error: BaseException | None = None) -> None:
        """Mark the end of the stream, as a failure if `error` is given. Later calls do nothing."""
        if self.ended:
            return
        self.ended, self.error = True, error
        if not self.frames:
            self._notify_reader()
        self._release_writers()

    def purge(self, purge: Callable[[MutableSequence[Frame]], None]) -> None:
        """Let a function remove frames: those in the buffer, and those that wait to enter it."""
        for held in self.waiting.values():
            purge(held)
        if not self.frames:
            return
        purge(self.frames)
        if self.ready is not None and not self.frames and not self.ended:
            self.ready.remove(self)
        if self.writers:
            self.writers.popleft().set()

    def _has_room(self) -> bool:
        return len(self.frames) < self.capacity or self.detached

    async def _wait_for_turn(self, enqueue: Callable[[Wakeup], None]) -> None:
        await checkpoint_if_cancelled()  # For the same reason as in `Receiver._wait`.
        turn = Wakeup()
        enqueue(turn)
        try:
            await turn
        finally:
            if not turn.is_set:
                self.writers.remove(turn)

    async def _let_reader_catch_up(self) -> None:
        """Yield to the reader before dropping frames: a source that never waits fills any buffer.

        A reader that has taken nothing since the last overflow is not waited for again.
        """
        if self.taken == self._taken_at_overflow:
            return
        for _ in range(4):  # A waiting reader needs up to three loop iterations to run.
            if self._has_room():
                return
            await checkpoint()
        self._taken_at_overflow = self.taken

    def _overflow(self, frame: Frame) -> bool:
        """Apply the policy. False means that there are only control frames, so the writer waits."""
        if self.overflow == "fail":
            self.end(
                BufferOverflowError(
                    f"{self.name} overflowed at {self.capacity} frames: read it faster, raise its "
                    "capacity, or choose another overflow policy"
                )
            )
            if self.on_detach is not None:
                self.on_detach()
            return True
        if self.overflow == "drop_newest" and not frame.is_control:
            self.dropped += 1
            return True
        places = range(len(self.frames))
        for place in places if self.overflow == "drop_oldest" else reversed(places):
            if not self.frames[place].is_control:
                del self.frames[place]
                self.frames.append(frame)
                self.dropped += 1
                return True
        return False

    def _notify_reader(self) -> None:
        if self.ready is not None:
            self.ready.append(self)
        self.handover.send(self.frames)

    def _release_writers(self) -> None:
        while self.writers:
            self.writers.popleft().set()

    # The reader's side.

    def take(self) -> Frame:
        """Remove the first frame and wake a waiting writer. Raises `IndexError` if empty."""
        self.taken += 1
        if self.writers:
            self.writers.popleft().set()
        return self.frames.popleft()

    def drain(self) -> Iterator[Frame]:
        """Take frames one at a time until the buffer is empty."""
        frames, writers = self.frames, self.writers
        while frames:
            self.taken += 1
            if writers:
                writers.popleft().set()
            yield frames.popleft()

    async def wait(self) -> bool:
        """Wait for a frame, without taking it. False means that none will come."""
        if self.blocked and not self.frames:
            await checkpoint()  # The writer has just been woken, so one pass of the loop will do.
        while not self.frames:
            if self.ended or self.closed:
                return False
            try:
                await self.handover.wait()
            finally:
                # One chunk wakes one reader, so tasks that share this end wake each other.
                if self.handover.parked and (self.frames or self.detached):
                    self.handover.send(self.frames)
        return True

    def close(self) -> None:
        """Stop reading permanently: discard the remaining frames and wake every waiting task."""
        if self.closed:
            return
        self.closed = True
        self.frames.clear()
        self._release_writers()
        self.handover.send(self.frames)
        if self.on_detach is not None:
            self.on_detach()
