"""Reads a graph's or a connection's counters and states into a `Topology`."""

from collections.abc import Callable

from ..engine.graph import Graph
from ..engine.nodes import Link, Node
from ..engine.specs import Fork, Sync
from ..engine.worker import Operator
from ..runtime.dispatcher import Dispatcher
from .bottlenecks import find_bottlenecks, queue
from .builder import TopologyBuilder
from .deadlocks import find_deadlocks
from .model import Topology
from .render.formatting import count, made
from .render.records import EdgeInfo, Finding, NodeInfo
from .waits import Actor, find_actors, jammed, starts
from .warnings import long_holds, notes_on

CALLER = "caller"


def snapshot(graph: Graph, now: Callable[[], float]) -> Topology:
    """Describe a running graph. This only reads, and takes time linear in the graph."""
    moment = now()
    by_node = find_actors(graph)
    actors = list(dict.fromkeys(by_node.values()))
    sheet = outline(graph, by_node, moment)

    def blame_duplex(node: Node) -> Finding:
        assert node.dispatcher is not None
        return sheet.bottleneck(node.dispatcher, queue(by_node[node]))

    deadlocks, dead = find_deadlocks(actors)
    sheet.findings += deadlocks
    sheet.findings += find_bottlenecks((a for a in actors if a not in dead), moment, blame_duplex)
    sheet.findings += (
        finding for node in graph.nodes for finding in notes_on(node, by_node[node].worker)
    )
    sheet.findings += (finding for worker in graph.workers for finding in long_holds(worker))
    return sheet.topology()


def snapshot_connection(dispatcher: Dispatcher) -> Topology:
    """Describe an open duplex, below a node that stands for all of its callers."""
    sheet = TopologyBuilder([CALLER], dispatcher.tasks.now())
    outbox = dispatcher.outbox
    state = "busy" if outbox.frames else "blocked" if dispatcher.calls else "idle"
    received = dispatcher.frames_out - len(outbox.frames)
    sheet.nodes.append(NodeInfo(CALLER, CALLER, state, max(0, received), dispatcher.frames_in))
    sheet.add_duplex(CALLER, dispatcher)
    if jammed(outbox):
        duplex = made(sheet.nodes[1].name, sheet.nodes[1].origin)
        message = (
            f"The caller has left {count(len(outbox.frames), 'frame')} from {duplex} unread, so "
            "no more can be sent. Read the connection while sending to it, or use call()."
        )
        sheet.findings.append(Finding("bottleneck", (CALLER,), message))
    elif _has_a_queue(dispatcher):
        sheet.findings.append(sheet.bottleneck(dispatcher))
    return sheet.topology()


def _has_a_queue(dispatcher: Dispatcher) -> bool:
    return bool(dispatcher.queue) or any(map(_has_a_queue, dispatcher.used))


def outline(graph: Graph, actors: dict[Node, Actor], now: float) -> TopologyBuilder:
    """A graph's nodes and edges, with all that its duplexes hold."""
    sheet = TopologyBuilder((node.name for node in graph.nodes), now)
    counted = count_frames(graph)
    for node in graph.nodes:
        part = node.part
        pending = starts(node)
        sheet.nodes.append(
            NodeInfo(
                node.name, part.kind, _state(node, actors[node]), *counted[node],
                part.origin, len(pending), now - min(pending) if pending else None,
            )
        )  # fmt: skip
        sheet.edges += map(_edge, node.inputs)
        if node.dispatcher is not None:
            sheet.add_inside(node.name, node.dispatcher)
        elif isinstance(part, Operator):
            for used in getattr(part.subject, "uses", ()):
                sheet.add_unopened(node.name, used)
        if node.details is not None:
            sheet.add_details(node.name, node.details)
    return sheet


def count_frames(graph: Graph) -> dict[Node, tuple[int, int]]:
    """The frames into and out of each node, worked out from the few that the engine counts."""
    counted: dict[Node, tuple[int, int]] = {}
    for node in graph.nodes:
        frames_in = sum(
            link.buffer.taken if link.buffer else counted[link.source][1]
            for link in node.inputs
            if not link.back
        )
        passed = frames_in - node.absorbed if isinstance(node.part, Sync | Fork) else 0
        counted[node] = frames_in, passed + node.made
    return counted


def _state(node: Node, actor: Actor) -> str:
    if node.failure is not None:
        return "failed"
    # The steps fused behind an operator have nothing to do until it gives them a frame.
    if actor.state == "busy" and node is not actor.head and isinstance(actor.head.part, Operator):
        return "idle"
    return actor.state


def _edge(link: Link) -> EdgeInfo:
    source, target, buffer = link.source.name, link.target.name, link.buffer
    if buffer is None:
        return EdgeInfo(source, target, kind="fused")
    fill = buffer.capacity, len(buffer.frames), buffer.dropped
    return EdgeInfo(source, target, *fill, "back" if link.back else "buffer", jammed(buffer))
