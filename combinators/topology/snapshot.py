"""Reads a live graph's counters and states into a `Topology`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..graph import Graph
from ..nodes import Detail, Names, Node
from ..parts import Fork, Source, Sync
from .model import EdgeInfo, NodeInfo, Topology

if TYPE_CHECKING:
    from ..dispatch import Dispatcher


def snapshot(graph: Graph, now: Callable[[], float]) -> Topology:
    sheet = _Sheet(node.name for node in graph.nodes)
    frames_out: dict[Node, int] = {}
    for node in graph.nodes:
        frames_in = sum(
            link.buffer.taken if link.buffer else frames_out[link.source] for link in node.inputs
        )
        passed = frames_in - node.absorbed if isinstance(node.part, Sync | Fork) else 0
        frames_out[node] = passed + node.made
        part = node.part
        sheet.nodes.append(
            NodeInfo(node.name, part.kind, _state(node), frames_in, frames_out[node], part.origin)
        )
        for link in node.inputs:
            buffer = link.buffer
            fill = (buffer.capacity, len(buffer.frames), buffer.dropped) if buffer else (0, 0, 0)
            sheet.edges.append(EdgeInfo(link.source.name, node.name, *fill))
        if node.connection is not None:
            sheet.add_inside(node.name, node.connection._dispatcher)
        if node.details is not None:
            sheet.add_details(node.name, node.details())
    return sheet.topology()


def snapshot_connection(dispatcher: "Dispatcher") -> Topology:
    sheet = _Sheet(["caller"])
    state = "idle" if dispatcher.calls else "running"
    sheet.nodes.append(
        NodeInfo("caller", "caller", state, dispatcher.frames_out, dispatcher.frames_in)
    )
    sheet.add_duplex("caller", dispatcher)
    return sheet.topology()


def _state(node: Node) -> str:
    worker = node.worker
    if node.failed:
        return "failed"
    if worker is not None and worker.phase != "running":
        return worker.phase
    inlets = worker.inlets if worker else [link.buffer for link in node.inputs if link.buffer]
    if worker is not None and any(buffer.blocked for buffer in worker.chain.buffers):
        return "blocked"
    if node.work or (node.connection and node.connection._dispatcher.calls):
        return "busy"
    if worker is None and inlets[0].detached and not inlets[0].frames:
        return "finished"
    if worker is not None and isinstance(worker.chain.head.part, Source):
        return "idle"
    return "idle" if all(not buffer.frames for buffer in inlets) else "busy"


class _Sheet:
    def __init__(self, taken: Iterable[str]) -> None:
        self.nodes: list[NodeInfo] = []
        self.edges: list[EdgeInfo] = []
        self._names = Names(taken)

    def topology(self) -> Topology:
        return Topology(tuple(self.nodes), tuple(self.edges))

    def add_duplex(self, caller: str, dispatcher: "Dispatcher") -> None:
        duplex = dispatcher.duplex
        name = self._names.claim(duplex.name)
        state = "finished" if dispatcher.refusal else "busy" if dispatcher.calls else "idle"
        counts = dispatcher.frames_in, dispatcher.frames_out
        self.nodes.append(NodeInfo(name, duplex.kind, state, *counts, duplex._parts[0].origin))
        self.edges.append(EdgeInfo(caller, name, duplex.max_concurrency, dispatcher.running))
        self.add_inside(name, dispatcher)

    def add_inside(self, name: str, dispatcher: "Dispatcher") -> None:
        shown = (call._details for call in dispatcher.calls.values() if call._details)
        details = next(shown, dispatcher.last_details)
        if details is not None:
            self.add_details(name, details())
        for connection in dispatcher.used.values():
            self.add_duplex(name, connection._dispatcher)

    def add_details(self, owner: str, details: Iterable[Detail]) -> None:
        names: list[str] = []
        for detail in details:
            name = self._names.claim(detail.name)
            counts = detail.frames_in, detail.frames_out
            self.nodes.append(NodeInfo(name, detail.kind, detail.state, *counts))
            parent = owner if detail.parent is None else names[detail.parent]
            self.edges.append(EdgeInfo(parent, name, detail.capacity, detail.depth))
            names.append(name)
