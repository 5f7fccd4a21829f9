"""The bounded buffer on every edge where one task passes frames to another.

A plain anyio memory stream yields to the event loop on each send and each receive. So a stream
carries a *chunk*: a deque of frames, which the writer sends when it adds the first. Later frames
join that chunk until the reader has emptied it, and the writer then takes the deque back for the
next. A single frame is delivered at once; under load one wake-up moves hundreds.

The reader takes frames only from the chunk that a stream has delivered. It waits on a future of
its own, and then receives and takes in one step, so a cancelled wait loses nothing. The stream's
own `receive` would lose the item that it had handed to a reader who was then cancelled.
"""

from collections import deque
from collections.abc import Callable, Iterator, MutableSequence
from typing import Literal, get_args

from anyio.lowlevel import checkpoint, checkpoint_if_cancelled

from .base import Frame
from .checks import check_count
from .errors import BufferOverflowError
from .sizes import Scale, count_bytes, count_frames
from .streams import SPARE_STREAMS, Chunk, Stream, new_stream
from .waiting import Future, WaitQueue, Wakeup, new_future

Overflow = Literal["block", "drop_oldest", "drop_newest", "fail"]
OVERFLOWS: tuple[Overflow, ...] = get_args(Overflow)
CAPACITY = 256

SLICE = 0.001
"""Seconds a task may work without letting the event loop run."""


def check_max_bytes(max_bytes: int | None) -> int | None:
    """Return it. Raises `UsageError` or `WrongTypeError` unless it is None or at least 1."""
    return None if max_bytes is None else check_count("max_bytes", max_bytes)


_NO_CHUNK: Chunk = deque(maxlen=0)


class Buffer:
    """A FIFO of at most `capacity` frames. Ending it never waits, even when it is full.

    It may have a `scale` too, for `max_bytes` or to count a batch as its frames. A writer may
    append to `frames` directly while there are some, but fewer than `unweighed`, which is then 0.
    Anyone may look at `frames`, but a reader takes from `received or receive()`.
    """

    __slots__ = (
        "_stream", "_taken_at_overflow", "blocked", "capacity", "closed",
        "dropped", "ended", "error", "frames", "max_bytes", "name", "on_detach", "overflow",
        "readers", "ready", "received", "scale", "senders", "taken", "unweighed", "waiting",
        "writers",
    )  # fmt: skip

    def __init__(
        self, capacity: int = CAPACITY, overflow: Overflow = "block", max_bytes: int | None = None
    ) -> None:
        self.name = "a channel"
        self.capacity = capacity
        self.overflow = overflow
        self.frames: Chunk = deque()
        self.max_bytes = max_bytes
        self.scale = None if max_bytes is None else Scale(self.frames, count_bytes, max_bytes)
        self.unweighed = capacity if max_bytes is None else 0
        # The chunk that a stream last delivered, or None while there is one in `_stream`.
        self.received: Chunk | None = _NO_CHUNK
        self._stream: Stream | None = None
        # The inputs of a join share one queue.
        self.readers = WaitQueue()
        # Set by a join: the queue that this buffer joins when it gets a frame or ends.
        self.ready: deque[Buffer] | None = None
        self.writers: list[Wakeup] = []
        # Counts writers until they run again, so a woken one still holds its place.
        self.blocked = 0
        # The tasks that wait in a channel's `send`, so that a scan can find cycles through it.
        self.senders: dict[object, None] = {}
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

    @property
    def full(self) -> bool:
        """Whether there is no room for the frame that was last refused, or else for any."""
        return not self._fits(1 if self.scale is None else self.scale.refused or 1)

    @property
    def depth(self) -> int:
        """How much of `capacity` is in use."""
        if self.scale is None or self.max_bytes is not None:
            return len(self.frames)
        return self.scale.load

    def count_batches(self) -> None:
        """From now on, count a batch as its frames. One that is too large fills the buffer."""
        if self.scale is None:
            capacity, self.unweighed = self.capacity, 0
            self.scale = Scale(self.frames, lambda f: min(count_frames(f), capacity), capacity)

    # The writer's side.

    def push(self, frame: Frame) -> None:
        """Add a frame without checking the capacity. A detached buffer discards it."""
        if self.closed or self.ended:
            return
        if self.scale is not None:
            self.scale.add(self.scale.weigh(frame))
        frames = self.frames
        frames.append(frame)
        if len(frames) == 1:
            self._send_chunk()

    def offer(self, frame: Frame) -> bool:
        """Add a frame and return True if there is room, a reader, and no writer waiting."""
        frames = self.frames
        if self.blocked or self.closed or self.ended:
            return False
        if len(frames) >= self.unweighed and not self._add_weight(frame):
            return False
        frames.append(frame)
        if len(frames) == 1:
            self._send_chunk()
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
                await self._let_reader_catch_up(self._weigh(frame))
            if held and not self.put_nowait(held[0]):
                await self.room(self._weigh(held[0]))
                if held:
                    self.push(held[0])
        finally:
            del self.waiting[id(held)]
        return held[0] if held else None

    async def room(self, weight: int = 1) -> None:
        """Wait until one frame may be pushed. Writers are served in the order they came."""
        if not self.blocked and self._has_room(weight):
            return
        place = len(self.writers)
        self.blocked += 1
        try:
            while not self.detached:
                await self._wait_for_turn(place)
                if self._has_room(weight):
                    return
                place = 0
        finally:
            self.blocked -= 1
            if self.writers and self._has_room(0):
                self.writers.pop(0).set()

    def end(self, error: BaseException | None = None) -> None:
        """Mark the end of the stream, as a failure if `error` is given. Later calls do nothing."""
        if self.ended:
            return
        self.ended, self.error = True, error
        if not self.frames:
            if self.ready is not None:
                self.ready.append(self)
            if self.readers:
                self.readers.wake()
        if self.writers:
            self._release_writers()

    def purge(self, purge: Callable[[MutableSequence[Frame]], None]) -> None:
        """Let a function remove frames: those in the buffer, and those that wait to enter it."""
        for held in self.waiting.values():
            purge(held)
        if not self.frames:
            return
        purge(self.frames)
        if self.scale is not None:
            self.scale.weigh_again()
        if self.ready is not None and not self.frames and not self.ended:
            self.ready.remove(self)
        if self.writers:
            self.writers.pop(0).set()

    def _weigh(self, frame: Frame) -> int:
        return 1 if self.scale is None else self.scale.weigh(frame)

    def _add_weight(self, frame: Frame) -> bool:
        """Put a frame on the scale, if there is one and the frame fits."""
        if self.scale is None:
            return False
        weight = self.scale.weigh(frame)
        if not self._fits(weight):
            self.scale.refused = weight
            return False
        self.scale.add(weight)
        return True

    def _fits(self, weight: int) -> bool:
        return len(self.frames) < self.capacity and (self.scale is None or self.scale.fits(weight))

    def _has_room(self, weight: int) -> bool:
        return self._fits(weight) or self.detached

    def describe_limit(self) -> str:
        """The limit that a full buffer has reached, for an error message."""
        if self.max_bytes is None or len(self.frames) >= self.capacity:
            return f"{self.capacity} frames"
        return f"{self.max_bytes:,} bytes"

    async def _wait_for_turn(self, place: int) -> None:
        await checkpoint_if_cancelled()  # For the same reason as in `Receiver._pause`.
        self.writers.insert(place, turn := Wakeup())
        try:
            await turn
        finally:
            if not turn.is_set:
                self.writers.remove(turn)

    async def _let_reader_catch_up(self, weight: int) -> None:
        """Yield to the reader before dropping frames: a source that never waits fills any buffer.

        A reader that has taken nothing since the last overflow is not waited for again.
        """
        if self.taken == self._taken_at_overflow:
            return
        for _ in range(4):  # A waiting reader needs up to three loop iterations to run.
            if self._has_room(weight):
                return
            await checkpoint()
        self._taken_at_overflow = self.taken

    def _overflow(self, frame: Frame) -> bool:
        """Apply the policy. False means that there are only control frames, so the writer waits."""
        if self.overflow == "fail":
            self.end(
                BufferOverflowError(
                    f"{self.name} overflowed at {self.describe_limit()}: read it faster, raise "
                    "its capacity, or choose another overflow policy"
                )
            )
            if self.on_detach is not None:
                self.on_detach()
            return True
        if self.overflow == "drop_newest" and not frame.is_control:
            self.dropped += 1
            return True
        weight = self._weigh(frame)
        while self._drop_one():
            if self._fits(weight):
                if self.scale is not None:
                    self.scale.add(weight)
                # Not `push`: the reader was told of the frames that this one replaces.
                self.frames.append(frame)
                return True
        return False

    def _drop_one(self) -> bool:
        places = range(len(self.frames))
        for place in places if self.overflow == "drop_oldest" else reversed(places):
            if not self.frames[place].is_control:
                if self.scale is not None:
                    self.scale.remove(place)
                del self.frames[place]
                self.dropped += 1
                return True
        return False

    def _send_chunk(self) -> None:
        """Send the chunk that has just got its first frame, and wake the reader."""
        if self.received is not None:  # Else it was purged unread, and is still in the stream.
            try:
                stream = SPARE_STREAMS.pop()
            except IndexError:
                stream = new_stream()
            self.received, self._stream = None, stream
            stream[0].send_nowait(self.frames)
        if self.ready is not None:
            self.ready.append(self)
        if self.readers:
            self.readers.wake()

    def _release_writers(self) -> None:
        for writer in self.writers:
            writer.set()
        self.writers.clear()

    # The reader's side.

    def receive(self) -> Chunk:
        """Take the chunk out of the stream. There is one if there are frames, but no `received`."""
        stream, self._stream = self._stream, None
        assert stream is not None
        chunk = self.received = stream[1].receive_nowait()
        SPARE_STREAMS.append(stream)
        return chunk

    def take(self) -> Frame:
        """Remove the first frame, which must be there, and wake a waiting writer."""
        self.taken += 1
        if self.writers:
            self.writers.pop(0).set()
        return (self.received or self.receive()).popleft()

    def drain(self) -> Iterator[Frame]:
        """Take frames one at a time until the buffer is empty."""
        frames, writers = self.frames, self.writers
        while frames:
            self.taken += 1
            if writers:
                writers.pop(0).set()
            yield (self.received or self.receive()).popleft()

    async def wait(self) -> bool:
        """Wait for a frame, without taking it. False means that none will come."""
        if self.blocked and not self.frames:
            await checkpoint()  # The writer has just been woken, so one pass of the loop will do.
        while not self.frames:
            if self.ended or self.closed:
                return False
            self.readers.append(future := new_future())
            try:
                await future
            finally:
                self.stop_waiting(future)
        return True

    def stop_waiting(self, future: Future) -> None:
        """Take a reader's future out of `readers`, whether it was woken or cancelled."""
        self.readers.remove(future)
        # One chunk wakes one reader, so tasks that share this end wake each other.
        if self.readers and (self.frames or self.detached):
            self.readers.wake()

    def close(self) -> None:
        """Stop reading permanently: discard the remaining frames and wake every waiting task."""
        if self.closed:
            return
        self.closed = True
        self.frames.clear()
        if self.writers:
            self._release_writers()
        if self.readers:
            self.readers.wake()
        if self.on_detach is not None:
            self.on_detach()
