"""`flat_map` and `switch_map`: each frame becomes a stream of frames."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter as clock
from types import AsyncGeneratorType
from typing import Any, TypeAlias

from anyio import sleep_forever
from anyio.lowlevel import checkpoint

from frameweave.frames import (
    Abort,
    Batch,
    Cancel,
    Control,
    End,
    Frame,
    ProtocolError,
    Receiver,
    Request,
    Start,
    WrongTypeError,
)
from frameweave.frames.buffer import CAPACITY, Buffer
from frameweave.frames.checks import check_callable, check_count
from frameweave.frames.errors import unwrap_single, wrap_stop_exception
from frameweave.frames.waiting import Wakeup, current_task

from ..conversation.turns import MAX_STREAMS
from ..core.flow import Flow, In, Items, Out, Stage, outlet_of
from ..engine.graph import Graph
from ..engine.inheritance import inherit
from ..engine.inputs import close_on_exit, read_buffer
from ..engine.interruption import Interruption
from ..engine.specs import name_of
from ..engine.worker import Ports, TaskSpec
from ..runtime.tasks import Task, Tasks
from .nested import NestedGraph, is_reply

Expansion: TypeAlias = Flow[Out] | Items[Out | Control] | None
"""What a frame may be replaced with."""


def flat_map(
    fn: Callable[[In], Expansion[Out]], concurrency: int = 1, *, name: str | None = None
) -> Stage[In, Out]:
    """Replace each data frame with the frames of `fn(frame)`, which are read as room appears.

    `fn` gives an async iterable, an iterable, a flow or None. Up to `concurrency` of them are read
    at once, and their frames then mix. A data frame with no `stream_id` inherits that of the frame
    it came from. A `Cancel` or an `Abort` waits for all that came before it.

    Raises `WrongTypeError` or `UsageError` for a bad argument. If `fn` or what it gives raises, the
    flow fails.
    """
    _check_function(fn)
    check_count("concurrency", concurrency)
    spec = TaskSpec("flat_map", name or name_of(fn), lambda p: _FlatMap(fn, concurrency, p).run())
    return Stage(spec.holding(concurrency, frames=CAPACITY + concurrency + 1))


def switch_map(
    fn: Callable[[In], Expansion[Out]], *, max_streams: int = MAX_STREAMS, name: str | None = None
) -> Stage[In, Out]:
    """Like `flat_map`, but a data frame cancels the work on the last one in its stream.

    Frames that the cancelled work has given still come out, and a turn that it opened is ended.
    Streams run side by side. A `Cancel` or an `Abort` waits only for the work on requests.

    Raises:
        WrongTypeError, UsageError: an argument has the wrong type, or is out of range.
        ProtocolError: from the flow, if more than `max_streams` streams would have work running.
    """
    _check_function(fn)
    check_count("max_streams", max_streams)
    spec = TaskSpec(
        "switch_map", name or name_of(fn), lambda p: _SwitchMap(fn, max_streams, p).run()
    )
    return Stage(spec.holding(max_streams, frames=CAPACITY + max_streams + 1))


def _check_function(fn: object) -> None:
    check_callable("fn", fn)
    if inspect.iscoroutinefunction(fn):
        raise WrongTypeError("fn must yield its frames: for one that returns them, use map_async()")


@dataclass(slots=True, eq=False)
class _Expanding:
    """The work on one frame. Once `muted`, what it gives goes through `_still_due`."""

    frame: Frame
    task: Task = field(init=False)
    nested: NestedGraph | None = None
    open_turns: tuple[str | None, ...] = ()
    muted: bool = False
    stopped: bool = False
    interruptions: Mapping[str | None, Interruption] = field(default_factory=dict)


class _FlatMap:
    """One task takes frames in, others fill the outbox, and the stage's empties it.

    A task puts its frame in the outbox before it waits for room, so cancelling it loses nothing.
    """

    goes_on = True

    def __init__(self, fn: Callable[[Any], Any], limit: int, ports: Ports) -> None:
        self._fn = fn
        self._limit = ports.node.limit = limit
        self._ports = ports
        self._outbox = Buffer()
        # With one writer and no step fused behind it, results need not stop in the outbox.
        alone = self.goes_on and limit == 1 and not ports.chain.specs and ports.chain.fork is None
        self._bypass = ports.chain.buffers[0] if alone else None
        self._jobs: dict[_Expanding, None] = {}
        self._open_turns: dict[str | None, None] = {}
        self._plain: type | None = None  # The last class of result that needed no closer look.
        self._changed = Wakeup()

    async def run(self) -> None:
        ports, outbox = self._ports, self._outbox
        ports.node.holding = lambda: bool(outbox.frames or not outbox.readers)
        ports.node.on_interrupt, ports.node.nested = self._interrupt, self._graphs
        ports.spawn(self._take_in)
        await read_buffer(outbox, ports.chain)

    async def _take_in(self) -> None:
        buffer, outbox = self._ports.buffer, self._outbox
        try:
            while await buffer.wait():
                await outbox.room()
                if outbox.ended:
                    return
                if not buffer.frames:
                    continue
                if self._must_wait(buffer.frames[0]):
                    await self._change()
                elif (frame := buffer.take()).is_control:
                    outbox.push(frame)
                else:
                    await self._begin(frame)
                await self._ports.pace()
        except ProtocolError as error:
            outbox.end(error)
        while self._jobs:
            await self._change()
        outbox.end(buffer.error)

    def _must_wait(self, frame: Frame) -> bool:
        return len(self._jobs) >= (1 if isinstance(frame, Cancel | Abort) else self._limit)

    async def _change(self) -> None:
        self._changed = Wakeup(self._ports.tasks.loop)
        await self._changed

    async def _begin(self, frame: Frame) -> None:
        self._spawn(frame)

    def _spawn(self, frame: Frame) -> _Expanding:
        job = _Expanding(frame)
        job.task = self._ports.spawn(partial(self._work, job))
        self._jobs[job] = None
        self._ports.node.work[job.task.native] = self._ports.tasks.now()
        return job

    async def _work(self, job: _Expanding) -> None:
        try:
            if not job.task.stopping:
                await self._expand_all(job)
        except BaseException as error:
            if job.task.stopping:
                raise
            if not job.stopped:  # An inner flow may well object to being cut short.
                single = unwrap_single(error) if isinstance(error, BaseExceptionGroup) else error
                self._outbox.end(wrap_stop_exception(single))
        finally:
            del self._ports.node.work[job.task.native]
            self._forget(job)

    def _forget(self, job: _Expanding) -> None:
        del self._jobs[job]
        self._changed.set()

    async def _expand_all(self, job: _Expanding) -> None:
        """Go on to the frames that are waiting, since starting a task costs more than most do."""
        meter, buffer, task = self._ports.node.meter, self._ports.buffer, job.task
        waiting, time_slice, untimed = buffer.frames, meter.due, 0
        while True:
            result = self._fn(job.frame)
            if type(result) is not AsyncGeneratorType:
                await self._copy_any(job, result)
            else:  # The usual case. One that has run to its end needs no closing.
                try:
                    await self._copy(job, result)
                except BaseException:
                    task.finishing()
                    await result.aclose()
                    raise
            untimed += 1
            # Frames that took no wait are timed together, and nothing can have stopped the task.
            if meter.due != time_slice or clock() > time_slice or not waiting:
                self._record(job, untimed)
                if clock() > meter.due:
                    await checkpoint()
                if job.muted or self._outbox.ended or task.stopping:
                    return
                time_slice, untimed = meter.due, 0
            if not (self.goes_on and waiting) or waiting[0].is_control:
                return
            job.frame, job.nested, job.open_turns = buffer.take(), None, ()

    def _record(self, job: _Expanding, frames: int) -> None:
        node, now = self._ports.node, self._ports.tasks.now()
        node.record((now - node.work[job.task.native]) / frames)
        node.work[job.task.native] = now

    async def _copy_any(self, job: _Expanding, result: object) -> None:
        async with AsyncExitStack() as cleanup:
            items = self._open(job, result, cleanup)
            try:
                await self._copy(job, items)
            except BaseException:
                job.task.finishing()  # So that a generator's `finally` may await, on trio too.
                raise

    def _open(self, job: _Expanding, result: Any, cleanup: AsyncExitStack) -> AsyncIterable[Any]:
        if isinstance(result, Flow):
            nested = job.nested = NestedGraph(outlet_of("fn", result), self._ports)
            cleanup.push_async_callback((tasks := Tasks(self._ports.grace)).close)
            nested.start(tasks)
            return Receiver(nested.output)
        if isinstance(result, AsyncIterable):
            close_on_exit(result, cleanup)
            return result
        if isinstance(result, Iterable | None) and not isinstance(result, str | bytes | Mapping):
            close_on_exit(result, cleanup)
            cleanup.push_async_callback((items := _each(() if result is None else result)).aclose)
            return items
        if inspect.iscoroutine(result):
            result.close()
        raise WrongTypeError(
            f"{self._ports.node.name!r} got {type(result).__name__} from its function, not an "
            "iterable or a flow: for one frame, use transform() or map_async()"
        )

    async def _copy(self, job: _Expanding, items: AsyncIterable[Any]) -> None:
        node, outbox, stream_id = self._ports.node, self._outbox, job.frame.stream_id
        direct = self._bypass is not None and not outbox.frames and bool(outbox.readers)
        sink = self._bypass if direct and self._bypass else outbox
        plain, queued, meter = self._plain, sink.frames, node.meter
        async for frame in items:
            if stream_id is not None:
                frame = inherit(frame, stream_id)
            if job.muted and (frame := _still_due(job, frame)) is None:
                await checkpoint()
                continue
            if type(frame) is not plain and not self._is_marker(job, frame):
                plain = self._plain = type(frame)
            if direct:
                node.frames_added += 1
            if 0 < len(queued) < sink.unweighed:
                queued.append(frame)
            elif not sink.offer(frame):
                await _push_then_wait(sink, frame)
            if clock() > meter.due:
                await checkpoint()

    def _is_marker(self, job: _Expanding, frame: object) -> bool:
        """Keep track of turns. Raises `WrongTypeError` for anything but a frame."""
        if isinstance(frame, Start):
            self._open_turns[frame.stream_id] = None
            if len(self._open_turns) > MAX_STREAMS:
                del self._open_turns[next(iter(self._open_turns))]
            # A turn that comes from the input is ended from there too.
            if not isinstance(job.frame, Start):
                job.open_turns += (frame.stream_id,)
        elif isinstance(frame, End):
            self._open_turns.pop(frame.stream_id, None)
            job.open_turns = tuple(other for other in job.open_turns if other != frame.stream_id)
        elif isinstance(frame, Batch):
            self._outbox.count_batches()
            if self._bypass is not None:
                self._bypass.count_batches()
        elif not isinstance(frame, Frame):
            raise WrongTypeError(
                f"{self._ports.node.name!r} gave {type(frame).__name__}, not a frame: "
                "wrap it in one, as in Value(...)"
            )
        return isinstance(frame, Start | End)

    def _stop(self, job: _Expanding) -> None:
        """Mute a job for good, and end the turns that it would have."""
        job.muted = job.stopped = True
        owed = dict.fromkeys(job.open_turns)
        if isinstance(job.frame, End) and job.frame.stream_id in self._open_turns:
            owed[job.frame.stream_id] = None
        for stream_id in owed:
            self._open_turns.pop(stream_id, None)
            self._outbox.push(End(stream_id=stream_id))

    def _interrupt(self, interruption: Interruption) -> None:
        caller = current_task()
        for job in self._jobs:
            nested = job.nested
            if nested is not None:
                nested.graph.interrupt(interruption)
            if job.stopped or caller in (job.task.native, *(nested.tasks() if nested else ())):
                continue
            if not interruption.touches(job.frame):
                continue
            if interruption.drops(job.frame) or isinstance(job.frame, End):
                self._stop(job)
                if nested is None:
                    job.task.cancel()
                else:
                    nested.wind_down()
            else:  # It may yet give a `Start`, a reply or another stream's frames.
                job.muted = True
                job.interruptions = {**job.interruptions, interruption.stream_id: interruption}
        self._outbox.purge(interruption.purge)
        self._changed.set()

    def _graphs(self) -> Iterator[Graph]:
        return (job.nested.graph for job in self._jobs if job.nested is not None)


def _still_due(job: _Expanding, frame: Frame) -> Frame | None:
    """What is left of a frame that a muted job gives."""
    if job.stopped:
        return frame if is_reply(frame) and not job.task.cancelled else None
    left = [frame]
    for interruption in job.interruptions.values():
        left = interruption.survivors(left)
    return left[0] if left else None


async def _push_then_wait(sink: Buffer, frame: Frame) -> None:
    sink.push(frame)
    await sink.room()
    if sink.detached:  # The stage is ending, and from now on there would always be room.
        await sleep_forever()


async def _each(items: Iterable[Any]) -> AsyncGenerator[Any, None]:
    for item in items:
        yield item


class _SwitchMap(_FlatMap):
    goes_on = False

    def __init__(self, fn: Callable[[Any], Any], limit: int, ports: Ports) -> None:
        super().__init__(fn, limit, ports)
        self._latest: dict[str | None, _Expanding] = {}

    def _must_wait(self, frame: Frame) -> bool:
        if isinstance(frame, Cancel | Abort):
            return any(isinstance(job.frame, Request) for job in self._latest.values())
        return len(self._jobs) - len(self._latest) >= self._limit  # Those that are cleaning up.

    async def _begin(self, frame: Frame) -> None:
        if (last := self._latest.get(frame.stream_id)) is not None:
            if not last.stopped:
                self._stop(last)
                last.task.cancel()
        elif len(self._latest) >= self._limit:
            raise ProtocolError(
                f"more than {self._limit:,} streams have work running: raise max_streams"
            )
        job = self._latest[frame.stream_id] = self._spawn(frame)
        # Each frame's work gets as far as its first wait, however quickly the next frame comes.
        while not job.task.started:
            await checkpoint()

    def _forget(self, job: _Expanding) -> None:
        super()._forget(job)
        if self._latest.get(job.frame.stream_id) is job:
            del self._latest[job.frame.stream_id]
