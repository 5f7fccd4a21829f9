"""Runs a graph for the length of an `async with` block."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING

from frameweave.frames import Frame, Receiver, UsageError
from frameweave.frames.buffer import Buffer
from frameweave.frames.checks import check_seconds

from .flow import Flow, check_flow
from .graph import Graph
from .tasks import GRACE, Tasks
from .topology.snapshot import snapshot

if TYPE_CHECKING:
    from .topology import Topology


class Output(Receiver):
    """The frames that come out of a running flow: an anyio `ObjectReceiveStream`.

    After its last frame it ends, or raises the error that stopped the flow.
    """

    def __init__(self, buffer: Buffer, graph: Graph, tasks: Tasks) -> None:
        super().__init__(buffer)
        self._graph = graph
        self._tasks = tasks

    def scan(self) -> "Topology":
        """Describe the whole graph as it is now. This works while everything is stuck."""
        return snapshot(self._graph, self._tasks.now)

    async def _collect(self) -> list[Frame]:
        """A run is at most one buffer long, and the wait for the next one yields to the loop."""
        frames: list[Frame] = []
        async for frame in self:
            frames.append(frame)
            frames.extend(self._buffer.drain())
        return frames


def run(*flows: Flow, grace: float = GRACE) -> AbstractAsyncContextManager[tuple[Output, ...]]:
    """Run several outputs of one graph: `async with run(a, b) as (out_a, out_b)`.

    Read them in separate tasks. A branch that is not being read stops its tee once it is full.
    """
    if not flows:
        raise UsageError("run() needs at least one flow")
    return _running([check_flow("run()", flow) for flow in flows], None, grace)


@asynccontextmanager
async def stream(flow: Flow, name: str | None, grace: float) -> AsyncIterator[Output]:
    async with _running([flow], name, grace) as (out,):
        yield out


@asynccontextmanager
async def _running(
    flows: Sequence[Flow], name: str | None, grace: float
) -> AsyncIterator[tuple[Output, ...]]:
    check_seconds("grace", grace)
    graph = Graph(flows, name)
    graph.make_steps()
    graph.claim_sources()
    for loop in graph.loops:
        loop.watch()
    tasks = Tasks()
    buffers = [link.buffer for reader in graph.readers for link in reader.inputs if link.buffer]
    try:
        for worker in graph.workers:
            worker.start(tasks, grace)
        yield tuple(Output(buffer, graph, tasks) for buffer in buffers)
    finally:
        for buffer in buffers:
            buffer.close()
        await tasks.close(grace)
