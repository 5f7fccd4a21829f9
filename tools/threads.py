"""Runs sync tools in a bounded set of threads."""

import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import anyio
from anyio.lowlevel import current_token

from frameweave.combinators import Call
from frameweave.frames import ToolCall

_Post = Callable[..., None]
_Inbox = SimpleQueue[tuple["SyncCall", Callable[[], Any]] | None]


class SyncCall:
    """The call that a sync tool is answering. Annotate a parameter with this class to get it."""

    def __init__(self, request: ToolCall, post: _Post) -> None:
        self.request = request
        self._post = post
        self._news = anyio.Event()
        self._ended = False
        self._outcome: tuple[Any, BaseException | None] | None = None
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
        self._news.set()

    async def _result(self, call: Call) -> Any:
        """Wait for the thread. Progress is sent from here, so it is cancelled with the call."""
        try:
            while self._outcome is None:
                await self._news.wait()
                self._news = anyio.Event()
                if self._report is not None:
                    message, done, total = self._report
                    await call.progress(message, done=done, total=total)
                    with self._passed_on:
                        self._report = None
                        self._passed_on.notify_all()
        finally:
            with self._passed_on:
                self._ended = True
                self._passed_on.notify_all()
        value, error = self._outcome
        if error is None:
            return value
        if isinstance(error, Exception):
            raise error
        # Such as `sys.exit()` deep in a library. It ends the call, and must not end the host.
        raise RuntimeError(f"the tool raised {error!r}") from error


class Threads:
    """At most `limit` threads, started when needed and kept until `close`.

    The stock pools do not fit. anyio's forgets a thread whose caller was cancelled, so a tool that
    keeps timing out would pile up threads without bound. The standard library's waits for its
    threads at exit, so one stuck tool would keep the host from ending.
    """

    def __init__(self, limit: int) -> None:
        loop: Any = current_token().native_token
        self._run_soon = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon
        # Only the event loop touches these.
        self._free = anyio.Semaphore(limit, fast_acquire=True)
        self._idle: list[_Inbox] = []
        self._inboxes: list[_Inbox] = []

    async def run(self, function: Callable[[SyncCall], Any], request: ToolCall, call: Call) -> Any:
        """Call `function` in a thread, with the caller's context variables.

        If cancelled, return at once. The thread counts against the limit until it is really done.
        """
        await self._free.acquire()
        try:
            inbox = self._idle.pop() if self._idle else self._start()
        except RuntimeError:  # The system has no more threads to give.
            self._free.release()
            raise
        job, context = SyncCall(request, self._post), contextvars.copy_context()
        inbox.put((job, lambda: context.run(function, job)))
        return await job._result(call)

    def close(self) -> None:
        """Let each thread end as soon as it has nothing to do."""
        for inbox in self._inboxes:
            inbox.put(None)

    def _start(self) -> _Inbox:
        inbox: _Inbox = SimpleQueue()
        threading.Thread(
            target=self._work, args=(inbox,), name="frameweave tool", daemon=True
        ).start()
        self._inboxes.append(inbox)
        return inbox

    def _work(self, inbox: _Inbox) -> None:
        while (item := inbox.get()) is not None:
            self._post(self._finish, inbox, item[0], _outcome_of(item[1]))
            del item  # An idle thread must not keep the last result alive.

    def _post(self, function: Callable[..., None], *args: Any) -> None:
        with suppress(RuntimeError):  # The loop has ended, and nobody is left to tell.
            self._run_soon(function, *args)

    def _finish(
        self, inbox: _Inbox, job: SyncCall, outcome: tuple[Any, BaseException | None]
    ) -> None:
        self._idle.append(inbox)
        self._free.release()
        job._outcome = outcome
        job._wake()


def _outcome_of(function: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return function(), None
    except BaseException as error:
        return None, error
