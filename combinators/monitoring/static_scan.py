"""Scans of graphs that are not running, and the mistakes that show in their shape."""

from collections import deque
from collections.abc import Iterator

from frameweave.frames import UsageError, WrongTypeError

from ..core.duplex import Duplex
from ..core.flow import Flow, Stage, outlet_of
from ..engine.graph import Graph
from ..engine.nodes import GraphNode, Link
from ..engine.specs import FusedSpec, Outlet
from ..stages.basic import DeduplicateById
from ..topology.builder import TopologyBuilder
from ..topology.causes import CALLER
from ..topology.model import Topology
from ..topology.render.formatting import listing, made
from ..topology.render.records import Finding, NodeInfo
from ..topology.snapshot import describe_graph
from ..topology.waits import find_actors

# These pass on some of the frames they get, unchanged, and each at most once.
_NEVER_REPEAT = frozenset(
    ("buffer", "debounce", "deduplicate", "idle_timeout", "keep", "take", "tap", "throttle")
)


def scan(*flows: Flow | Duplex) -> Topology:
    """Describe one duplex, or the graph that ends in these flows, without running anything.

    Its findings are mistakes of shape:

    - `unread_branch`: nothing reads a branch of a `tee` or a `route`.
    - `stamp_before_deduplicate`: every id is new by then, so nothing can be dropped.
    - `cycle`: every buffer of a `feedback` loop blocks, so the loop deadlocks if they all fill.

    Raises `WrongTypeError` for anything else, and `UsageError` if nothing is given, an output is
    read twice or a feedback loop is not closed.
    """
    if not flows:
        raise UsageError("scan() needs at least one flow, or a duplex")
    if len(flows) == 1 and isinstance(flows[0], Duplex):
        builder = TopologyBuilder([CALLER])
        builder.nodes.append(NodeInfo(CALLER, CALLER, "ready"))
        builder.add_unopened(CALLER, flows[0])
        return builder.topology()
    graph = Graph([_outlet(flow) for flow in flows])
    builder = describe_graph(graph, find_actors(graph), 0)
    builder.findings += (*_unread_branches(graph), *_futile_deduplication(graph), *_cycles(graph))
    return builder.topology()


def _outlet(flow: object) -> Outlet:
    if isinstance(flow, Flow):
        return outlet_of("scan()", flow)
    hint = ": put a source in front, as in source([]) | stage" if isinstance(flow, Stage) else ""
    hint = ": call its own scan()" if hasattr(flow, "scan") else hint
    raise WrongTypeError(f"scan() takes flows or one duplex, not {type(flow).__name__}{hint}")


def _unread_branches(graph: Graph) -> Iterator[Finding]:
    for node, branch in graph.unread_branches():
        yield Finding(
            "unread_branch",
            (node.name,),
            f"Nothing reads branch {branch} of {made(node.name, node.spec.origin)}, so the flow "
            "will not start. Join that branch, or pass it to run() as well.",
        )


def _futile_deduplication(graph: Graph) -> Iterator[Finding]:
    stamp_of: dict[
        GraphNode, GraphNode
    ] = {}  # For each node whose frames all have ids of their own.
    copied: set[GraphNode] = set()  # Those among them whose frames may be on another branch too.
    for node in graph.nodes:
        kind, inputs = node.spec.kind, [link.source for link in node.inputs]
        if kind == "stamp":
            stamp_of[node] = node
        elif inputs and all(source in stamp_of for source in inputs):
            shared = sum(source in copied for source in inputs)
            if kind in _NEVER_REPEAT or kind in ("tee", "route") or (kind == "join" and shared < 2):
                stamp = stamp_of[node] = stamp_of[inputs[0]]
                if shared or kind in ("tee", "route"):
                    copied.add(node)
                if _compares_ids(node):
                    yield Finding(
                        "stamp_before_deduplicate",
                        (node.name, stamp.name),
                        f"{made(node.name, node.spec.origin)} can never drop a frame, because "
                        f"{made(stamp.name, stamp.spec.origin)} has given each a new id. "
                        "Deduplicate first, or give it a key=.",
                    )


def _compares_ids(node: GraphNode) -> bool:
    return (
        isinstance(node.spec, FusedSpec)
        and getattr(node.spec.make, "func", None) is DeduplicateById
    )


def _cycles(graph: Graph) -> Iterator[Finding]:
    for node in graph.nodes:
        for link in node.outputs:
            if link.back and _can_block(link) and (path := _blocking_path(link.target, node)):
                names = [node.name, *(step.name for step in path[:-1])]
                yield Finding(
                    "cycle",
                    tuple(names),
                    f"{made(node.name, node.spec.origin)} closes a cycle in which every buffer "
                    f"blocks ({listing([repr(name) for name in names], ' -> ')} -> {node.name!r}), "
                    "so it will deadlock if they all fill up. Give its channel an overflow policy.",
                )


def _can_block(link: Link) -> bool:
    return link.buffer is None or link.buffer.overflow == "block"


def _blocking_path(start: GraphNode, end: GraphNode) -> list[GraphNode]:
    """The shortest way on which a full buffer at the end holds up the start, if there is one."""
    came_from: dict[GraphNode, GraphNode | None] = {start: None}
    frontier = deque([start])
    while frontier and end not in came_from:
        node = frontier.popleft()
        for link in node.outputs:
            if link.target not in came_from and _can_block(link):
                came_from[link.target] = node
                frontier.append(link.target)
    path: list[GraphNode] = []
    step = end if end in came_from else None
    while step is not None:
        path.append(step)
        step = came_from[step]
    return path[::-1]
