"""A graph that runs inside one stage of another: a key's in `per_key`, a frame's in `flat_map`."""

from collections.abc import Iterator

from frameweave.frames import Frame, Reply

from ..engine.cycles import is_idle
from ..engine.graph import Graph
from ..engine.nodes import reachable
from ..engine.specs import Outlet
from ..engine.worker import Ports
from ..runtime.tasks import Tasks


class NestedGraph:
    """One execution of an inner flow. The stage that owns it reads `output`."""

    def __init__(self, outlet: Outlet, ports: Ports) -> None:
        self.graph = Graph([outlet])
        self.graph.prepare()
        _, self.output = self.graph.readers[0]
        self.started = False
        self._ports = ports

    def start(self, tasks: Tasks) -> None:
        """Start its workers in `tasks`."""
        self.started = True
        # A feedback loop around the stage must look again when a frame vanishes in here.
        outer = self._ports.chain.on_suspend
        for worker in self.graph.workers:
            for meter in (worker.chain, worker.chain.head.meter) if outer else ():
                meter.on_suspend = (*(meter.on_suspend or ()), *(outer or ()))
            worker.start(tasks)

    @property
    def busy(self) -> bool:
        """Whether it may give a frame without any more input."""
        waiting = not self.started or self.output.frames
        return bool(waiting) or not all(map(is_idle, self.graph.workers))

    def tasks(self) -> Iterator[object]:
        """The tasks that run its stages, from its output back to its source."""
        for worker in reversed(self.graph.workers) if self.started else ():
            head = worker.chain.head
            calls = head.dispatcher.calls.values() if head.dispatcher else ()
            yield from (call.task.native for call in calls if call.task)
            yield from (task.native for task in (head.tasks.running if head.tasks else ()))
            yield worker.task.native

    def wind_down(self) -> None:
        """Cancel it, apart from what final replies have yet to pass through. `output` then ends."""
        graph = self.graph
        owing = [
            node
            for node in graph.nodes
            if node.dispatcher and (node.dispatcher.calls or node.dispatcher.outbox.frames)
        ]
        owing += (
            link.target
            for node in graph.nodes
            for link in node.outputs
            if link.buffer and any(map(is_reply, link.buffer.frames))
        )
        needed = reachable(owing, lambda node: (link.target for link in node.outputs))
        for worker in graph.workers:
            if not any(node in needed for node in worker.chain.members()):
                worker.task.cancel()


def is_reply(frame: Frame) -> bool:
    """Whether this is a final reply, which no interruption may drop."""
    return isinstance(frame, Reply)
