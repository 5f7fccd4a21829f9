"""Low-overhead primitives for one task to wait for another, on asyncio or trio."""

import asyncio
import weakref
from collections import deque
from collections.abc import Generator
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from .base import Frame

Chunk = deque[Frame]
_StreamPair = tuple[MemoryObjectSendStream[Chunk], MemoryObjectReceiveStream[Chunk]]


def current_task() -> object:
    """Return the running task, for identity comparison. Much faster than anyio's version."""
    try:
        return asyncio.current_task()
    except RuntimeError:
        from trio.lowlevel import current_task as current_trio_task

        return current_trio_task()


class Wakeup:
    """An event for one waiter, at a fraction of the cost of anyio's. Await it once.

    A caller that knows the running asyncio loop can pass it: looking it up costs a system call.
    """

    __slots__ = ("_event", "_future", "is_set")

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.is_set = False
        self._future: asyncio.Future[None] | None
        try:
            self._future = asyncio.Future(loop=loop or asyncio.get_running_loop())
        except RuntimeError:
            self._future, self._event = None, anyio.Event()

    def set(self) -> None:
        """Wake the waiter. Safe to call twice, or after the waiter has been cancelled."""
        self.is_set = True
        if self._future is None:
            self._event.set()
        elif not self._future.done():
            self._future.set_result(None)

    def __await__(self) -> Generator[Any, None, None]:
        return (self._event.wait() if self._future is None else self._future).__await__()


class Handover:
    """The memory stream that takes a chunk to a waiting reader. The inputs of a join share one.

    The reader waits on a `Wakeup` and then calls `receive_nowait`. The stream's own `receive` costs
    a further pass of the event loop and a task look-up, which doubles the cost of one frame.
    """

    __slots__ = ("__weakref__", "_readers", "_sent", "_stream", "parked")

    def __init__(self) -> None:
        self._stream: _StreamPair | None = None
        self._readers: deque[Wakeup] = deque()
        self._sent = False
        self.parked = 0

    def send(self, chunk: Chunk) -> None:
        """Wake one reader, unless none is waiting or one has been woken and has not yet run."""
        if self._readers and not self._sent:
            self._sent = True
            (self._stream or self._open())[0].send_nowait(chunk)
            self._readers.popleft().set()

    async def wait(self) -> None:
        """Wait for a chunk. It may be empty by then, so the caller must check again."""
        self._readers.append(wakeup := Wakeup())
        self.parked += 1
        try:
            await wakeup
        finally:
            self.parked -= 1
            if self._stream is not None and wakeup.is_set:
                self._stream[1].receive_nowait()
                self._sent = False
            else:
                self._readers.remove(wakeup)

    def _open(self) -> _StreamPair:
        self._stream = anyio.create_memory_object_stream(1)
        # The streams hold no resources, but warn if they are collected while open.
        weakref.finalize(self, _close, *self._stream)
        return self._stream


def _close(send: MemoryObjectSendStream[Chunk], receive: MemoryObjectReceiveStream[Chunk]) -> None:
    send.close()
    receive.close()
