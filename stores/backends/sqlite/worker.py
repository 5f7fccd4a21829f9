"""A thread that runs jobs in order.

An executor's future, chained to the event loop's, would take a twentieth of a search's time.
"""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Job = Callable[[], object]


class Worker:
    """The thread starts with the first job, and ends on `stop` or when this object is collected."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=(self._jobs,), name=name, daemon=True)
        self._stop = weakref.finalize(self, self._jobs.put, None)
        # The host's own exit handlers may run later, and would wait for ever on a stopped thread.
        self._stop.atexit = False
        self._running: asyncio.Future[Any] | None = None

    def submit(self, job: _Job) -> None:
        """Run `job` after the earlier ones. Its result, or its exception, is dropped."""
        if self._thread.ident is None:
            self._thread.start()
        self._jobs.put(job)

    def call(self, job: Callable[[], T]) -> asyncio.Future[T]:
        """Run `job` after the earlier ones, unless the future is cancelled by then."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.submit(partial(self._run, job, outcome))
        return outcome

    def is_cancelled(self) -> bool:
        """For a job to ask whether its future has been cancelled."""
        return self._running is not None and self._running.cancelled()

    def stop(self) -> None:
        """End the thread after the jobs that it has been given, without waiting."""
        self._stop()

    def _run(self, job: Callable[[], T], outcome: asyncio.Future[T]) -> None:
        if outcome.cancelled():
            return
        self._running, tell = outcome, outcome.get_loop().call_soon_threadsafe
        try:
            result = job()
        except BaseException as error:
            tell(_settle, outcome, outcome.set_exception, error)
        else:
            tell(_settle, outcome, outcome.set_result, result)
        finally:
            self._running = None


def _serve(jobs: SimpleQueue[_Job | None]) -> None:
    while job := jobs.get():
        # Nobody waits: the job was only submitted, or its event loop has closed.
        with suppress(Exception):
            job()
        # An idle thread must not keep the job's owner, or its result, alive.
        del job


def _settle(outcome: asyncio.Future[Any], settle: Callable[[T], None], value: T) -> None:
    if not outcome.cancelled():
        settle(value)
