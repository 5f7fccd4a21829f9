"""Stages that watch the clock."""

import math
from collections import OrderedDict
from functools import partial

import anyio

from frameweave.frames import (
    Abort,
    Batch,
    Cancel,
    End,
    Frame,
    IdleTimeoutError,
    Start,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.checks import check_count, check_seconds

from ..conversation.turns import MAX_STREAMS
from ..core.flow import Batching, Passing
from ..engine.interruption import Interruption
from ..engine.worker import Ports, TaskSpec

_TIMER_SLACK = 0.002

_Waiting = OrderedDict[str | None, tuple[float, Frame]]
"""The frame that `debounce` holds for each stream, and when it is due."""


async def _ready_by(ports: Ports, deadline: float) -> bool:
    """Wait for a frame or for the input's end. False means that the deadline came first."""
    buffer = ports.buffer
    if not buffer.frames:
        with anyio.CancelScope(deadline=deadline):
            await buffer.wait()
    return bool(buffer.frames) or buffer.detached


def batch(size: int, *, timeout: float | None = None, name: str | None = None) -> Batching[Frame]:
    """Gather data frames into `Batch` frames of at most `size`.

    A short batch is emitted `timeout` seconds after its first frame, before a control frame, and
    when the input ends or fails. A batch has its frames' `stream_id` if they all share one.

    Raises `WrongTypeError` or `UsageError` for a bad argument.
    """
    check_count("size", size)
    wait = math.inf if timeout is None else check_seconds("timeout", timeout)

    async def run(ports: Ports) -> None:
        buffer, deadline = ports.buffer, math.inf
        held: list[Frame] = []
        ports.node.holding = lambda: bool(held) and timeout is not None
        ports.node.on_interrupt = lambda interruption: interruption.purge(held)

        async def flush() -> None:
            if held:
                streams = {frame.stream_id for frame in held}
                frame = Batch(tuple(held), stream_id=streams.pop() if len(streams) == 1 else None)
                held.clear()
                await ports.emit(frame)

        while True:
            if not await _ready_by(ports, deadline if held else math.inf):
                await flush()
            elif not buffer.frames:
                break
            elif (frame := buffer.take()).is_control:
                await flush()
                await ports.emit(frame)
            else:
                if not held:
                    deadline = ports.tasks.now() + wait
                held.append(frame)
                if len(held) == size:
                    await flush()
        await flush()
        ports.raise_input_error()

    return Batching(TaskSpec("batch", name, run, subject=timeout).holding(size, groups=size))


def throttle(rate: float, *, burst: int = 1, name: str | None = None) -> Passing[Frame]:
    """Let at most `rate` data frames a second through, after a first `burst`. None is dropped.

    Raises `WrongTypeError` or `UsageError` for a bad argument.
    """
    if isinstance(rate, bool) or not isinstance(rate, int | float):
        raise WrongTypeError(f"rate must be a number of frames a second, not {rate!r}")
    if not rate > 0:
        raise UsageError(f"rate must be more than 0 frames a second, not {rate}")
    interval = 1 / rate
    credit = (check_count("burst", burst) - 1) * interval

    async def run(ports: Ports) -> None:
        work, now = ports.node.work, ports.tasks.now
        due, backlog = -math.inf, False
        held: list[Frame] = []
        ports.node.on_interrupt = lambda interruption: interruption.purge(held)
        async for frame in ports.inlet:
            if not frame.is_control:
                # A timer that fired late must not slow the frames that were queued behind it.
                due = max(due, now() - credit - (_TIMER_SLACK if backlog else 0))
                if due > now():
                    work[None] = now()
                    held.append(frame)
                    await anyio.sleep_until(due)
                    del work[None]
                    if not held:
                        continue  # It was interrupted, so the next frame takes its turn.
                    frame = held.pop()
                due, backlog = due + interval, bool(ports.buffer.frames)
            await ports.emit(frame)

    return Passing(TaskSpec("throttle", name, run))


def debounce(
    seconds: float, *, max_streams: int = MAX_STREAMS, name: str | None = None
) -> Passing[Frame]:
    """Pass a data frame only if its stream then stays quiet for `seconds`, and drop the others.

    `Start` and `End` are never dropped. They release their stream's waiting frame early, as
    `Cancel`, `Abort` and the input's end release all, and as passing `max_streams` does the oldest.

    Raises `WrongTypeError` or `UsageError` for a bad argument.
    """
    check_seconds("seconds", seconds)
    check_count("max_streams", max_streams)

    async def run(ports: Ports) -> None:
        waiting: _Waiting = OrderedDict()
        ports.node.holding = lambda: bool(waiting)
        ports.node.on_interrupt = partial(_purge_waiting, waiting)

        async def release(count: int) -> None:
            await ports.feed([waiting.popitem(last=False)[1][1] for _ in range(count)])

        async def accept(frame: Frame) -> None:
            if frame.is_control:
                await release(len(waiting) if isinstance(frame, Cancel | Abort) else 0)
                await ports.emit(frame)
                return
            earlier = waiting.pop(frame.stream_id, None)
            if isinstance(frame, Start | End):
                await ports.feed([earlier[1], frame] if earlier else [frame])
            else:
                waiting[frame.stream_id] = ports.tasks.now() + seconds, frame
                await release(len(waiting) > max_streams)

        while True:
            deadline = _first_due(waiting)
            if deadline <= ports.tasks.now() or not await _ready_by(ports, deadline):
                await release(_first_due(waiting) == deadline)  # Unless it was interrupted.
            elif ports.buffer.frames:
                await accept(ports.buffer.take())
            else:
                break
        await release(len(waiting))
        ports.raise_input_error()

    return Passing(TaskSpec("debounce", name, run).holding(max_streams + 1))


def _first_due(waiting: _Waiting) -> float:
    return next(iter(waiting.values()))[0] if waiting else math.inf


def _purge_waiting(waiting: _Waiting, interruption: Interruption) -> None:
    # A batch of several streams waits under None.
    for stream_id in {interruption.stream_id, None} & waiting.keys():
        due, frame = waiting[stream_id]
        if left := interruption.survivors([frame]):
            waiting[stream_id] = due, left[0]
        else:
            del waiting[stream_id]


def idle_timeout(seconds: float, *, name: str | None = None) -> Passing[Frame]:
    """Fail with `IdleTimeoutError` if no frame comes for `seconds`.

    Time spent waiting for a slow reader does not count. Any frame does, so a `Tick` is a heartbeat.

    Raises `WrongTypeError` or `UsageError` for a bad argument.
    """
    check_seconds("seconds", seconds)

    async def run(ports: Ports) -> None:
        while await _ready_by(ports, ports.tasks.now() + seconds):
            if not ports.buffer.frames:
                return ports.raise_input_error()
            await ports.feed(ports.buffer.drain())
        raise IdleTimeoutError(f"no frame came for {seconds:g} s")

    return Passing(TaskSpec("idle_timeout", name, run))
