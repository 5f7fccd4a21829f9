"""`window`: groups each key's frames by time, by gaps or by count."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from operator import attrgetter
from time import perf_counter as clock
from typing import Any, Literal, get_args

import anyio
from anyio.lowlevel import checkpoint

from frameweave.frames import (
    Abort,
    Cancel,
    Frame,
    InputError,
    ProtocolError,
    Request,
    Sender,
    UsageError,
    Window,
    WrongTypeError,
)
from frameweave.frames.checks import check_choice, check_count, check_plain_function, check_seconds

from ..core.flow import In, Windowing
from ..engine.interruption import Interruption
from ..engine.specs import FusedSpec, NodeSpec, Result, StepState, as_frames
from ..engine.worker import Ports, TaskSpec
from ..runtime.tasks import Tasks, log
from .open_windows import CountedWindows, FixedWindows, GapWindows, OpenWindows

MAX_WINDOWS = 100_000
MAX_IN_WINDOWS = 1_000_000

KeyOverflow = Literal["fail", "close_oldest"]
KEY_OVERFLOWS = get_args(KeyOverflow)


def window(
    size: float | None = None,
    *,
    every: float | None = None,
    gap: float | None = None,
    count: int | None = None,
    time: Callable[[In], float] | None = None,
    lateness: float = 0,
    key: Callable[[In], Hashable] | None = None,
    dead_letter: Sender[In] | None = None,
    max_windows: int = MAX_WINDOWS,
    max_held: int = MAX_IN_WINDOWS,
    overflow: KeyOverflow = "fail",
    name: str | None = None,
) -> Windowing[In]:
    """Group each key's data frames into `Window` frames. Give one of `size`, `gap` and `count`.

    Windows come out in the order of their ends, and all that are open do when the input ends or
    fails. None is empty. Each has its frames in the order they came, and their `stream_id` if they
    share one. Control frames pass at once, but a `Cancel` or an `Abort` first closes the windows
    that hold a request.

    Args:
        size: seconds in each window. They start at multiples of `every`, by default of `size`.
        gap: a window ends when its key has had no frame for this many seconds.
        count: frames in each window, which then runs from their least time to their greatest.
        time: gives a frame's own time in seconds. By default it is when the frame comes, on the
            event loop's clock, and a timer closes windows. With `time`, only later frames do.
        lateness: a window closes once a frame of any key is this many seconds past its end. A frame
            that is further behind, and falls in no open window, is late: scans count it. So one
            time far in the future makes the frames after it late.
        key: gives a frame's key. By default it is the `stream_id`.
        dead_letter: a channel for late frames, as in `map_async`. Without one they are dropped, and
            the first is logged.
        overflow: what passing `max_windows` open windows, or `max_held` frames in them, does.
            `"close_oldest"` emits early the window that would close next.

    Raises:
        WrongTypeError, UsageError: an argument has the wrong type, is out of range, or does not go
            with the others.
        ProtocolError: from the flow, past a limit, if `overflow` is `"fail"`.
        WrongTypeError, InputError: from the flow, if a time is not a number, or not finite.
    """
    check_count("max_windows", max_windows)
    check_count("max_held", max_held)
    check_choice("overflow", overflow, KEY_OVERFLOWS)
    check_seconds("lateness", lateness, zero=True)
    for label, function in (("time", time), ("key", key)):
        if function is not None:
            check_plain_function(label, function, "work it out in an earlier map_async()")
    if dead_letter is not None and not isinstance(dead_letter, Sender):
        raise WrongTypeError("dead_letter takes the sender of a channel()")
    kind = _kind(size, every, gap, count, max_windows)
    if (lateness or dead_letter is not None) and (time is None or count is not None):
        raise UsageError("lateness and dead_letter need time=, with size= or gap=")
    if count is not None and count > max_held:
        raise UsageError(f"a window of {count:,} frames cannot fill: raise max_held")
    plan = _WindowPlan(
        kind, time, lateness, key or attrgetter("stream_id"), max_windows, max_held, overflow
    )
    spec: NodeSpec
    if dead_letter is None and (time is not None or count is not None):
        spec = FusedSpec("window", name, partial(_WindowStep, plan))
    else:
        spec = TaskSpec("window", name, partial(_run, plan, dead_letter), writes_to=dead_letter)
    return Windowing(spec.holding(max_held + 1, groups=count or max_held + 1))


def _kind(
    size: float | None, every: float | None, gap: float | None, count: int | None, max_windows: int
) -> Callable[[], OpenWindows]:
    for label, seconds in (("size", size), ("every", every), ("gap", gap)):
        if seconds is not None and check_seconds(label, seconds) == math.inf:
            raise UsageError(f"{label} must be a finite number of seconds")
    if [size, gap, count].count(None) != 2:
        raise UsageError("window() takes exactly one of size=, gap= and count=")
    if size is not None:
        every = every or size
        if every > size:
            raise UsageError("every must be at most size, or frames between windows would be lost")
        if size / every > max_windows:
            raise UsageError("each frame would be in more than max_windows windows: raise every")
        return partial(FixedWindows, size, every)
    if every is not None:
        raise UsageError("every= goes with size=, not with gap= or count=")
    if count is not None:
        return partial(CountedWindows, check_count("count", count))
    assert gap is not None
    return partial(GapWindows, gap)


@dataclass(frozen=True)
class _WindowPlan:
    kind: Callable[[], OpenWindows]
    time: Callable[[Any], float] | None
    lateness: float
    key: Callable[[Any], Hashable]
    max_windows: int
    max_held: int
    overflow: KeyOverflow


class _WindowStep(StepState):
    """Keeps the watermark: the time up to which windows have been closed."""

    def __init__(self, plan: _WindowPlan, *, warn: bool = True) -> None:
        self.windows = plan.kind()
        self._plan = plan
        self._warn = warn
        self._watermark = -math.inf
        self._has_requests = False
        now = Tasks().now
        # A timer may fire a little early, and a frame that comes then must not count as late.
        self._time = plan.time or (lambda _: max(now(), self._watermark))

    def call(self, frame: Frame) -> list[Any] | None:
        plan, windows, time = self._plan, self.windows, self._time(frame)
        if type(time) is not float or not math.isfinite(time):
            time = _seconds(time)
        if not windows.add(frame, plan.key(frame), time, self._watermark):
            self._count_late()
            return None
        if isinstance(frame, Request):
            self._has_requests = True
        if time - plan.lateness > self._watermark:
            self._watermark = time - plan.lateness
        closed = windows.close(self._watermark) if windows.due <= self._watermark else None
        if windows.count > plan.max_windows or windows.held > plan.max_held:
            return [*(closed or ()), *self._make_room()]
        return closed

    def advance(self, time: float) -> list[Window]:
        self._watermark = max(self._watermark, time)
        return self.windows.close(self._watermark)

    def control(self, frame: Frame) -> Result:
        if not (self._has_requests and isinstance(frame, Cancel | Abort)):
            return frame
        closed: list[Frame] = []

        def staying(window: Window) -> list[Frame]:
            if not any(isinstance(member, Request) for member in window.frames):
                return list(window.frames)
            closed.append(window)
            return []

        self.windows.edit(staying)
        self._has_requests = False
        return [*closed, frame]

    def interrupt(self, interruption: Interruption) -> None:
        self.windows.edit(lambda window: interruption.survivors(window.frames))

    def finish(self) -> Sequence[Frame]:
        return self.windows.close(math.inf)

    def flush_on_error(self) -> list[Frame]:
        return [*self.finish()]

    def _count_late(self) -> None:
        self.late += 1
        if self.late == 1 and self._warn:
            log.warning(
                "window() has dropped a late frame, and scans count any more: "
                "raise lateness=%g, or give it a dead_letter",
                self._plan.lateness,
            )

    def _make_room(self) -> list[Window]:
        plan, windows, closed = self._plan, self.windows, []
        while windows.count > plan.max_windows or windows.held > plan.max_held:
            if plan.overflow == "fail":
                passed = f"{plan.max_held:,} frames are in open windows: raise max_held"
                if windows.count > plan.max_windows:
                    passed = f"{plan.max_windows:,} windows are open: raise max_windows"
                raise ProtocolError(f'more than {passed}, or pass overflow="close_oldest"')
            closed.append(windows.close_oldest())
        return closed


def _seconds(time: object) -> float:
    if isinstance(time, bool) or not isinstance(time, int | Real):
        hint = ": use its .timestamp()" if hasattr(time, "timestamp") else ""
        raise WrongTypeError(
            f"time= must give a number of seconds, not {type(time).__name__}{hint}"
        )
    if not math.isfinite(time):
        raise InputError(f"a frame's time must be finite, not {time}")
    return float(time)


async def _run(plan: _WindowPlan, dead_letter: Sender | None, ports: Ports) -> None:
    """The same step in a task of its own, which can wait for a timer or for the dead letters."""
    step, buffer, now = _WindowStep(plan, warn=False), ports.buffer, ports.tasks.now
    timed = plan.time is None
    ports.node.step = step
    ports.node.holding = lambda: timed and step.windows.count > 0
    while True:
        due = step.windows.due if timed else math.inf
        if not buffer.frames:
            with anyio.CancelScope(deadline=due):
                await buffer.wait()
        if not buffer.frames:
            if buffer.detached:
                break
            await ports.feed(step.advance(max(due, now())))
        elif (frame := buffer.take()).is_control:
            await ports.feed(as_frames(step.control(frame)))
        else:
            late = step.late
            if closed := step.call(frame):
                await ports.feed(closed)
            elif step.late > late and dead_letter is not None:
                await dead_letter.send(frame.with_metadata(error="late"))
            elif clock() > ports.chain.due:
                await checkpoint()
    await ports.feed(step.finish())
    ports.raise_input_error()
