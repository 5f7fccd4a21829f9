"""Runs sync tools in a bounded set of threads."""

import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import anyio
from anyio.lowlevel import current_token

from frameweave.combinators import Call
from frameweave.frames import ToolCall
from frameweave.frames.waiting import Wakeup

QUICK = 0.0002
"""Seconds that the event loop may stand still for a tool that last took less than half as long.

Waking a loop from a thread costs several times what a quick tool does, and the loop could not have
run meanwhile anyway, for want of the interpreter lock.
"""

_Post = Callable[..., None]
_Inbox = SimpleQueue["_Job | None"]


class SyncCall:
    """The call that a sync tool is answering. Annotate a parameter with this class to get it."""

    def __init__(self, request: ToolCall, post: _Post) -> None:
        self.request = request
        self._post = post
        self._news: anyio.Event | None = None
        self._ended = False
        self._report: tuple[str, float | None, float | None] | None = None
        self._passed_on = threading.Condition()

    @property
    def cancelled(self) -> bool:
        """True once the answer is no longer wanted. A thread cannot be stopped, but can return."""
        return self._ended

    def progress(
        self, message: str = "", *, done: float | None = None, total: float | None = None
    ) -> None:
        """Send a `Progress` frame, and wait until there was room for it or the call has ended."""
        with self._passed_on:
            self._passed_on.wait_for(self._is_clear)  # The tool may have threads of its own.
            if not self._ended:
                self._report = (message, done, total)
                self._post(self._wake)
                self._passed_on.wait_for(self._is_clear)

    def _is_clear(self) -> bool:
        return self._report is None or self._ended

    def _wake(self) -> None:
        if self._news is not None:
            self._news.set()

    async def _relay(self, call: Call, job: "_Job") -> None:
        """Wait for the job. Progress is sent from here, so it is cancelled with the call."""
        job.on_done = self._wake
        try:
            while not job.done:
                self._news = anyio.Event()
                if self._report is None:
                    await self._news.wait()
                    continue
                message, done, total = self._report
                await call.progress(message, done=done, total=total)
                with self._passed_on:
                    self._report = None
                    self._passed_on.notify_all()
        finally:
            with self._passed_on:
                self._ended = True
                self._passed_on.notify_all()


class _Job:
    """One run of a function, handed to a thread and back."""

    done = False
    on_done: Callable[[], None] | None = None
    seconds = 0.0
    _value: Any = None
    _error: BaseException | None = None

    def __init__(self, name: str, function: Callable[[], Any]) -> None:
        self.name = name
        self._function = function
        self._context = contextvars.copy_context()
        # Whichever takes `_first`, the thread as it ends or the loop as it stops waiting, settles
        # whether the loop has to be woken.
        self._first, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()

    def run(self) -> bool:
        """In the thread: do the work, and say whether the loop is still waiting for it."""
        began = perf_counter()
        try:
            self._value = self._context.run(self._function)
        except BaseException as error:
            self._error = error
        self.seconds = perf_counter() - began
        awaited = self._first.acquire(False)
        self._running.release()
        return awaited

    def wait(self, seconds: float) -> bool:
        """On the loop: stand still for so long, and say whether the work was done."""
        return self._running.acquire(True, seconds) or not self._first.acquire(False)

    def result(self) -> Any:
        if self._error is None:
            return self._value
        if isinstance(self._error, Exception):
            raise self._error
        # Such as `sys.exit()` deep in a library. It ends the call, and must not end the host.
        raise RuntimeError(f"the tool raised {self._error!r}") from self._error


class Threads:
    """At most `limit` threads, started when needed and kept until `close`.

    The stock pools do not fit. anyio's forgets a thread whose caller was cancelled, so a tool that
    keeps timing out would pile up threads without bound. The standard library's waits for its
    threads at exit, so one stuck tool would keep the host from ending.
    """

    def __init__(self, limit: int) -> None:
        loop: Any = current_token().native_token
        self._run_soon = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon
        self._limit = limit
        # Only the event loop touches these.
        self._idle: list[_Inbox] = []
        self._inboxes: list[_Inbox] = []
        self._quick: set[str] = set()
        self._freed: anyio.Event | None = None

    async def run(
        self, name: str, function: Callable[[], Any], call: Call, relay: SyncCall | None
    ) -> Any:
        """Call `function` in a thread, with the caller's context variables.

        If cancelled, return at once. The thread counts against the limit until it is really done.
        `relay` is the call as the function knows it, if it asked for that.
        """
        inbox = self._idle.pop() if self._idle else await self._another()
        job = _Job(name, function)
        inbox.put(job)
        if job.wait(QUICK if name in self._quick else 0):
            self._finish(inbox, job)
        else:
            self._quick.discard(name)
        if relay is not None:
            await relay._relay(call, job)
        elif not job.done:
            done = Wakeup()
            job.on_done = done.set
            await done
        return job.result()

    def post(self, function: Callable[..., None], *args: Any) -> None:
        """From any thread, have the event loop call `function`."""
        with suppress(RuntimeError):  # The loop has ended, and nobody is left to tell.
            self._run_soon(function, *args)

    def close(self) -> None:
        """Let each thread end as soon as it has nothing to do."""
        for inbox in self._inboxes:
            inbox.put(None)

    async def _another(self) -> _Inbox:
        """A new thread or, if stuck ones have used up the limit, the next to come free."""
        if len(self._inboxes) < self._limit:
            return self._start()
        while not self._idle:
            self._freed = self._freed or anyio.Event()
            await self._freed.wait()
        return self._idle.pop()

    def _start(self) -> _Inbox:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(
            target=self._work, args=(inbox,), name="frameweave tool", daemon=True
        ).start()
        self._inboxes.append(inbox)
        return inbox

    def _work(self, inbox: _Inbox) -> None:
        while (job := inbox.get()) is not None:
            if not job.run():
                self.post(self._finish, inbox, job)
            del job  # An idle thread must not keep the last result alive.

    def _finish(self, inbox: _Inbox, job: _Job) -> None:
        self._idle.append(inbox)
        if self._freed is not None:
            self._freed.set()
            self._freed = None
        if job.seconds < QUICK / 2:
            self._quick.add(job.name)
        job.done = True
        if job.on_done is not None:
            job.on_done()
