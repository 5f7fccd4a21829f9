"""The task behind a running node."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from frameweave.combinators.runtime.tasks import GRACE, Task, Tasks
from frameweave.frames.waiting import Wakeup


class Work:
    """An awaitable that a node has scheduled. If it is cancelled before launch, it never runs."""

    __slots__ = ("_awaitable", "_error", "_on_done", "_task", "_value", "done", "name")

    def __init__(self, awaitable: Awaitable[Any], name: str, on_done: Callable[[], None]) -> None:
        self._awaitable: Awaitable[Any] | None = awaitable
        self._on_done = on_done
        self._task: Task | None = None
        self._value: Any = None
        self._error: Exception | None = None
        self.name = name
        self.done = False

    def launch(self, tasks: Tasks) -> None:
        """Start the task, unless the work has been cancelled."""
        if self._awaitable is not None:
            self._task = tasks.spawn(self._run, self.name)

    def result(self) -> Any:
        """Once `done`: return the awaitable's value, or raise its exception."""
        if self._error is not None:
            raise self._error
        return self._value

    @property
    def failed(self) -> bool:
        """Whether the awaitable has raised."""
        return self._error is not None

    def cancel(self) -> None:
        """Cancel the work without waiting. `on_done` is not called afterwards."""
        awaitable, self._awaitable = self._awaitable, None
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        elif isinstance(awaitable, asyncio.Future):
            awaitable.cancel()
        if self._task is not None:
            self._task.cancel()

    async def join(self) -> None:
        """Wait for cancelled work to clean up, for at most `GRACE` seconds."""
        if self._task is not None:
            await self._task.join(GRACE)

    async def _run(self) -> None:
        awaitable, self._awaitable = self._awaitable, None
        task = self._task
        if awaitable is None or task is None:
            return
        try:
            self._value = await awaitable
        except (Exception, asyncio.CancelledError) as error:
            if task.cancelled:
                raise  # The result is no longer needed. `Tasks` logs a failed clean-up.
            if isinstance(error, Exception):
                self._error = error
            else:
                self._error = RuntimeError("an action was cancelled, but not by its tree")
        if not task.cancelled:
            self.done = True
            self._on_done()


async def run_together(awaitables: Iterable[Awaitable[Any]], name: str) -> None:
    """Await each in a task of its own. The first exception cancels the rest, and is raised.

    An anyio task group costs more, and would cancel their clean-up too.
    """
    tasks = Tasks()
    over = Wakeup(tasks.loop)

    def on_done() -> None:
        if all(work.done for work in works) or any(work.failed for work in works):
            over.set()

    works = [Work(awaitable, name, on_done) for awaitable in awaitables]
    for work in works:
        work.launch(tasks)
    try:
        if works:
            await over
    finally:
        for work in works:
            work.cancel()
        await tasks.close()
    for work in works:
        work.result()
