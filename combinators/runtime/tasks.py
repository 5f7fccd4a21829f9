"""Tasks that belong to a flow or a connection, not to the task that opened it.

An anyio task group would tie the block to one task, which breaks hosts that stream from an async
generator, and its repeated cancellation would cut short a user's `finally: await ...`. So these
are the loop's own tasks, each cancelled once, and `Tasks.close` gives them their structure.
"""

import asyncio
import inspect
import logging
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from contextvars import Context, ContextVar, copy_context
from threading import get_ident
from time import monotonic
from time import perf_counter as clock
from types import coroutine
from typing import Any, Protocol

import anyio

from frameweave.frames.buffer import SLICE
from frameweave.frames.waiting import Wakeup

GRACE = 5.0
"""Seconds that cancelled user code gets to clean up before it is cancelled again."""

BLOCKING = 0.1
"""Seconds without a yield that count as blocking the event loop."""

_LAST_CHANCE = 0.1
_START, _ENDED = object(), object()

_STEPS = 16
"""A grace period is waited out in this many steps, each timed from the end of the last.

So time in which the event loop could not run a task, as when 10,000 flows close at once, is mostly
not counted against it.
"""

log = logging.getLogger("frameweave")

Job = Callable[[], Coroutine[Any, Any, None]]


class Timer(Protocol):
    """A scheduled callback that can be cancelled."""

    def cancel(self) -> None: ...


_ASYNCIO_TIME = asyncio.BaseEventLoop.time


class _Countdown:
    """An asyncio timer that runs in `_STEPS` steps. `steps` is 0 once it has called back."""

    __slots__ = ("_callback", "_handle", "_loop", "_step", "steps")

    def __init__(
        self, loop: asyncio.AbstractEventLoop, seconds: float, callback: Callable[[], None]
    ) -> None:
        self._loop, self._step, self._callback = loop, seconds / _STEPS, callback
        self.steps = _STEPS
        self._handle = loop.call_later(self._step, self._advance)

    def cancel(self) -> None:
        self._handle.cancel()

    def _advance(self) -> None:
        self.steps -= 1
        if self.steps:
            self._handle = self._loop.call_later(self._step, self._advance)
        else:
            self._callback()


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

    def blocked(self, job: Job, seconds: float) -> None:
        """Called as well as `ran`, if the task that runs `job` took longer than `BLOCKING`."""


@coroutine
def _metered(job: Job, meter: Meter) -> Generator[Any, Any, None]:
    """Await `job()`, telling the meter each time it is resumed and suspended."""
    work = job()
    value: Any = _START
    failed = False
    while True:
        began = clock()
        meter.due = began + meter.slice
        try:
            if failed:
                signal = work.throw(value)
            elif value is _START:
                # Most calls end in their first step. `next` reports that with nothing to catch.
                signal = next(work.__await__(), _ENDED)
            else:
                signal = work.send(value)
        except StopIteration:
            return
        finally:
            value = None  # An exception's traceback leads back here, which would make a cycle.
            meter.ran(held := clock() - began)
            if held > BLOCKING:
                meter.blocked(job, held)
        if signal is _ENDED:
            return
        try:
            value, failed = (yield signal), False
        except BaseException as error:
            value, failed = error, True


_RUNNING: ContextVar[int | None] = ContextVar("frameweave.task", default=None)
"""The `id` of the asyncio task of ours that is running, or that scheduled the running callback."""


class _AsyncioTask(asyncio.Task[None]):
    """Copes with a host that cancels every task it can find, as on SIGTERM."""

    cancelled_by_host = False

    def cancel(self, msg: Any | None = None) -> bool:
        # The job's own timeouts and task groups cancel it too, and it carries on after those. They
        # do so from a copy of its context or, in anyio's case, with a message.
        if msg is None and _RUNNING.get() != id(self):
            self.cancelled_by_host = True
        coro: Any = self.get_coro()
        if self.done() or inspect.getcoroutinestate(coro) != inspect.CORO_CREATED:
            return super().cancel(msg)
        # A task that is cancelled before its first step runs no code at all, not even a `finally`.
        self.get_loop().call_soon(super().cancel, msg)
        return True

    def cancel_once(self) -> None:
        """Cancel for the owner, unless the host has: a second time would cut the clean-up short."""
        if not (self.cancelled_by_host and self.cancelling()):
            super().cancel()


class Task:
    """One task of a group. Its job always starts, so the job's own clean-up always runs."""

    __slots__ = (
        "_deadline", "_finishing", "_forced", "_group", "_joiners", "_scopes", "cancelled", "done",
        "name", "native", "started",
    )  # fmt: skip

    def __init__(self, group: "Tasks", name: str) -> None:
        self._group = group
        self.native: Any
        # On trio: the scope that cancels, and within it the one that shields the clean-up.
        self._scopes: tuple[anyio.CancelScope, anyio.CancelScope] | None = None
        self._deadline: Timer | None = None
        self._joiners: tuple[Wakeup, ...] = ()
        self.name = name
        self.started = self.cancelled = self.done = self._finishing = self._forced = False

    @property
    def in_this_thread(self) -> bool:
        """Whether the caller is on this task's event loop, and so may touch what it owns."""
        return self._group.thread == get_ident()

    @property
    def stopping(self) -> bool:
        """Whether the job has been cancelled, by its owner or by the host."""
        return self.cancelled or (self._scopes is None and self.native.cancelled_by_host)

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
            if not self._group.closing:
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
            await self._group.join((self,), seconds)
        return self.done

    async def wait(self, wakeup: Wakeup) -> None:
        """Wait for `wakeup`, which is set when the job ends. The job must not have ended yet."""
        self._joiners += (wakeup,)
        try:
            await wakeup
        finally:
            self._joiners = tuple(other for other in self._joiners if other is not wakeup)

    def _start_grace(self) -> None:
        # A group that is closing keeps the time for all of its tasks.
        if self._deadline is None and not self._group.closing:
            self._deadline = _Countdown(self.native.get_loop(), self._group.grace, self.force)

    def _interrupt(self) -> None:
        if not self._finishing:
            self.native.cancel_once()

    async def _run(self, job: Job, meter: Meter | None) -> None:
        self.started = True
        _RUNNING.set(id(self.native))
        try:
            await (job() if meter is None else _metered(job, meter))
        except asyncio.CancelledError:
            pass  # A task that ends as cancelled keeps the traceback, and all that the job held.
        except Exception:
            log.exception("task %r failed, with nobody left to tell", self.name)
        finally:
            self.done = True
            del self._group.running[self]
            if self._deadline is not None:
                self._deadline.cancel()
            for wakeup in self._joiners:
                wakeup.set()

    async def _run_on_trio(self, job: Job, meter: Meter | None) -> None:
        assert self._scopes is not None
        with self._scopes[0], self._scopes[1]:
            await self._run(job, meter)


class Tasks:
    """A group of tasks that any task may close. Jobs report their own errors."""

    __slots__ = ("closing", "grace", "loop", "now", "running", "thread")

    def __init__(self, grace: float = GRACE) -> None:
        self.grace = grace
        self.closing = False
        self.thread = get_ident()
        self.running: dict[Task, None] = {}
        self.loop = _asyncio_loop()
        """None on trio."""
        self.now = anyio.current_time if self.loop is None else _clock_of(self.loop)

    def spawn(
        self, job: Job, name: str, *, meter: Meter | None = None, context: Context | None = None
    ) -> Task:
        """Start `job` in a new task. It never starts before this returns."""
        task = Task(self, name)
        self.running[task] = None
        if self.loop is not None:
            # Made directly, since a host's eager task factory would run the job before its
            # owner has the handle.
            task.native = _AsyncioTask(
                task._run(job, meter), loop=self.loop, name=f"frameweave:{name}", context=context
            )
        else:
            from trio.lowlevel import spawn_system_task

            task._scopes = anyio.CancelScope(), anyio.CancelScope()
            task.native = spawn_system_task(
                task._run_on_trio, job, meter,
                name=f"frameweave:{name}", context=copy_context() if context is None else context,
            )  # fmt: skip
        if self.closing:
            task.cancel()
        return task

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer:
        """Call `callback` after `seconds`, unless the timer is cancelled first."""
        if self.loop is not None:
            return self.loop.call_later(seconds, callback)
        deadline = self.now() + seconds

        async def wait_then_call() -> None:
            await anyio.sleep_until(deadline)
            if not timer.cancelled:
                callback()

        timer = self.spawn(wait_then_call, "timer")
        return timer

    def cancel(self) -> None:
        """Cancel every task, now and from now on. `close` must follow, to end their grace."""
        self.closing = True
        for task in list(self.running):
            task.cancel()

    async def close(self) -> None:
        """Cancel every task and wait for its clean-up, even if the caller is cancelled."""
        self.cancel()
        if not self.running:
            return
        try:
            await self.join(self._unfinished(), self.grace)
        finally:
            if self.running:
                for task in list(self.running):
                    task.force()
                await self.join(self._unfinished(), _LAST_CHANCE)

    async def join(self, tasks: Iterable[Task], seconds: float) -> None:
        """Wait until these tasks have ended, or `seconds` have passed. Cancellation waits too."""
        if self.loop is not None:
            await _join_on_asyncio(self.loop, tasks, seconds)
            return
        steps = _STEPS
        for task in tasks:
            while not task.done:
                with anyio.move_on_after(seconds / _STEPS, shield=True) as step:
                    await task.wait(Wakeup())
                steps -= step.cancelled_caught
                if not steps:
                    return

    def _unfinished(self) -> Iterator[Task]:
        while self.running:  # One task's clean-up may spawn another.
            yield from list(self.running)


async def _join_on_asyncio(
    loop: asyncio.AbstractEventLoop, tasks: Iterable[Task], seconds: float
) -> None:
    """A shield stops anyio's cancellation; asyncio's own is held back until the wait is over.

    A cancelled anyio scope around `gather` gets past the shield, and cancels this anew on every
    pass of the event loop. So the way out must not depend on any `await` returning.
    """
    wakeup = Wakeup(loop)
    countdown = _Countdown(loop, seconds, lambda: wakeup.set())
    interruption: BaseException | None = None
    with anyio.CancelScope(shield=True):
        for task in tasks:
            while not task.done and countdown.steps:
                try:
                    await task.wait(wakeup)
                except asyncio.CancelledError as error:
                    interruption = error
                wakeup = Wakeup(loop)
            if not countdown.steps:
                break
    countdown.cancel()
    if interruption is not None:
        raise interruption


def _clock_of(loop: asyncio.AbstractEventLoop) -> Callable[[], float]:
    """asyncio's own clock only wraps `monotonic`, and is read for every token."""
    time = loop.time
    return monotonic if getattr(time, "__func__", None) is _ASYNCIO_TIME else time


def on_asyncio() -> bool:
    """Whether the caller runs on asyncio, as opposed to trio."""
    return _asyncio_loop() is not None


def _asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
