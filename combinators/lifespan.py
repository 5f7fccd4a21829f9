"""Holds a duplex's resources in a task of their own.

A client library's context manager often holds a task group, which must be left by the task that
entered it, and whose failure cancels that task. Neither may touch the task that opened the duplex.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from frameweave.frames import ErrorInfo
from frameweave.frames.errors import loud

from .dispatch import Dispatcher
from .tasks import Tasks


@asynccontextmanager
async def hosted(dispatcher: Dispatcher, grace: float) -> AsyncIterator[None]:
    """Errors on entering and leaving are raised. One in between makes every call `unavailable`."""
    duplex, tasks = dispatcher.duplex, Tasks()
    entered, leave = anyio.Event(), anyio.Event()
    failures: list[BaseException] = []

    async def hold() -> None:
        try:
            async with duplex.lifespan() as dispatcher.state:
                entered.set()
                await leave.wait()
        except BaseException as error:
            if task.cancelled:
                raise
            while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
                error = error.exceptions[0]
            if leave.is_set() or not entered.is_set():
                failures.append(loud(error))
            else:
                reason = f"{duplex.name!r} has stopped: {type(error).__name__}: {error}"
                dispatcher.refuse(ErrorInfo("unavailable", reason, retryable=True))
        finally:
            entered.set()

    task = tasks.spawn(hold, f"{duplex.name} lifespan")
    try:
        await entered.wait()
        if not failures:
            try:
                yield
            finally:
                leave.set()
                await task.join(grace)
    finally:
        await tasks.close(grace)
    if failures:
        raise failures[0]
