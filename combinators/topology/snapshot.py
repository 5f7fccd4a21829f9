"""Reads a graph's or a connection's counters and states into a `Topology`."""

from collections.abc import Callable

from ..engine.capacity import max_frames
from ..engine.graph import Graph
from ..engine.nodes import GraphNode, Link
from ..engine.specs import ForkSpec, FusedSpec
from ..engine.worker import TaskSpec
from ..runtime.dispatcher import Dispatcher
from .bottlenecks import find_bottlenecks, queue
from .builder import TopologyBuilder
from .causes import CALLER
from .deadlocks import find_deadlocks
from .model import Topology
from .render.formatting import count, made
from .render.records import EdgeInfo, Finding, NodeInfo
from .waits import Actor, find_actors, jammed, starts, waiting_at
from .warnings import long_holds, notes_on


def snapshot(graph: Graph, now: Callable[[], float]) -> Topology:
    """Describe a running graph. This only reads, and takes time linear in the graph."""
    moment = now()
    by_node = find_actors(graph)
    actors = list(dict.fromkeys(by_node.values()))
    builder = describe_graph(graph, by_node, moment)

    def blame_duplex(node: GraphNode) -> Finding:
        assert node.dispatcher is not None
        return builder.bottleneck(node.dispatcher, queue(by_node[node]))

    deadlocks, dead = find_deadlocks(actors)
    builder.findings += deadlocks
    builder.findings += find_bottlenecks((a for a in actors if a not in dead), moment, blame_duplex)
    builder.findings += (
        finding for node in graph.nodes for finding in notes_on(node, by_node[node].worker)
    )
    builder.findings += (finding for worker in graph.workers for finding in long_holds(worker))
    return builder.topology()


def snapshot_connection(dispatcher: Dispatcher) -> Topology:
    """Describe an open duplex, below a node that stands for all of its callers."""
    builder = TopologyBuilder([CALLER], dispatcher.tasks.now())
    outbox = dispatcher.outbox
    state = "busy" if outbox.frames else "blocked" if dispatcher.calls else "idle"
    received = dispatcher.frames_out - len(outbox.frames)
    builder.nodes.append(NodeInfo(CALLER, CALLER, state, max(0, received), dispatcher.frames_in))
    builder.add_duplex(CALLER, dispatcher)
    if jammed(outbox):
        duplex = made(builder.nodes[1].name, builder.nodes[1].origin)
        message = (
            f"The caller has left {count(len(outbox.frames), 'frame')} from {duplex} unread, so "
            "no more can be sent. Read the connection while sending to it, or use call()."
        )
        builder.findings.append(Finding("bottleneck", (CALLER,), message))
    elif dispatcher.calls and _has_a_queue(dispatcher):
        builder.findings.append(builder.bottleneck(dispatcher))
    return builder.topology()


def _has_a_queue(dispatcher: Dispatcher) -> bool:
    return bool(dispatcher.queue) or any(map(_has_a_queue, dispatcher.used))


def describe_graph(graph: Graph, actors: dict[GraphNode, Actor], now: float) -> TopologyBuilder:
    """A builder that holds a graph's nodes and edges, and what is inside its duplexes."""
    builder = TopologyBuilder((node.name for node in graph.nodes), now)
    builder.max_frames = max_frames(graph)
    counted = count_frames(graph)
    for node in graph.nodes:
        spec = node.spec
        pending, state = starts(node), _state(node, actors[node])
        builder.nodes.append(
            NodeInfo(
                node.name, spec.kind, state, *counted[node],
                spec.origin, len(pending), now - min(pending) if pending else None,
                waiting_at(actors[node]) if state == "busy" and node is actors[node].head else None,
            )
        )  # fmt: skip
        builder.edges += map(_edge, node.inputs)
        if node.dispatcher is not None:
            builder.add_inside(node.name, node.dispatcher)
        elif isinstance(spec, TaskSpec):
            for used in getattr(spec.subject, "uses", ()):
                builder.add_unopened(node.name, used)
        if node.details is not None:
            builder.add_details(node.name, node.details)
    return builder


def count_frames(graph: Graph) -> dict[GraphNode, tuple[int, int]]:
    """The frames into and out of each node, worked out from the few that the engine counts."""
    counted: dict[GraphNode, tuple[int, int]] = {}
    for node in graph.nodes:
        frames_in = sum(
            link.buffer.taken if link.buffer else counted[link.source][1]
            for link in node.inputs
            if not link.back
        )
        passed = (
            frames_in - node.frames_removed if isinstance(node.spec, FusedSpec | ForkSpec) else 0
        )
        counted[node] = frames_in, passed + node.frames_added
    return counted


def _state(node: GraphNode, actor: Actor) -> str:
    if node.failure is not None:
        return "failed"
    # The steps fused behind an operator have nothing to do until it gives them a frame.
    if actor.state == "busy" and node is not actor.head and isinstance(actor.head.spec, TaskSpec):
        return "idle"
    return actor.state


def _edge(link: Link) -> EdgeInfo:
    source, target, buffer = link.source.name, link.target.name, link.buffer
    if buffer is None:
        return EdgeInfo(source, target, kind="fused")
    fill = buffer.capacity, buffer.depth, buffer.dropped
    size = buffer.scale.load if buffer.scale and buffer.max_bytes else None
    return EdgeInfo(
        source,
        target,
        *fill,
        "back" if link.back else "buffer",
        jammed(buffer),
        buffer.max_bytes,
        size,
    )
