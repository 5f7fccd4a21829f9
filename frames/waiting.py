"""How one task waits for another."""

import asyncio
import weakref
from collections import deque
from collections.abc import Generator
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from .base import Frame

Run = deque[Frame]


def current_task() -> object:
    """The running task, as something to compare. anyio's own takes microseconds."""
    try:
        return asyncio.current_task()
    except RuntimeError:
        from trio.lowlevel import current_task as current_trio_task

        return current_trio_task()


class Wakeup:
    """An event for one waiter, at a fraction of the cost of anyio's. Await it once."""

    __slots__ = ("_event", "_future", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        try:
            self._future: asyncio.Future[None] | None = asyncio.get_running_loop().create_future()
        except RuntimeError:
            self._future, self._event = None, anyio.Event()

    def set(self) -> None:
        self.is_set = True
        if self._future is None:
            self._event.set()
        elif not self._future.done():
            self._future.set_result(None)

    def __await__(self) -> Generator[Any, None, None]:
        return (self._event.wait() if self._future is None else self._future).__await__()


class Handover:
    """The memory stream that takes a run to a waiting reader. The inputs of a join share one.

    The reader waits on a `Wakeup` and then calls `receive_nowait`. The stream's own `receive` costs
    a further pass of the event loop and a task look-up, which doubles the cost of a lone frame.
    """

    __slots__ = ("__weakref__", "_readers", "_sent", "_stream", "parked")

    def __init__(self) -> None:
        self._stream: tuple[MemoryObjectSendStream[Run], MemoryObjectReceiveStream[Run]] | None = (
            None
        )
        self._readers: deque[Wakeup] = deque()
        self._sent = False
        self.parked = 0

    def send(self, run: Run) -> None:
        """Wake one reader, unless none waits or one is already on its way."""
        if self._readers and not self._sent:
            self._sent = True
            (self._stream or self._open())[0].send_nowait(run)
            self._readers.popleft().set()

    async def wait(self) -> None:
        """Wait to be sent a run. It may be empty by then, so the caller must look again."""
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

    def _open(self) -> tuple[MemoryObjectSendStream[Run], MemoryObjectReceiveStream[Run]]:
        self._stream = anyio.create_memory_object_stream(1)
        # The streams hold no resources, but warn if they are collected while open.
        weakref.finalize(self, _close, *self._stream)
        return self._stream


def _close(send: MemoryObjectSendStream[Run], receive: MemoryObjectReceiveStream[Run]) -> None:
    send.close()
    receive.close()
