"""One task of a flow: it feeds its input to its chain, and ends each output exactly once."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack
from time import perf_counter as clock
from typing import Any, Literal

import anyio
from anyio.lowlevel import checkpoint

from frameweave.frames import Frame, Receiver, Sender
from frameweave.frames.buffer import Buffer
from frameweave.frames.channel import buffer_of, hold_open, release
from frameweave.frames.errors import unwrap_single

from ..runtime.tasks import GRACE, Job, Task, Tasks, log
from .chain import Chain, StopUpstream
from .inputs import Merge, close_on_exit, needs_closing, read_buffer, read_source
from .interruption import Interruption
from .nodes import GraphNode, channel_of
from .specs import JoinSpec, NodeSpec, SourceSpec, source_kind

Phase = Literal["ready", "running", "finished", "cancelled"]


class ChainWorker:
    """Runs a source, a join, a stage that waits or a buffer, and the steps fused behind it."""

    __slots__ = (
        "_cleanup", "_opened", "_stray_cancel", "chain", "channel", "grace", "inlets",
        "link_graph", "merge", "phase", "task",
    )  # fmt: skip

    def __init__(self, head: GraphNode | None, link_graph: Callable[[], object]) -> None:
        self.chain = Chain(head)
        self.inlets: list[Buffer] = []
        self.link_graph: Callable[[], object] | None = link_graph
        self.merge: Merge | None = None
        self.channel: Buffer | None = None
        """The buffer of the channel that a source function has returned."""
        self.phase: Phase = "ready"
        self.grace = GRACE
        self._stray_cancel = False
        # What a source has to close. A function or a class that makes a source is not among them.
        self._opened: list[object] = []
        if head is not None and isinstance(head.spec, SourceSpec) and head.spec.one_shot:
            self._opened = [head.spec.frames]
        self._cleanup: AsyncExitStack | None = None
        self.task: Task

    @property
    def input_buffers(self) -> list[Buffer]:
        """The buffers that it reads: its inlets or, for a source, the source's channel."""
        channel = self.channel or channel_of(self.chain.head)
        return self.inlets if channel is None else [channel]

    def start(self, tasks: Tasks) -> None:
        """Spawn the worker's task in `tasks`."""
        chain = self.chain
        head = chain.head
        if isinstance(head.spec, JoinSpec):
            self.merge = Merge(head, head.spec.gather)
        elif isinstance(head.spec, TaskSpec) and head.spec.writes_to is not None:
            hold_open(head.spec.writes_to)
        for buffer in chain.buffers:
            buffer.on_detach = self._stop_if_unread
        # A yield wakes the reader of every branch. Past 64 of them that alone takes a time slice,
        # and they would be woken for every few frames.
        if len(chain.buffers) > 64:
            chain.slice *= len(chain.buffers) / 64
        self.phase, self.grace = "running", tasks.grace
        self.task = tasks.spawn(self._run, head.name or next(chain.members()).name, meter=chain)

    def hooks(self) -> Iterator[Callable[[Interruption], None]]:
        """The functions through which its stages take an interruption."""
        if self.merge is not None:
            yield from (step.interrupt for step in self.merge.gatherers.values())
        for node in self.chain.members():
            if node.step is not None:
                yield node.step.interrupt
            elif node.on_interrupt is not None:
                yield node.on_interrupt

    def _stop_if_unread(self) -> None:
        if self.chain.unread():
            self.task.cancel()

    async def _run(self) -> None:
        """Read to the end, let the steps release what they hold, and shut down."""
        chain = self.chain
        failure = None
        try:
            try:
                await self._read()
                if chain.failure is not None:
                    raise chain.failure  # User code caught it on its way here.
                if chain.stateful:
                    await chain.finish(0, failing=False)
                return
            except BaseException as error:
                if self.task.cancelled and isinstance(error, anyio.get_cancelled_exc_class()):
                    raise
                problem = [error]  # Handled outside, so that it is the context of no later error.
            failure = await self._wind_up(problem.pop())
        finally:
            await self._shut_down(failure)

    async def _wind_up(self, error: BaseException) -> BaseException | None:
        """Let the steps behind one that stopped or failed finish. Returns the failure, if any."""
        chain = self.chain
        failure: BaseException | None = None
        first = 0
        while True:
            if isinstance(error, StopUpstream):
                first = error.position + 1
            else:
                if isinstance(error, anyio.get_cancelled_exc_class()):
                    if self.task.cancelled:
                        raise error
                    if self.task.stopping:
                        return self._blame(
                            RuntimeError("the flow's task was cancelled from outside")
                        )
                    self._stray_cancel = chain.failure is None
                failure, first = self._blame(error), max(chain.failed_at + 1, first)
            for buffer in self.inlets:
                buffer.close()
            try:
                await chain.finish(first, failing=failure is not None)
                return failure
            except BaseException as later:
                error = later

    def _read(self) -> Awaitable[None]:
        chain, spec = self.chain, self.chain.head.spec
        if isinstance(spec, TaskSpec) and spec.writes_to is not None:
            self._exit_stack().callback(release, spec.writes_to)
        if self.task.stopping:
            return anyio.sleep_forever()  # The block was left before this task had started.
        if isinstance(spec, SourceSpec):
            return read_source(self._open(spec), chain, self._opened, spec.parse)
        if isinstance(spec, TaskSpec):
            return spec.run(Ports(self, self._exit_stack()))
        if self.merge is not None:
            return self.merge.read(chain)
        return read_buffer(self.inlets[0], chain)

    def _open(self, spec: SourceSpec) -> object:
        frames = spec.frames
        if source_kind(frames.__class__) is None:
            self._opened.append(frames := frames())
            if source_kind(frames.__class__) == "channel":
                self.channel = buffer_of(frames)
        if hasattr(frames, "scan_details"):
            self.chain.head.details = frames.scan_details
        if hasattr(frames, "placed_at") and self.link_graph is not None:
            self.link_graph()
            frames.placed_at(self)  # A durable source follows its frames downstream.
        return frames

    def _exit_stack(self) -> AsyncExitStack:
        """Made on demand, since a source that has run to its end leaves nothing to clean up."""
        if self._cleanup is None:
            self._cleanup = AsyncExitStack()
        return self._cleanup

    def _blame(self, error: BaseException) -> BaseException:
        """The error as the reader should get it, blamed on the node that raised it."""
        chain = self.chain
        if chain.failure is None:
            if any(error is buffer.error for buffer in self.inlets):
                return error
            chain.fail(chain.head, -1, error)
        assert chain.failure is not None
        return chain.failure

    async def _shut_down(self, failure: BaseException | None) -> None:
        """Run the clean-up and end the outputs.

        A failure is passed on at once. A clean end waits, in case the clean-up fails. So does a
        cancellation that was not ours: it may come from a task group that a generator holds across
        its `yield`, and closing the generator then raises the real error.
        """
        stopped = self.task.cancelled
        for frames in self._opened:
            if needs_closing(frames):
                close_on_exit(frames, self._exit_stack())
        self._opened.clear()
        if self._cleanup is not None:
            self.task.finishing()
        for buffer in self.inlets:
            buffer.close()
        if failure is not None and not self._stray_cancel:
            self._end(failure)
        try:
            error = None if self._cleanup is None else await _close(self._cleanup)
            if error is not None and (failure is None or self._stray_cancel):
                self.chain.failure = None
                failure = self._blame(error)
            if error is not None and self.chain.unread():
                log.warning("the clean-up of %r failed", self.task.name, exc_info=error)
        finally:
            self.phase = "cancelled" if stopped or failure else "finished"
            self._end(failure)
            # With these cycles gone, a flow is freed at once, and starts no garbage collection.
            self.link_graph = None
            for buffer in self.chain.buffers:
                buffer.on_detach = None

    def _end(self, failure: BaseException | None) -> None:
        for buffer in self.chain.buffers:
            buffer.end(failure)


async def _close(cleanup: AsyncExitStack) -> BaseException | None:
    """Run the clean-up, and return its error."""
    try:
        await cleanup.aclose()
    except BaseExceptionGroup as group:
        # A generator's task group wraps even the GeneratorExit that closes it.
        _, rest = group.split((GeneratorExit, anyio.get_cancelled_exc_class()))
        return None if rest is None else unwrap_single(rest)
    except Exception as error:
        return error
    return None


class Ports:
    """What a stage that waits works with: its input, its output, and tasks that end with it."""

    def __init__(self, worker: ChainWorker, cleanup: AsyncExitStack) -> None:
        self.node = worker.chain.head
        self.buffer = worker.inlets[0]
        self.inlet: Receiver[Frame] = Receiver(self.buffer)
        self.chain = worker.chain
        self.cleanup = cleanup
        self.grace = worker.grace
        self.tasks = self.node.tasks = Tasks(worker.grace)
        self._loop = worker.chain.loop()
        cleanup.push_async_callback(self.tasks.close)

    def feed(self, frames: Iterable[Frame]) -> Awaitable[None]:
        """Send frames downstream, waiting for room as needed.

        An interruption drops from what is left of a list or a tuple, but not of an iterator.
        """
        if isinstance(frames, (list, tuple)) and len(frames) > 1:
            frames = self.chain.in_reach(frames)
        return self._loop(frames)

    def emit(self, frame: Frame) -> Awaitable[None]:
        """Send one frame downstream, waiting for room."""
        return self._loop((frame,))

    def raise_input_error(self) -> None:
        """Once the input has ended, raise the error that ended it, if there was one."""
        if self.buffer.error is not None:
            raise self.buffer.error

    async def pace(self) -> None:
        """In a spawned task: let the event loop run if this task's time slice is over."""
        if clock() > self.node.meter.due:
            await checkpoint()

    def spawn(self, job: Job) -> Task:
        """Start a task that is cancelled when the stage ends."""
        return self.tasks.spawn(job, self.node.name, meter=self.node.meter)


class TaskSpec(NodeSpec):
    """A stage that waits, and so has its own task and a buffer in front of it.

    `subject` is whatever `run` needs to know, such as the duplex that it serves. `writes_to` is a
    channel that is closed when the last running stage that writes to it stops, even unstarted.
    """

    def __init__(
        self,
        kind: str,
        name: str | None,
        run: Callable[[Ports], Awaitable[None]],
        *,
        subject: Any = None,
        writes_to: Sender | None = None,
    ) -> None:
        super().__init__(kind, name)
        self.run = run
        self.subject = subject
        self.writes_to = writes_to
