"""Tasks that belong to a flow or a connection, not to the task that opened it.

An anyio task group would tie the block to one task, which breaks hosts that stream from an async
generator, and its repeated cancellation would cut short a user's `finally: await ...`. So these
are the loop's own tasks, each cancelled once, and `Tasks.close` gives them their structure.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context, copy_context
from time import perf_counter as clock
from types import coroutine
from typing import Any, Protocol

import anyio

from frameweave.frames.buffer import SLICE

GRACE = 5.0
"""Seconds that cancelled user code gets to clean up before it is cancelled again."""

_LAST_CHANCE = 0.1

log = logging.getLogger("frameweave")

Job = Callable[[], Coroutine[Any, Any, None]]


class Timer(Protocol):
    """A scheduled callback that can be cancelled."""

    def cancel(self) -> None: ...


class Meter:
    """Measures how long its tasks hold the event loop each time they run."""

    __slots__ = ("due", "last", "longest", "on_suspend", "slice")

    def __init__(self) -> None:
        self.slice = SLICE
        self.due = 0.0
        """When the running task's time slice ends, on `time.perf_counter`."""
        self.last = self.longest = 0.0
        self.on_suspend: tuple[Callable[[], None], ...] | None = None

    def ran(self, seconds: float) -> None:
        """Record that a task ran this long before it suspended, and call `on_suspend`."""
        self.last = seconds
        if seconds > self.longest:
            self.longest = seconds
        if self.on_suspend is not None:
            for callback in self.on_suspend:
                callback()


@coroutine
def _metered(work: Coroutine[Any, Any, None], meter: Meter) -> Generator[Any, Any, None]:
    """Await `work`, telling the meter each time it is resumed and suspended."""
    resume: Callable[[Any], Any] = work.send
    value: Any = None
    while True:
        began = clock()
        meter.due = began + meter.slice
        try:
            signal = resume(value)
        except StopIteration:
            return
        finally:
            meter.ran(clock() - began)
        try:
            resume, value = work.send, (yield signal)
        except BaseException as error:
            resume, value = work.throw, error


class Task:
    """One task of a group. Its job always starts, so the job's own clean-up always runs."""

    __slots__ = (
        "_deadline", "_finishing", "_forced", "_group", "_over", "_scopes", "cancelled", "done",
        "name", "native", "started",
    )  # fmt: skip

    def __init__(self, group: "Tasks", name: str) -> None:
        self._group = group
        self.native: Any
        # On trio: the scope that cancels, and within it the one that shields the clean-up.
        self._scopes: tuple[anyio.CancelScope, anyio.CancelScope] | None = None
        self._deadline: Timer | None = None
        self._over: anyio.Event | None = None
        self.name = name
        self.started = self.cancelled = self.done = self._finishing = self._forced = False

    def cancel(self) -> None:
        """Cancel the job, unless that has been done or it is already cleaning up."""
        if self.cancelled or self.done:
            return
        self.cancelled = True
        if self._scopes is not None:
            self._scopes[0].cancel()
            return
        self._start_grace()
        if self.started and self.native is not asyncio.current_task():
            self._interrupt()
        else:
            # Cancelling right now would skip the job's `finally`, or interrupt it.
            self.native.get_loop().call_soon(self._interrupt)

    def finishing(self) -> None:
        """Mark the job as cleaning up, which only the end of its grace period may interrupt."""
        self._finishing = True
        if self._scopes is None:
            self._start_grace()
        else:
            self._scopes[1].shield = True
            self._scopes[1].deadline = self._group.now() + self._group.grace

    def force(self) -> None:
        """Cancel a job again, with a warning, because its grace period has run out."""
        if not self._forced:
            self._forced = True
            log.warning("%r did not stop within %g s", self.name, self._group.grace)
        (self.native if self._scopes is None else self._scopes[1]).cancel()

    async def join(self, seconds: float) -> bool:
        """Wait for the job to end, and return whether it did. Cancellation waits for this too."""
        if not self.done:
            self._over = self._over or anyio.Event()
            await _wait_shielded(self._over, seconds)
        return self.done

    def _start_grace(self) -> None:
        self._deadline = self._deadline or self._group.call_later(self._group.grace, self.force)

    def _interrupt(self) -> None:
        if not self._finishing:
            self.native.cancel()

    async def _run(self, job: Job, meter: Meter | None) -> None:
        self.started = True
        try:
            await (job() if meter is None else _metered(job(), meter))
        except Exception:
            log.exception("task %r failed, with nobody left to tell", self.name)
        finally:
            self.done = True
            del self._group.running[self]
            if self._deadline is not None:
                self._deadline.cancel()
            if self._over is not None:
                self._over.set()

    async def _run_on_trio(self, job: Job, meter: Meter | None) -> None:
        assert self._scopes is not None
        with self._scopes[0], self._scopes[1]:
            await self._run(job, meter)


class Tasks:
    """A group of tasks that any task may close. Jobs report their own errors."""

    __slots__ = ("_loop", "grace", "now", "running")

    def __init__(self, grace: float = GRACE) -> None:
        self.grace = grace
        self.running: dict[Task, None] = {}
        self._loop = _asyncio_loop()
        self.now: Callable[[], float] = (
            anyio.current_time if self._loop is None else self._loop.time
        )

    def spawn(
        self, job: Job, name: str, *, meter: Meter | None = None, context: Context | None = None
    ) -> Task:
        """Start `job` in a new task. It never starts before this returns."""
        task = Task(self, name)
        self.running[task] = None
        if self._loop is not None:
            # Made directly, since a host's eager task factory would run the job before its
            # owner has the handle.
            task.native = asyncio.Task(
                task._run(job, meter), loop=self._loop, name=f"frameweave:{name}", context=context
            )
        else:
            from trio.lowlevel import spawn_system_task

            task._scopes = anyio.CancelScope(), anyio.CancelScope()
            task.native = spawn_system_task(
                task._run_on_trio, job, meter,
                name=f"frameweave:{name}", context=copy_context() if context is None else context,
            )  # fmt: skip
        return task

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer:
        """Call `callback` after `seconds`, unless the timer is cancelled first."""
        if self._loop is not None:
            return self._loop.call_later(seconds, callback)
        deadline = self.now() + seconds

        async def wait_then_call() -> None:
            await anyio.sleep_until(deadline)
            if not timer.cancelled:
                callback()

        timer = self.spawn(wait_then_call, "timer")
        return timer

    async def close(self) -> None:
        """Cancel every task and wait for its clean-up, even if the caller is cancelled."""
        for task in list(self.running):
            task.cancel()
        try:
            await self._join_all(self.grace)
        finally:
            for task in list(self.running):
                task.force()
            await self._join_all(_LAST_CHANCE)

    async def _join_all(self, seconds: float) -> None:
        deadline = self.now() + seconds
        interruption: BaseException | None = None
        while self.running and self.now() < deadline:
            task = next(iter(self.running))
            task.cancel()  # It may have been spawned by another's clean-up.
            try:
                if not await task.join(deadline - self.now()):
                    break
            except asyncio.CancelledError as error:
                interruption = error
        if interruption is not None:
            raise interruption


def on_asyncio() -> bool:
    """Whether the caller runs on asyncio, as opposed to trio."""
    return _asyncio_loop() is not None


def _asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _wait_shielded(event: anyio.Event, seconds: float) -> None:
    """A shield stops anyio's cancellation; asyncio's own is held back until the wait is over."""
    deadline = anyio.current_time() + seconds
    interruption: BaseException | None = None
    # A cancelled anyio scope around `gather` cancels us anew on every pass of the event loop, so
    # the wait itself may never return.
    while not event.is_set() and anyio.current_time() < deadline:
        try:
            with anyio.CancelScope(deadline=deadline, shield=True):
                await event.wait()
            break
        except asyncio.CancelledError as error:
            interruption = error
    if interruption is not None:
        raise interruption
