"""Lets concurrent callers with the same key share one task."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

import anyio

from frameweave.combinators.runtime.tasks import GRACE

T = TypeVar("T")


class SingleFlight(Generic[T]):
    """Runs one task for each key, and cancels it only when its last caller has left.

    With `keep`, a finished task's outcome is also reused for later callers.
    """

    def __init__(self, *, keep: bool = False) -> None:
        self._keep = keep
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}
        self._waiting: dict[asyncio.Task[T], int] = {}

    async def run(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Start `work`, or join the task for `key`. Return its value or raise its exception."""
        task = self._tasks.get(key)
        if task is None or (task.done() and not self._keep):
            task = self._tasks[key] = asyncio.create_task(work(), name="frameweave:web")
        self._waiting[task] = self._waiting.get(task, 0) + 1
        try:
            return await asyncio.shield(task)
        finally:
            await self._leave(key, task)

    async def _leave(self, key: Hashable, task: asyncio.Task[T]) -> None:
        self._waiting[task] -= 1
        if self._waiting[task]:
            return
        del self._waiting[task]
        if self._tasks.get(key) is task and not (self._keep and task.done()):
            del self._tasks[key]
        if task.cancel():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task], timeout=GRACE)
