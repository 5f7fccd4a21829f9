"""Tells from another thread that an event loop is blocked, and by which line."""

import gc
import inspect
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from time import monotonic
from types import FrameType

from anyio.lowlevel import current_token

from ..runtime.pending_call import PendingCall
from ..runtime.tasks import BLOCKING, Task, log
from ..runtime.threadsafe import poster
from ..topology.render.formatting import conversation, duration
from ..topology.render.records import Finding, NodeInfo
from ..topology.stacks import (
    Stacks,
    innermost_frames,
    line_of,
    local_of_type,
    outwards,
    variables_of,
)

EVENT_LOOP = "event loop"
"""The node that stands for a blocked loop."""

_LONGEST_PAUSE = 0.25
_CHECKS_PER_TIMEOUT = 8

_BLOCKS_KEPT = 16
_OLDEST_GENERATION = 2


@dataclass(slots=True)
class Block:
    """One hold of the event loop, as of now."""

    node: NodeInfo
    finding: Finding
    stack: str
    began: float | None
    """When the step began, on `time.perf_counter`, if it is a step of one of our tasks."""


@dataclass(slots=True)
class _Ping:
    """A callback that the loop has not yet run, and what has been running in its place."""

    sent: float
    step: FrameType | None = None
    step_seen: float = 0.0
    counted: float = 0.0
    checks: int = 0
    """How many checks have found `step` since the first."""


class _FullCollections:
    """Follows the garbage collector, which stops the loop at a line that is not to blame.

    Finalizers and weak references' callbacks let other threads run in the middle of a collection.
    """

    def __init__(self) -> None:
        self.running = False
        self.ended = 0
        gc.callbacks.append(self._note)

    def _note(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] == _OLDEST_GENERATION:
            self.ended += phase == "stop"
            self.running = phase == "start"


@cache
def _full_collections() -> _FullCollections:
    """The process's one follower. A host that watches nothing never pays for it."""
    return _FullCollections()


class LoopProbe:
    """Made on an event loop, and then checked from one other thread, `every` so many seconds.

    A loop that is merely busy goes from one task or callback to the next. A blocked one stays in
    the same. A hold is measured in checks, not on the clock: if this thread could not run either,
    as in a suspended process or a garbage collection, no line is to blame.
    """

    def __init__(self, every: float) -> None:
        self.every = every
        self._post = poster()
        self._loop = current_token().native_token
        self._thread = threading.get_ident()
        self._ping: _Ping | None = None
        self._collections = _full_collections()
        frames = outwards(sys._getframe(1))
        task = max(n for n, f in enumerate(frames) if f.f_code.co_flags & inspect.CO_COROUTINE)
        self._loop_code = {frame.f_code for frame in frames[task + 1 :]}
        self._origin = next((f.f_code.co_filename for f in frames if not _is_plumbing(f)), None)

    def check(self, *, held: float, late: float = float("inf")) -> Block | None:
        """The block, if one step has kept the loop for `held` seconds, or many for `late`."""
        ping, now = self._ping, monotonic()
        if ping is None:
            self._ping = _Ping(now)
            self._post(self._answer)
            return None
        steps = self._steps()
        # Between two calls of `run_until_complete`, an asyncio loop is stopped, not blocked.
        if not steps or not getattr(self._loop, "is_running", lambda: True)():
            return None
        if ping.step is not steps[-1]:
            ping.step, ping.checks = steps[-1], 0
            ping.step_seen = ping.counted = now
        elif self._collections.running:
            ping.counted = now
        elif now - ping.counted >= self.every:  # Several clients of a socket may be checking.
            ping.checks, ping.counted = ping.checks + 1, now
        if ping.checks * self.every >= held:
            return self._describe(steps, now - ping.step_seen)
        return self._describe(steps, now - ping.sent) if now - ping.sent >= late else None

    def after_gil_hold(self, held: float) -> Block | None:
        """The block, if a step of one of our tasks has run for `held` seconds and kept the GIL.

        No check can run during such a call, a slow regular expression for one. But the GIL comes to
        this thread as the call returns, so the loop's thread is still at that line.
        """
        steps = self._steps()
        began = _step_began(steps)
        if began is None or (seconds := time.perf_counter() - began) < held:
            return None
        return self._describe(steps, seconds)

    def _steps(self) -> list[FrameType]:
        innermost = innermost_frames().get(self._thread)
        return [f for f in outwards(innermost) if f.f_code not in self._loop_code]

    @property
    def step(self) -> object:
        """What was holding the loop at the last check, to tell one block from the next."""
        ping = self._ping
        return ping and ping.step_seen

    def _answer(self) -> None:
        self._ping = None

    def _describe(self, frames: list[FrameType], seconds: float) -> Block:
        place = Stacks(self._origin).of_frames(frames)
        line = place.line or line_of(frames[0])
        message = (
            f"The event loop has been blocked for {duration(seconds)} in "
            f"{place.function or frames[0].f_code.co_name!r}, at {line}{_on_behalf_of(frames)}. "
            "Move that work to a thread, as with anyio.to_thread.run_sync()."
        )
        began = _step_began(frames)  # Before the stack: reading source files lets the loop go on.
        stack = traceback.StackSummary.extract((f, f.f_lineno or 0) for f in reversed(frames))
        return Block(
            NodeInfo(EVENT_LOOP, "loop", "blocked", pending=1, age=seconds, waiting_at=line),
            Finding("blocking", (EVENT_LOOP,), message, waiting_at=line),
            "".join(stack.format()),
            began,
        )


def _is_plumbing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("frameweave", "contextlib")


def _step_began(frames: list[FrameType]) -> float | None:
    metered = (f for f in frames if f.f_code.co_name == "_metered" and _is_plumbing(f))
    return next((variables_of(frame).get("began") for frame in metered), None)


def _on_behalf_of(frames: list[FrameType]) -> str:
    """A clause that names the node and the conversation that this task works for."""
    ours = {frame.f_code.co_qualname: frame for frame in frames if _is_plumbing(frame)}
    task = local_of_type(ours.get("Task._run"), Task)
    call = local_of_type(ours.get("Dispatcher._handle"), PendingCall)
    if task is None:
        return ""
    if call is None or call.stream_id is None:
        return f", in the task of {task.name!r}"
    return f", in {conversation(call.stream_id)}'s call to {task.name!r}"


class _ProcessorTime:
    """Tells a thread that is computing from one that is suspended, waiting or collecting garbage.

    It is made on that thread, and read from another. macOS and Windows have no clock for this.
    """

    def __init__(self) -> None:
        clock_of = getattr(time, "pthread_getcpuclockid", None)
        self._clock = clock_of(threading.get_ident()) if clock_of else None
        self._collections = _full_collections()
        self._seconds, self._ended = time.thread_time(), self._collections.ended

    def lap(self) -> float:
        """Seconds that the thread has computed since the last lap, or 0 if that is not known."""
        seconds, ended = self._seconds, self._ended
        if self._clock is not None:
            with suppress(OSError):  # The thread has ended.
                self._seconds = time.clock_gettime(self._clock)
        collecting, self._ended = self._collections.running, self._collections.ended
        return 0.0 if collecting or self._ended != ended else self._seconds - seconds


class _BlockWatcher:
    """A thread that logs each block of a loop, and keeps it for every watchdog that listens."""

    def __init__(self, timeout: float) -> None:
        self.listeners: dict[object, deque[Block]] = {}
        self.stopped = threading.Event()
        self._timeout = timeout
        self._probe = LoopProbe(min(timeout / _CHECKS_PER_TIMEOUT, _LONGEST_PAUSE))
        self._computed = _ProcessorTime()
        threading.Thread(target=self._watch, name="frameweave watchdog", daemon=True).start()

    def _watch(self) -> None:
        reported = None
        while not self.stopped.wait(self._probe.every):
            kept_gil = self._computed.lap() >= self._timeout / 2
            block = self._probe.after_gil_hold(self._timeout) if kept_gil else None
            block = block or self._probe.check(held=self._timeout)
            if block is not None and (step := block.began or self._probe.step) != reported:
                reported = step
                for blocks in list(self.listeners.values()):
                    blocks.append(block)
                log.warning("%s\n%s", block.finding.message, block.stack)


_watchers: dict[tuple[object, float], _BlockWatcher] = {}


@contextmanager
def watch_for_blocks(timeout: float) -> Iterator[deque[Block]]:
    """Log each block of this event loop that lasts `timeout` seconds, and add it to the result.

    A host may have a watchdog for each of its flows, so those with the same timeout share a thread.
    """
    timeout = max(timeout, BLOCKING)
    key, listener = (current_token().native_token, timeout), object()
    if key not in _watchers:
        _watchers[key] = _BlockWatcher(timeout)
    watcher = _watchers[key]
    blocks = watcher.listeners[listener] = deque(maxlen=_BLOCKS_KEPT)
    try:
        yield blocks
    finally:
        del watcher.listeners[listener]
        if not watcher.listeners:
            del _watchers[key]
            watcher.stopped.set()
