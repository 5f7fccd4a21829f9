"""Holds a duplex's resources for as long as its connection is open."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio

from frameweave.frames import ErrorInfo
from frameweave.frames.errors import describe_error, unwrap_single, wrap_stop_exception

from ..runtime.dispatcher import Dispatcher
from ..runtime.tasks import Task, Tasks


class Lifespan:
    """Holds a duplex's resources in a task of their own.

    A client library's context manager often holds a task group, which must be left by the task that
    entered it, and whose failure cancels that task. Neither may touch the task that opened the
    duplex. Errors on entering and leaving are raised. One in between makes calls `unavailable`.
    """

    def __init__(
        self, dispatcher: Dispatcher, resources: Callable[[], AbstractAsyncContextManager[Any]]
    ) -> None:
        self._resources = resources
        self._dispatcher = dispatcher
        self._tasks = Tasks(dispatcher.tasks.grace)
        self._entered, self._leave = anyio.Event(), anyio.Event()
        self._failure: BaseException | None = None
        self._task: Task

    async def enter(self) -> None:
        """Acquire the resources and set `dispatcher.state`, or raise what acquiring them raised."""
        self._task = self._tasks.spawn(self._hold, f"{self._dispatcher.duplex.name} lifespan")
        await self._entered.wait()
        self._raise_failure()

    async def leave(self) -> None:
        """Release the resources within the grace period, and raise what that raised."""
        self._leave.set()
        try:
            if self._entered.is_set():
                await self._task.join(self._tasks.grace)
        finally:
            await self._tasks.close()
        self._raise_failure()

    async def _hold(self) -> None:
        dispatcher = self._dispatcher
        try:
            async with self._resources() as dispatcher.shared.state:
                self._entered.set()
                await self._leave.wait()
        except BaseException as raised:
            if self._task.cancelled:
                raise
            error = unwrap_single(raised)
            if self._leave.is_set() or not self._entered.is_set():
                self._failure = wrap_stop_exception(error)
            else:
                reason = f"{dispatcher.duplex.name!r} has stopped: {describe_error(error)}"
                for user in dispatcher.shared.dispatchers:
                    user.refuse(ErrorInfo("unavailable", reason, retryable=True))
        finally:
            self._entered.set()

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
