"""Runs sync tools in a bounded set of threads."""

import contextvars
import threading
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from time import perf_counter
from typing import Any, Generic

import anyio

from frameweave.combinators import Call
from frameweave.combinators.core.duplex import Context_co
from frameweave.combinators.runtime.threadsafe import Post, poster
from frameweave.combinators.topology.stacks import FOLLOWERS, Place, Stacks
from frameweave.frames import ToolCall
from frameweave.frames.waiting import Wakeup

MAX_BLOCKING_WAIT = 0.0002
"""Seconds that the event loop may block on a tool whose last call took under half as long.

Waking the loop from a thread takes several times longer than a fast tool does, and the tool holds
the GIL meanwhile, so the loop could not have run anyway.
"""

_Inbox = SimpleQueue["_ThreadJob | None"]


class SyncCall(Generic[Context_co]):
    """The call that a sync tool is answering. Annotate a parameter with this class to get it.

    `request` is the `ToolCall`, and `context` is as for `Call`. Its methods are safe to use from
    any of the tool's threads, and do not raise once the call has ended.
    """

    def __init__(self, request: ToolCall, post: Post, context: Context_co) -> None:
        self.request = request
        self.context = context
        self._post = post
        self._changed: anyio.Event | None = None
        self._ended = False
        self._report: tuple[str, float | None, float | None] | None = None
        self._report_sent = threading.Condition()

    @property
    def cancelled(self) -> bool:
        """True once the answer is no longer wanted. A long tool should check it and return."""
        return self._ended

    def progress(
        self, message: str = "", *, done: float | None = None, total: float | None = None
    ) -> None:
        """Send a `Progress` frame, blocking until it has been sent or the call has ended."""
        with self._report_sent:
            self._report_sent.wait_for(self._can_report)  # The tool may have threads of its own.
            if not self._ended:
                self._report = (message, done, total)
                self._post(self._wake)
                self._report_sent.wait_for(self._can_report)

    def _can_report(self) -> bool:
        return self._report is None or self._ended

    def _wake(self) -> None:
        if self._changed is not None:
            self._changed.set()

    async def _relay_progress(self, call: Call, job: "_ThreadJob") -> None:
        """Send the job's progress until it is done. This runs on the loop, so it is cancellable."""
        job.on_done = self._wake
        try:
            while not job.done:
                self._changed = anyio.Event()
                if self._report is None:
                    await self._changed.wait()
                    continue
                message, done, total = self._report
                await call.progress(message, done=done, total=total)
                with self._report_sent:
                    self._report = None
                    self._report_sent.notify_all()
        finally:
            with self._report_sent:
                self._ended = True
                self._report_sent.notify_all()


class _ThreadJob:
    """One call of a function in a worker thread, and its outcome."""

    done = False
    on_done: Callable[[], None] | None = None
    seconds = 0.0
    _value: Any = None
    _error: BaseException | None = None

    def __init__(self, name: str, function: Callable[[], Any]) -> None:
        self.name = name
        self._function = function
        self._context = contextvars.copy_context()
        # The thread tries to take `_claim` when it finishes, and the loop when it stops blocking.
        # If the loop wins, the thread must wake it later.
        self._claim, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()

    def run(self) -> bool:
        """In the thread: call the function. Return False if the loop must be woken."""
        began = perf_counter()
        try:
            self._value = self._context.run(self._function)
        except BaseException as error:
            self._error = error
        self.seconds = perf_counter() - began
        claimed = self._claim.acquire(False)
        self._running.release()
        return claimed

    def wait(self, seconds: float) -> bool:
        """On the loop: block for up to `seconds`, and return whether the job finished."""
        return self._running.acquire(True, seconds) or not self._claim.acquire(False)

    def result(self) -> Any:
        """Return the function's value, or raise its exception."""
        if self._error is None:
            return self._value
        if isinstance(self._error, Exception):
            raise self._error
        # Such as `sys.exit()` deep in a library. It ends the call, and must not end the host.
        raise RuntimeError(f"the tool raised {self._error!r}") from self._error


class ToolThreads:
    """At most `limit` threads, started when needed and kept until `close`.

    Existing pools do not fit. anyio's stops counting a thread whose caller was cancelled, so a tool
    that keeps timing out would pile up threads without bound. The standard library's waits for its
    threads at exit, so one stuck tool would keep the host from ending.
    """

    def __init__(self, limit: int) -> None:
        self.post = poster()
        """From any thread, has the event loop call a function."""
        self._limit = limit
        # Only the event loop touches these.
        self._idle: list[_Inbox] = []
        self._inboxes: dict[_Inbox, int | None] = {}  # With the id of each one's thread.
        self._fast_tools: set[str] = set()
        self._thread_freed: anyio.Event | None = None

    async def run(
        self, name: str, function: Callable[[], Any], call: Call, sync_call: SyncCall | None
    ) -> Any:
        """Call `function` in a thread, with the caller's context variables.

        Returns its value or raises its exception. Cancellation takes effect at once, but the thread
        counts against the limit until the function returns. `sync_call` is given if the tool takes
        a `SyncCall`, whose progress is then forwarded to `call`.
        """
        inbox = self._idle.pop() if self._idle else await self._acquire_thread()
        job = _ThreadJob(name, function)
        inbox.put(job)
        if job.wait(MAX_BLOCKING_WAIT if name in self._fast_tools else 0):
            self._finish(inbox, job)
        else:
            self._fast_tools.discard(name)
        if sync_call is not None:
            await sync_call._relay_progress(call, job)
        elif not job.done:
            done = Wakeup()
            job.on_done = done.set
            await done
        return job.result()

    def close(self) -> None:
        """Let each thread end as soon as it has nothing to do."""
        for inbox in self._inboxes:
            inbox.put(None)

    async def _acquire_thread(self) -> _Inbox:
        """Start a thread or, if stuck tools hold them all, wait for one to become idle."""
        if len(self._inboxes) < self._limit:
            return self._start()
        while not self._idle:
            self._thread_freed = self._thread_freed or anyio.Event()
            await self._thread_freed.wait()
        return self._idle.pop()

    def _start(self) -> _Inbox:
        inbox: _Inbox = SimpleQueue()
        thread = threading.Thread(
            target=self._thread_main, args=(inbox,), name="frameweave tool", daemon=True
        )
        thread.start()
        self._inboxes[inbox] = thread.ident
        return inbox

    def _holders(self, stacks: Stacks) -> list[tuple[str, Place]]:
        """For a scan: the tool in each of these threads, and where it is."""
        ours = set(self._inboxes.values())
        workers = stacks.workers(_ThreadJob.run.__qualname__, "self").values()
        return [(w.value.name, stacks.of_stack(w.frame)) for w in workers if w.thread in ours]

    def _thread_main(self, inbox: _Inbox) -> None:
        while (job := inbox.get()) is not None:
            if not job.run():
                self.post(self._finish, inbox, job)
            del job  # An idle thread must not keep the last result alive.

    def _finish(self, inbox: _Inbox, job: _ThreadJob) -> None:
        self._idle.append(inbox)
        if self._thread_freed is not None:
            self._thread_freed.set()
            self._thread_freed = None
        if job.seconds < MAX_BLOCKING_WAIT / 2:
            self._fast_tools.add(job.name)
        job.done = True
        if job.on_done is not None:
            job.on_done()


def _follow_into_thread(names: Mapping[str, Any], stacks: Stacks) -> Place:
    """For a scan: where the thread of a call in `ToolThreads.run` is, or who holds them all."""
    if "job" in names:
        return stacks.of_worker(_ThreadJob.run.__qualname__, "self", names["job"])
    return Place(holders=stacks.once(names["self"]._holders))


FOLLOWERS[ToolThreads.run.__qualname__] = _follow_into_thread
