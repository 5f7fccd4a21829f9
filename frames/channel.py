"""The two ends of a bounded channel, as anyio object streams."""

from asyncio import AbstractEventLoop
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import perf_counter as clock
from typing import Any, Self, cast

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled
from typing_extensions import TypeVar

from .base import Frame
from .buffer import CAPACITY, OVERFLOWS, SLICE, Buffer, Overflow, check_max_bytes
from .checks import check_choice, check_count
from .control import Control
from .errors import ClosedError, ReaderGoneError, WrongTypeError, wrap_stop_exception
from .waiting import asyncio_checkpoint, current_task, new_future

T = TypeVar("T", bound=Frame, default=Any)
T_co = TypeVar("T_co", bound=Frame, covariant=True, default=Any)
T_contra = TypeVar("T_contra", bound=Frame, contravariant=True, default=Any)

CANCEL_CHECK_EVERY = 16
"""Frames that a reader may take before a wait checks that its scope has not been cancelled.

anyio cannot cancel a task whose wait is already over, as it may be on every pass of the loop. A
check at every wait would cost a lone frame more than the buffer itself does.
"""


# A class only so that it can take a frame type, as anyio's `create_memory_object_stream` does.
class channel(tuple["Sender[T]", "Receiver[T]"]):
    """Create a bounded channel. Send to the `Sender`, and read `source(receiver)` in a flow.

    Frames arrive in order, and at most `capacity` wait. When it is full, `overflow` decides whether
    a send waits, drops a data frame, or fails the channel. `channel[Text]()` tells a type checker
    which data frames it carries.

    With `max_bytes`, it is also full when the next frame would take its contents past that size.
    A frame that is larger by itself passes alone.

    Raises `UsageError` for a limit below 1 or an unknown policy, and `WrongTypeError` for a
    limit that is not an integer.
    """

    def __new__(
        cls, capacity: int = CAPACITY, *, overflow: Overflow = "block", max_bytes: int | None = None
    ) -> Self:
        check_choice("overflow", overflow, OVERFLOWS)
        buffer = Buffer(check_count("capacity", capacity), overflow, check_max_bytes(max_bytes))
        return cast(Self, (Sender(buffer), Receiver(buffer)))


class Sender(ObjectSendStream[T_contra | Control]):
    """The writing end of a channel. Any number of tasks may share it.

    As a context manager it closes the channel, or fails it if the block raised.
    """

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._closed = False
        self._holders = 0
        # While a feedback stage writes here too, that stage decides when the channel ends.
        self._on_close: Callable[[], None] = buffer.end
        self._checked: type = Frame
        self._due = 0.0
        self._seen_taken = -1

    async def send(self, item: T_contra | Control) -> None:
        """Add a frame, waiting while the channel is full. If this raises, it was not delivered.

        Raises `WrongTypeError` for anything but a frame, `ClosedError` after `close` or `fail`,
        `ReaderGoneError` once the reader has closed, and `BufferOverflowError` when a channel with
        the policy `"fail"` overflows.
        """
        buffer = self._buffer
        pause = False
        if clock() > self._due:
            # If the reader has moved on, this task has been waiting anyway.
            pause = buffer.taken == self._seen_taken
            self._due, self._seen_taken = clock() + SLICE, buffer.taken
        if type(item) is not self._checked or self._closed or buffer.closed or buffer.ended:
            self._check(item)
        if pause or not buffer.offer(item):
            buffer.senders[task := current_task()] = None
            try:
                await buffer.put(item, pause=pause)
            finally:
                buffer.senders.pop(task, None)
            if pause:
                self._due, self._seen_taken = clock() + SLICE, buffer.taken
            if buffer.detached:
                self._check(item)

    def send_nowait(self, item: T_contra | Control) -> None:
        """Like `send`, but raises `anyio.WouldBlock` where that would wait."""
        self._check(item)
        if not self._buffer.put_nowait(item):
            raise anyio.WouldBlock(f"the channel is full, with {self._buffer.describe_limit()}")
        if self._buffer.detached:
            self._check(item)

    def close(self) -> None:
        """End the stream. The reader still gets the frames already sent."""
        self._closed = True
        self._on_close()

    def fail(self, error: BaseException) -> None:
        """End the stream with an error, which the reader gets after the frames already sent.

        Raises `WrongTypeError` if `error` is not an exception.
        """
        if not isinstance(error, BaseException):
            raise WrongTypeError(f"fail() takes an exception, not {type(error).__name__}")
        self._closed = True
        self._buffer.end(wrap_stop_exception(error))

    async def aclose(self) -> None:
        """The same as `close`. It never waits."""
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_val: BaseException | None, exc_tb: object) -> None:
        if exc_val is None:
            self.close()
        elif isinstance(exc_val, Exception):
            self.fail(exc_val)
        else:
            self.fail(ClosedError("the channel's sender was interrupted before it had finished"))

    async def __aexit__(
        self, exc_type: object, exc_val: BaseException | None, exc_tb: object
    ) -> None:
        self.__exit__(exc_type, exc_val, exc_tb)

    def _check(self, item: Frame) -> None:
        if not isinstance(item, Frame):
            raise WrongTypeError(
                f"a channel carries frames, not {type(item).__name__}: wrap it, as in Text(...)"
            )
        self._checked = type(item)
        buffer = self._buffer
        if buffer.ended and buffer.error is not None and not self._closed:
            raise buffer.error
        if buffer.ended or (self._closed and not buffer.closed):
            raise ClosedError("the channel has been closed, so nothing more can be sent")
        if buffer.closed:
            raise ReaderGoneError("the channel's reader has stopped, so nothing more can be sent")


@dataclass(slots=True, eq=False, repr=False)
class ReaderStats:
    """Who reads and since when, as of its last wait. This is how a scan tells slow from stuck."""

    now: Callable[[], float]
    since: float
    task: object
    taken: int = 0
    waiting: int = 0
    gave_up: bool = False


class Receiver(ObjectReceiveStream[T_co]):
    """The reading end of a channel. A receive that is cancelled loses no frame."""

    def __init__(self, buffer: Buffer, loop: AbstractEventLoop | None = None) -> None:
        self._buffer = buffer
        self._frames = buffer.frames
        self._loop = loop
        self._reading: ReaderStats | None = None
        self._due = 0.0
        self._check_at = CANCEL_CHECK_EVERY

    async def __anext__(self) -> T_co:
        # `Buffer.wait` and `Buffer.take` are inlined: this runs for every frame that leaves a flow.
        buffer, frames = self._buffer, self._frames
        # Every wait comes before the frame is taken, which is what makes cancelling safe.
        if not frames or clock() > self._due:
            pause = None
            overdue = buffer.taken >= self._check_at or (buffer.ended and clock() > self._due)
            if frames or buffer.blocked or overdue:
                pause = self._pause()
            if (reading := self._reading) is not None:
                reading.task, reading.taken = current_task(self._loop), buffer.taken
                reading.waiting += 1
            gave_up = True
            try:
                if pause is not None:
                    await pause
                while not (frames or buffer.ended or buffer.closed):
                    buffer.readers.append(future := new_future(self._loop))
                    try:
                        await future
                    finally:
                        buffer.stop_waiting(future)
                gave_up, self._due = False, clock() + SLICE
            finally:
                if reading is not None:
                    reading.waiting -= 1
                    reading.since, reading.gave_up = reading.now(), gave_up
            if not frames:
                raise self._ending(StopAsyncIteration)
        buffer.taken += 1
        if buffer.blocked and buffer.writers:
            buffer.writers.pop(0).set()
        return (buffer.received or buffer.receive()).popleft()  # type: ignore[return-value]

    async def receive(self) -> T_co:
        """Return the next frame, waiting for one if necessary.

        After the last frame, raises the stream's error if it failed, or else `anyio.EndOfStream`.
        Raises `ClosedError` once this end has been closed.
        """
        if self._frames and clock() <= self._due:
            return cast(T_co, self._buffer.take())
        try:
            return await Receiver.__anext__(self)
        except StopAsyncIteration:
            raise anyio.EndOfStream from None

    def receive_nowait(self) -> T_co:
        """Like `receive`, but raises `anyio.WouldBlock` where that would wait."""
        if self._frames:
            return cast(T_co, self._buffer.take())
        if self._buffer.detached:
            raise self._ending(anyio.EndOfStream)
        raise anyio.WouldBlock("no frame is ready")

    def close(self) -> None:
        """Stop reading and discard unread frames. Stages that feed only this end stop too."""
        self._buffer.close()

    async def aclose(self) -> None:
        """The same as `close`. It never waits."""
        self.close()

    def _pause(self) -> Awaitable[None]:
        """Return what to await before a wait, so that other tasks and cancels get in."""
        buffer = self._buffer
        # A blocked writer has just been woken, so one pass of the loop will do.
        if buffer.frames or buffer.blocked:
            return self._yield()
        self._check_at = buffer.taken + CANCEL_CHECK_EVERY
        return checkpoint_if_cancelled()

    def _yield(self) -> Awaitable[None]:
        return checkpoint() if self._loop is None else asyncio_checkpoint()

    def _ending(self, clean_end: type[Exception]) -> BaseException:
        if self._buffer.closed:
            return ClosedError("this stream has been closed: read it inside its `async with` block")
        return clean_end() if self._buffer.error is None else self._buffer.error


# What the engine needs from a channel. These are functions so that they are not part of the
# public classes.


def buffer_of(end: Sender | Receiver) -> Buffer:
    """The buffer that a channel's two ends share."""
    return end._buffer


def hold_open(sender: Sender) -> None:
    """Count one more stage that writes to this end. The last to `release` it closes it."""
    sender._holders += 1


def release(sender: Sender) -> None:
    """Undo one `hold_open`."""
    sender._holders -= 1
    if not sender._holders:
        sender.close()


def intercept_close(sender: Sender, callback: Callable[[], None]) -> None:
    """Have `sender.close()` call this instead of ending the channel."""
    sender._on_close = callback


def is_closed(sender: Sender) -> bool:
    """Whether `close` or `fail` has been called."""
    return sender._closed
