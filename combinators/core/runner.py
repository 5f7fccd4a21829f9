"""Runs a graph for the length of an `async with` block."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic

from typing_extensions import TypeVar

from frameweave.frames import Frame, Receiver, WrongTypeError
from frameweave.frames.buffer import Buffer
from frameweave.frames.channel import CANCEL_CHECK_EVERY, ReaderStats, buffer_of
from frameweave.frames.checks import check_seconds
from frameweave.frames.waiting import current_task

from ..engine.graph import GRAPH_OBSERVER, Graph
from ..engine.interruption import Interruption
from ..engine.nodes import GraphNode
from ..engine.specs import Outlet
from ..runtime.tasks import GRACE, Tasks
from ..topology import Topology
from ..topology.snapshot import snapshot

T = TypeVar("T")
F_co = TypeVar("F_co", bound=Frame, covariant=True, default=Frame)


class Output(Receiver[F_co]):
    """The frames that come out of a running flow: an anyio `ObjectReceiveStream`.

    After its last frame it ends, or raises the error that stopped the flow.
    """

    _reading: ReaderStats

    def __init__(self, node: GraphNode, buffer: Buffer, graph: Graph, tasks: Tasks) -> None:
        Receiver.__init__(self, buffer, tasks.loop)
        self._node = node
        self._reading = node.reading = ReaderStats(tasks.now, tasks.now(), current_task(tasks.loop))
        self._graph = graph
        self._check_at = 0  # So that the first wait begins with a pause.

    def scan(self) -> "Topology":
        """Describe the whole graph as it is now. This works while everything is stuck."""
        return snapshot(self._graph, self._reading.now)

    def abort(self, stream_id: str | None = None) -> None:
        """End one stream's calls, or all, with the error `aborted`, at every duplex stage.

        An `Abort` frame waits its turn behind requests that a full duplex cannot take. This does
        not. It also covers requests that are waiting in the flow's buffers: each is answered when
        it reaches its duplex, and never runs, unless a stage on the way gives it a new `id`. Other
        frames and later requests flow as usual.

        Raises `WrongTypeError` if `stream_id` is not a string or None.
        """
        self._graph.abort(_check_stream_id("abort", stream_id))

    def interrupt(self, stream_id: str | None) -> None:
        """Drop one stream's data from the whole graph, cancel its work and reset its state.

        Once this returns, no output gives an older data frame of that stream, except final replies
        and what a stage of your own holds: a generator, or a class with no `reset(stream_id)`.
        Calls that a duplex has taken are answered `aborted`. Turns stay well formed. Control
        frames, other streams and later frames flow as usual. None is the stream of the frames that
        have no `stream_id`.

        It never waits, and a stage's function may call it: the frame being handled then goes on.

        Raises `WrongTypeError` if `stream_id` is not a string or None. If a stage's `reset` raises,
        so does this, after it has done everything else.
        """
        self._graph.interrupt(Interruption(_check_stream_id("interrupt", stream_id)))

    def _pause(self) -> Awaitable[None]:
        """Also note the reader's pace. One that has to wait for a frame is holding nothing up."""
        buffer, reading = self._buffer, self._reading
        if not self._check_at:
            # The flow's tasks are about to take their first step, which often gives a frame.
            self._check_at = CANCEL_CHECK_EVERY
            return self._yield()
        if (buffer.frames or buffer.blocked) and (taken := buffer.taken - reading.taken):
            self._node.record((reading.now() - reading.since) / taken)
        return Receiver._pause(self)


def _check_stream_id(method: str, stream_id: object) -> str | None:
    if not isinstance(stream_id, str | None):
        raise WrongTypeError(f"{method}() takes a stream_id, not {type(stream_id).__name__}")
    return stream_id


async def read_all(output: Output) -> list[Any]:
    """Read to the end. Each pass takes at most one full buffer, and then yields to the loop."""
    frames: list[Frame] = []
    async for frame in output:
        frames.append(frame)
        frames.extend(buffer_of(output).drain())
    return frames


class RunningGraph(Generic[T]):
    """The `async with` block that starts a graph's tasks, and stops them when it is left.

    This is a class, not a generator. An event loop that shuts down closes all open generators at
    once, and one of the user's own may then be waiting to close this.
    """

    __slots__ = (
        "_grace",
        "_graph",
        "_name",
        "_observer",
        "_outlets",
        "_outputs",
        "_present",
        "_tasks",
    )

    def __init__(
        self,
        outlets: Sequence[Outlet],
        name: str | None,
        grace: float,
        present: Callable[[Iterator[Output[Any]]], T],
    ) -> None:
        self._outlets, self._name, self._present = outlets, name, present
        self._grace = grace if grace is GRACE else check_seconds("grace", grace)

    async def __aenter__(self) -> T:
        graph = self._graph = Graph(self._outlets, self._name)
        graph.prepare()
        tasks = self._tasks = Tasks(self._grace)
        # A scan socket refers to an output only weakly, and must see it while the block lasts.
        self._outputs: list[Output[Any]] = []
        for node, buffer in graph.readers:
            self._outputs.append(Output(node, buffer, graph, tasks))
        self._observer = GRAPH_OBSERVER.get()
        if self._observer is not None:
            self._observer.graph_began(graph)
        for worker in graph.workers:
            worker.start(tasks)
        return self._present(iter(self._outputs))

    async def __aexit__(self, *_: object) -> None:
        if self._observer is not None:
            self._observer.graph_ended(self._graph)
        tasks = self._tasks
        tasks.cancel()
        for _node, buffer in self._graph.readers:
            buffer.close()
        if tasks.running:
            await tasks.close()
