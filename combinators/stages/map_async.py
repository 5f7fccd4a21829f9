"""`map_async`: an awaited function over a stream, with bounded overlap and retries."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter as clock
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from frameweave.frames import Frame, Sender, WrongTypeError
from frameweave.frames.buffer import CAPACITY
from frameweave.frames.checks import check_callable, check_count
from frameweave.frames.errors import describe_error, wrap_stop_exception
from frameweave.frames.sizes import count_frames
from frameweave.frames.waiting import Wakeup, current_task

from ..core.flow import In, Out, Results, Stage
from ..engine.calling import Caller, Turn, awaitable
from ..engine.interruption import Interruption
from ..engine.specs import name_of
from ..engine.worker import Ports, TaskSpec
from ..runtime.backoff import Backoff, pause_after, should_retry

Function = Callable[[Any], Awaitable[Frame | Sequence[Frame] | None]]
_Result = tuple[Sequence[Any] | BaseException, int]
"""What a call gave, and how many frames more than one that counts as."""


class _Default(int):
    """A number that the user did not give."""


_CAPACITY = _Default(CAPACITY)


def map_async(
    fn: Callable[[In], Awaitable[Results[Out]]],
    concurrency: int = 1,
    ordered: bool = True,
    *,
    capacity: int = _CAPACITY,
    retry: Backoff | None = None,
    dead_letter: Sender[In] | None = None,
    name: str | None = None,
) -> Stage[In, Out]:
    """Replace each data frame with what `await fn(frame)` gives: a frame, a list, or None.

    Control frames pass by themselves, and keep their place even when `ordered` is false. A data
    frame with no `stream_id` inherits that of the frame it replaces.

    Args:
        concurrency: how many calls may overlap.
        ordered: whether results keep the order of their frames, or are emitted as they finish.
        capacity: how many finished results may wait behind a slow one before no new call starts.
            Unless you give it, a list or a batch counts as its frames.
        retry: when and how often to retry a failed call.
        dead_letter: a channel for frames whose last try failed, which then do not fail the flow.
            Each has `error` and `attempts` in its metadata. It is closed when the last running
            stage that writes to it stops. The stage waits while it is full, so read it as the flow
            runs, or give it a drop policy.

    Raises:
        WrongTypeError, UsageError: an argument has the wrong type, or is out of range.
    """
    check_callable("fn", fn)
    if inspect.isasyncgenfunction(fn):
        raise WrongTypeError("fn is an async generator: use stage() for one of those")
    if retry is not None and not isinstance(retry, Backoff):
        raise WrongTypeError(f"retry takes a Backoff, as in Backoff(attempts=3), not {retry!r}")
    if dead_letter is not None and not isinstance(dead_letter, Sender):
        raise WrongTypeError("dead_letter takes the sender of a channel()")
    check_count("concurrency", concurrency)
    check_count("capacity", capacity, least=0)
    call = fn if retry is None and dead_letter is None else _with_retries(fn, retry, dead_letter)

    async def run(ports: Ports) -> None:
        ports.node.limit = concurrency
        if concurrency == 1:
            await _one_by_one(ports, call)
        else:
            await _ConcurrentMap(ports, call, concurrency, capacity, ordered).run()

    spec = TaskSpec("map_async", name or name_of(fn), run, writes_to=dead_letter)
    if concurrency == 1:
        return Stage(spec.holding(1))
    if capacity is _CAPACITY:
        # Each result counts once for its place, and once more for the rest of its frames.
        return Stage(spec.holding(concurrency + 1, frames=2 * CAPACITY))
    return Stage(spec.holding(concurrency + capacity))


def _with_retries(fn: Function, retry: Backoff | None, dead_letter: Sender | None) -> Function:
    policy = retry or Backoff(attempts=1)

    async def call(frame: Frame) -> Frame | Sequence[Frame] | None:
        attempt = 1
        while True:
            try:
                result: Frame | Sequence[Frame] | None = await awaitable(fn(frame))
                return result
            except Exception as error:
                if not should_retry(policy, error, attempt):
                    if dead_letter is None:
                        raise
                    reason = describe_error(error)
                    await dead_letter.send(frame.with_metadata(error=reason, attempts=attempt))
                    return None
            await anyio.sleep(pause_after(policy, attempt))
            attempt += 1

    return call


async def _one_by_one(ports: Ports, call: Function) -> None:
    caller = Caller(ports, call, {}, key=None)
    ports.node.on_interrupt = caller.interrupt
    buffer, feed = ports.buffer, ports.chain.loop()
    while buffer.frames or await buffer.wait():
        frame = buffer.take()
        results = (frame,) if frame.is_control else await caller.call(frame)
        if len(results) == 1:
            await feed(results)
        elif results:
            await ports.feed(results)
        elif clock() > ports.chain.due:  # Otherwise the chain's loop sees to this.
            await checkpoint()
    ports.raise_input_error()


class _ResultGroup:
    """Frames whose results may be emitted in any order. The groups themselves keep their order."""

    __slots__ = ("open", "results", "running")

    def __init__(self, *, open: bool) -> None:
        self.open = open
        self.running = 0
        self.results: deque[_Result] = deque()


class _ConcurrentMap:
    """Runner tasks take frames and call the function; the operator's own task sends results on."""

    def __init__(
        self, ports: Ports, call: Function, concurrency: int, capacity: int, ordered: bool
    ) -> None:
        self._ports = ports
        self._call = call
        self._ordered = ordered
        self._room = anyio.Semaphore(concurrency + capacity, fast_acquire=True)
        self._counts_frames = capacity is _CAPACITY
        self._extra = 0
        self._lighter = anyio.Event()
        self._callers: set[Caller] = set()
        self._turns: dict[str | None, Turn] = {}
        self._groups: deque[_ResultGroup] = deque()
        self._changed = Wakeup(ports.tasks.loop)
        self._unspawned = concurrency
        self._runners = 0
        self._failed = False

    async def run(self) -> None:
        groups = self._groups
        self._ports.node.holding = lambda: bool(groups)
        self._ports.node.on_interrupt = self._interrupt
        self._spawn()
        while groups or self._runners:
            if groups and groups[0].results:
                result, extra = groups[0].results.popleft()
                if isinstance(result, BaseException):
                    raise result
                await self._ports.feed(result)
                self._room.release()
                if extra:
                    self._extra -= extra
                    self._lighter.set()
                    self._lighter = anyio.Event()
            elif groups and not groups[0].running:
                groups.popleft()
            else:
                self._changed = Wakeup(self._ports.tasks.loop)
                await self._changed
        self._ports.raise_input_error()

    def _spawn(self) -> None:
        self._unspawned -= 1
        self._runners += 1
        task = self._ports.spawn(lambda: self._runner(lambda: task.stopping))

    async def _runner(self, cancelled: Callable[[], bool]) -> None:
        buffer, work, meter = self._ports.buffer, self._ports.node.work, self._ports.node.meter
        caller = Caller(self._ports, self._call, self._turns, key=current_task())
        self._callers.add(caller)
        try:
            while not cancelled():
                while self._extra > CAPACITY:
                    await self._lighter.wait()
                try:
                    self._room.acquire_nowait()
                except anyio.WouldBlock:
                    await self._room.acquire()
                if not (buffer.frames or await buffer.wait()) or self._failed:
                    self._room.release()
                    return
                frame = buffer.take()
                group = self._group_for(frame)
                if self._unspawned and self._runners == len(work) + 1:
                    self._spawn()  # Runners are made only as they are needed.
                group.running += 1
                group.results.append(await self._result(frame, caller, cancelled))
                group.running -= 1
                if group is self._groups[0]:
                    self._changed.set()
                if clock() > meter.due:
                    await checkpoint()
        finally:
            self._callers.remove(caller)
            self._runners -= 1
            self._changed.set()

    def _group_for(self, frame: Frame) -> _ResultGroup:
        loose = not self._ordered and not frame.is_control
        if not (loose and self._groups and self._groups[-1].open):
            self._groups.append(_ResultGroup(open=loose))
        return self._groups[-1]

    async def _result(self, frame: Frame, caller: Caller, cancelled: Callable[[], bool]) -> _Result:
        if frame.is_control:
            return (frame,), 0
        try:
            frames = await caller.call(frame)
        except BaseException as error:
            if cancelled():
                raise
            self._failed = True
            return wrap_stop_exception(error), 0
        extra = sum(map(count_frames, frames)) - 1 if frames and self._counts_frames else 0
        self._extra += extra
        return frames, extra

    def _interrupt(self, interruption: Interruption) -> None:
        for caller in self._callers:
            caller.interrupt(interruption)
        for group in self._groups:
            for _ in range(len(group.results)):
                result, extra = group.results.popleft()
                if not isinstance(result, BaseException):
                    result = interruption.survivors(result)
                group.results.append((result, extra))
