"""The laws of stages and duplexes, and the assertions that their checks share."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from frameweave.combinators.runtime.tasks import on_asyncio

LAWS = {
    1: "bounded",
    2: "lossless and ordered",
    3: "one ending",
    4: "leaving stops everything",
    5: "control frames pass",
    6: "no global state",
}


def require(law: int, holds: object, otherwise: str) -> None:
    """Raise `AssertionError`, naming the law, unless `holds`. It also works under `python -O`."""
    if not holds:
        raise AssertionError(f"law {law} ({LAWS[law]}) is broken: {otherwise}")


@asynccontextmanager
async def checking_law(law: int, timeout: float) -> AsyncIterator[None]:
    """Raise `AssertionError` if the block times out, leaks a task or changes a global setting."""
    tasks, settings = _tasks(), _settings()
    with anyio.move_on_after(timeout) as scope:
        yield
    require(law, not scope.cancelled_caught, f"the check did not finish within {timeout:g} s")
    await anyio.lowlevel.checkpoint()
    left = sorted(name for key, name in _tasks().items() if key not in tasks)
    require(4, not left, f"these tasks are still running: {left}")
    require(6, _settings() == settings, "a signal handler or the logging set-up was changed")


def _tasks() -> dict[int, str]:
    if on_asyncio():
        return {id(task): task.get_name() for task in asyncio.all_tasks()}
    return {task.id: str(task.name) for task in anyio.get_running_tasks()}


def _settings() -> tuple[object, ...]:
    root = logging.getLogger()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return root.level, list(root.handlers), handlers
