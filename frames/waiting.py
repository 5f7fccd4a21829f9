"""Low-overhead primitives for one task to wait for another, on asyncio or trio."""

import asyncio
from collections.abc import Awaitable, Generator
from types import coroutine
from typing import Any, cast

import anyio


def current_task(loop: asyncio.AbstractEventLoop | None = None) -> object:
    """Return the running task, for identity comparison. Much faster than anyio's version.

    `loop` is as in `new_future`.
    """
    try:
        return asyncio.current_task(loop)
    except RuntimeError:
        from trio.lowlevel import current_task as current_trio_task

        return current_trio_task()


@coroutine
def asyncio_checkpoint() -> Generator[None, None, None]:
    """Let the asyncio loop make one pass. anyio's version first finds out which library runs."""
    yield


class _Ready:
    __await__ = ().__iter__


READY = cast(Awaitable[None], _Ready())
"""Awaiting this does nothing, and runs no Python code."""


class _TrioFuture:
    """As much of an asyncio future as a waiter needs."""

    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event = anyio.Event()

    def done(self) -> bool:
        return self._event.is_set()

    def set_result(self, result: None) -> None:
        self._event.set()

    def __await__(self) -> Generator[Any, None, None]:
        return self._event.wait().__await__()


Future = asyncio.Future[None] | _TrioFuture


def new_future(loop: asyncio.AbstractEventLoop | None = None) -> Future:
    """Something for one task to await once, at a fraction of the cost of an anyio event.

    A caller that knows the running asyncio loop can pass it: looking it up costs a system call.
    """
    try:
        return asyncio.Future(loop=loop or asyncio.get_running_loop())
    except RuntimeError:
        return _TrioFuture()


class Wakeup:
    """An event for one waiter. Await it once. `loop` is as in `new_future`."""

    __slots__ = ("_future", "is_set")

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.is_set = False
        self._future = new_future(loop)

    def set(self) -> None:
        """Wake the waiter. Safe to call twice, or after the waiter has been cancelled."""
        self.is_set = True
        if not self._future.done():
            self._future.set_result(None)

    def __await__(self) -> Generator[Any, None, None]:
        return self._future.__await__()


class WaitQueue(list[Future]):
    """The futures of the tasks that wait for frames. Each stays here until its task runs again."""

    __slots__ = ()

    def wake(self) -> None:
        """Wake the first task, unless it has been woken or cancelled and has yet to run."""
        if self and not self[0].done():
            self[0].set_result(None)

    async def wait(self) -> None:
        """Wait to be woken. There may be nothing to do by then, so the caller must check again."""
        self.append(future := new_future())
        try:
            await future
        finally:
            self.remove(future)
