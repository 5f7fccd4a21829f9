"""The running side of `per_key`: begins, feeds and ends each key's run, and merges the results."""

import math
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import nlargest
from typing import Any, Generic, TypeVar

import anyio

from frameweave.frames import Abort, Cancel, Frame, ProtocolError
from frameweave.frames.buffer import CAPACITY, Buffer
from frameweave.frames.waiting import current_task

from ..conversation.turns import ends_conversation
from ..engine.graph import Graph
from ..engine.interruption import Interruption
from ..engine.worker import Ports
from ..runtime.details import Detail
from ..runtime.recent_keys import RecentKeys
from .key_runs import Crossing, InlineRun, TaskRun
from .nested import is_reply
from .windowing import KeyOverflow

MAX_RUNS_SHOWN = 5

Run = TypeVar("Run", InlineRun, TaskRun)


@dataclass(frozen=True)
class KeyPlan:
    """The checked arguments of `per_key`."""

    specs: Sequence[Any]
    key: Callable[[Any], Hashable] | None
    idle: float
    max_keys: int
    overflow: KeyOverflow


class _Keys(Generic[Run]):
    """Hands frames to runs and passes on their results, in one task: a stalled reader stops both.

    A frame stays in the stage's input until its run can take it, so that scans show it there.
    """

    def __init__(self, plan: KeyPlan, ports: Ports) -> None:
        self._plan = plan
        self._ports = ports
        self._open: OrderedDict[Hashable, Run] = OrderedDict()  # The longest idle first.
        self._outbox: deque[Frame] = deque()
        self._crossings: deque[Crossing] = deque()
        self._aborts: list[Frame] = []
        self._sent = RecentKeys(CAPACITY)
        self._timer_at = -math.inf
        self._ending = False
        self._failure: BaseException | None = None

    async def run(self) -> None:
        ports, node = self._ports, self._ports.node
        node.on_interrupt, node.details = self._interrupt, self._details
        node.holding = lambda: self._busy() or self._next_idle() < math.inf
        while True:
            await ports.feed(self._frames())
            if self._ending and not self._unfinished():
                break
            with anyio.CancelScope(deadline=self._next_idle()) as timer:
                await ports.buffer.readers.wait()
            if timer.cancelled_caught:
                self._timer_at = timer.deadline  # A timer may fire a little early.
        if self._failure is not None:
            raise self._failure

    def _frames(self) -> Iterator[Frame]:
        """Yield frames until nothing more can be done without waiting."""
        outbox, crossings, moved = self._outbox, self._crossings, True
        while moved or outbox:
            while outbox:
                yield outbox.popleft()
            moved = self._collect()
            while crossings and not crossings[0].runs:
                outbox.append(frame := crossings.popleft().frame)
                if isinstance(frame, Abort):
                    self._aborts.pop(0)
            try:
                moved = self._advance() or moved
            except Exception as error:
                moved, self._ending, self._failure = True, True, self._failure or error
                self._ports.buffer.close()

    def _advance(self) -> bool:
        """Take one frame in, or end one run's input. False if neither can be done."""
        buffer = self._ports.buffer
        if self._ending:
            return bool(self._open) and self._close(next(iter(self._open)))
        if self._plan.idle < math.inf and self._close_idle():
            return True
        if buffer.frames:
            frame = buffer.frames[0]
            return self._take_control() if frame.is_control else self._take_data(frame)
        self._ending, self._failure = buffer.ended, buffer.error
        return self._ending

    def _take_control(self) -> bool:
        if len(self._crossings) >= CAPACITY:
            return False
        frame = self._ports.buffer.take()
        self._crossings.append(crossing := Crossing(frame))
        if isinstance(frame, Abort):
            self._aborts.append(frame)
        # A second copy, as from a join, might be dropped inside a run and never come out.
        if isinstance(frame, Cancel | Abort) and self._sent.add(frame.id):
            self._send_to_all(crossing)
        return True

    def _take_data(self, frame: Frame) -> bool:
        plan, buffer, stream_id = self._plan, self._ports.buffer, frame.stream_id
        if self._aborts and any(abort.stream_id in (None, stream_id) for abort in self._aborts):
            return False
        key = stream_id if plan.key is None else plan.key(frame)
        run = self._open.get(key)
        if run is None:
            if len(self._open) >= plan.max_keys:
                return self._overflow()
            if not self._may_begin():
                return False
            run = self._open[key] = self._begin(key, stream_id)
        run.last_frame_at = self._ports.tasks.now()
        self._open.move_to_end(key)
        if not buffer.frames or buffer.frames[0] is not frame:
            return True  # The key function has interrupted its stream.
        if stream_id != run.stream_id:
            run.mixed, run.stream_id = True, None
        if not self._hand_over(run):
            return False
        if plan.key is None and ends_conversation(frame):
            self._close(key)
        return True

    def _overflow(self) -> bool:
        if self._plan.overflow == "fail":
            raise ProtocolError(
                f"more than {self._plan.max_keys:,} keys are open: give per_key() an idle=, raise "
                'max_keys, or pass overflow="close_oldest"'
            )
        return self._close(next(iter(self._open)))

    def _next_idle(self) -> float:
        oldest = next(iter(self._open.values()), None)
        return math.inf if oldest is None else oldest.last_frame_at + self._plan.idle

    def _close_idle(self) -> bool:
        now = max(self._ports.tasks.now(), self._timer_at)
        return self._next_idle() <= now and self._close(next(iter(self._open)))

    def _close(self, key: Hashable) -> bool:
        self._open.pop(key).end(self._failure)
        return True

    def _details(self) -> Iterator[Detail]:
        """Keys come from frames, so a scan does not name them."""
        state = "busy" if self._busy() else "idle"
        name = f"{self._ports.node.name} keys"
        yield Detail(name, "keys", state, depth=len(self._open), capacity=self._plan.max_keys)

    def _interrupt(self, interruption: Interruption) -> None:
        interruption.purge(self._outbox)
        self._wake()

    def _wake(self) -> None:
        self._ports.buffer.readers.wake()

    def _begin(self, key: Hashable, stream_id: str | None) -> Run:
        raise NotImplementedError

    def _hand_over(self, run: Run) -> bool:
        """Move the input's first frame to a run, unless that has no room."""
        raise NotImplementedError

    def _send_to_all(self, crossing: Crossing) -> None:
        raise NotImplementedError

    def _may_begin(self) -> bool:
        return True

    def _collect(self) -> bool:
        """Move results to the outbox. False if there were none."""
        return False

    def _busy(self) -> bool:
        return False

    def _unfinished(self) -> bool:
        return False


def _send(crossing: Crossing, run: InlineRun | TaskRun) -> None:
    crossing.runs += 1
    run.crossings.append(crossing)
    run.push(crossing.frame)


class InlineKeys(_Keys[InlineRun]):
    """For a stage that never waits: every run works in this one task."""

    def __init__(self, plan: KeyPlan, ports: Ports) -> None:
        super().__init__(plan, ports)
        self._scratch = Buffer(sys.maxsize)

    def _begin(self, key: Hashable, stream_id: str | None) -> InlineRun:
        run = InlineRun(key, stream_id)
        run.begin(self._plan.specs, self._scratch, self._outbox)
        return run

    def _hand_over(self, run: InlineRun) -> bool:
        run.push(self._ports.buffer.take())
        return True

    def _send_to_all(self, crossing: Crossing) -> None:
        for run in self._open.values():
            if not run.over:
                _send(crossing, run)
                run.release_crossings()

    def _interrupt(self, interruption: Interruption) -> None:
        super()._interrupt(interruption)
        self._scratch.purge(interruption.purge)
        for run in self._open.values():
            if run.mixed or run.stream_id == interruption.stream_id:
                run.interrupt(interruption)


class TaskKeys(_Keys[TaskRun]):
    """For a stage that may wait: each run is a graph with tasks of its own."""

    def __init__(self, plan: KeyPlan, ports: Ports) -> None:
        super().__init__(plan, ports)
        # Each output that has not ended. Those of interrupted graphs have no run.
        self._outputs: dict[Buffer, TaskRun | None] = {}
        self._newest: dict[Hashable, TaskRun] = {}
        self._ready: deque[Buffer] = deque()
        self._run_failure: BaseException | None = None
        ports.node.nested = self._graphs

    def _runs(self) -> list[TaskRun]:
        return [run for run in self._outputs.values() if run is not None]

    def _graphs(self) -> Iterator[Graph]:
        return (run.nested.graph for run in self._runs())

    def _may_begin(self) -> bool:
        """Runs that are finishing count too, so a new key may have to wait for one."""
        return len(self._outputs) < self._plan.max_keys

    def _begin(self, key: Hashable, stream_id: str | None) -> TaskRun:
        run = TaskRun(key, stream_id)
        run.begin(self._plan.specs, self._ports)
        self._watch(run)
        if (last := self._newest.get(key)) is None:
            run.nested.start(self._ports.tasks)
        else:
            last.successor = run
        self._newest[key] = run
        return run

    def _watch(self, run: TaskRun) -> None:
        output = run.nested.output
        output.ready, output.readers = self._ready, self._ports.buffer.readers
        self._outputs[output] = run

    def _hand_over(self, run: TaskRun) -> bool:
        node = self._ports.node
        if not run.offer(self._ports.buffer.frames[0]):
            if not run.waiting_for_room:
                run.waiting_for_room = True
                self._ports.spawn(partial(self._wait_for_room, run))
            return False
        frame = self._ports.buffer.take()
        if frame.id in node.aborted:
            for inner in run.nested.graph.nodes:
                inner.aborted |= {frame.id}
        return True

    async def _wait_for_room(self, run: TaskRun) -> None:
        """Counts as the stage's work, so that a scan finds the line where the slow run waits."""
        work = self._ports.node.work
        working = (task for node in run.nested.graph.nodes for task in node.work if task)
        slow = next(working, None) or next(run.nested.tasks(), run)
        work[slow] = self._ports.tasks.now()
        try:
            await run.inlet.room()
        finally:
            work.pop(slow, None)
            run.waiting_for_room = False
            self._wake()

    def _send_to_all(self, crossing: Crossing) -> None:
        # A run whose input has ended takes no copy, so the frame waits until that run is over.
        for run in self._runs():
            _send(crossing, run)

    def _collect(self) -> bool:
        """Takes one frame from each run that has any, so that a talkative key starves no other."""
        ready = self._ready
        if self._run_failure is not None:
            raise self._run_failure
        moved = bool(ready)
        for _ in range(len(ready)):
            output = ready.popleft()
            if not output.frames:
                self._retire(output)
                continue
            frame: Frame | None = output.take()
            if output.frames or output.ended:
                ready.append(output)
            assert frame is not None
            run = self._outputs[output]
            frame = run.outgoing(frame) if run else frame if is_reply(frame) else None
            if frame is not None:
                self._outbox.append(frame)
        return moved

    def _retire(self, output: Buffer) -> None:
        if (run := self._outputs.pop(output)) is None:
            return
        if output.error is not None and output.error is not self._failure:
            self._run_failure = self._failure or output.error
        run.over = True
        run.inlet.close()
        run.release_crossings()
        if run.successor is not None:
            run.successor.nested.start(self._ports.tasks)
        else:
            del self._newest[run.key]

    def _interrupt(self, interruption: Interruption) -> None:
        # Only a fresh start clears what a stage of the user's own is holding.
        opaque = any(spec.kind == "stage" for spec in self._plan.specs)
        for run in self._runs():
            if run.mixed or run.stream_id == interruption.stream_id:
                nested = run.nested
                nested.graph.interrupt(interruption)
                is_caller = current_task() in nested.tasks()
                if opaque and nested.started and not run.mixed and not is_caller:
                    self._restart(run)
        super()._interrupt(interruption)

    def _restart(self, run: TaskRun) -> None:
        old = run.nested
        self._outbox += run.begin_again(self._plan.specs, self._ports)
        self._outputs[old.output] = None
        old.wind_down()
        self._watch(run)
        run.nested.start(self._ports.tasks)

    def _busy(self) -> bool:
        return any(run is None or run.nested.busy for run in self._outputs.values())

    def _unfinished(self) -> bool:
        return bool(self._outputs)

    def _details(self) -> Iterator[Detail]:
        yield from super()._details()
        for run in nlargest(MAX_RUNS_SHOWN, self._runs(), key=_backlog):
            if run.nested.busy:
                inlet, output = run.inlet, run.nested.output
                counts = inlet.taken, output.taken, _backlog(run), inlet.capacity
                yield Detail(f"{self._ports.node.name} run", "run", "busy", 0, *counts)


def _backlog(run: TaskRun) -> int:
    return len(run.inlet.frames)
