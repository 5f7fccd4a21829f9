"""Splits a host's scan into its flows, groups those that are alike, and folds agents."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import takewhile

from msgspec.structs import replace

from frameweave.combinators import Topology
from frameweave.combinators.topology import EdgeInfo, NodeInfo

_WORST_FIRST = ("failed", "blocked", "busy", "running")


@dataclass(frozen=True, eq=False)
class ShownFlow:
    """A flow or a connection that a host shows. Its nodes' names all begin with `prefix`."""

    prefix: str
    nodes: list[NodeInfo]
    edges: list[EdgeInfo]

    @property
    def name(self) -> str:
        """The host's name for it. A flow that is shown alone has none, and takes a node's."""
        return self.prefix[:-1] or next((n.name for n in self.nodes if n.kind != "caller"), "flow")

    @property
    def key(self) -> str:
        return key_of("flow", self.name)


@dataclass(frozen=True)
class FlowGroup:
    """Flows of one shape, made by the same lines of code."""

    key: str
    flows: list[ShownFlow]

    @property
    def name(self) -> str:
        """What their names share, as `chat` for `chat#2` and `chat-17`."""
        if len(self.flows) == 1:
            return self.flows[0].name
        shared = _shared_start([flow.name for flow in self.flows])
        return re.sub(r"(?<![\W\d_])[\W\d_]*$", "", shared) or f"{self.flows[0].name} and others"


def key_of(*parts: object) -> str:
    """A short name for something in the page's address, the same from one scan to the next."""
    return sha256(ascii(parts).encode()).hexdigest()[:10]


def group_flows(topology: Topology) -> list[FlowGroup]:
    """The flows of a scan, grouped by shape, in the host's order."""
    groups: defaultdict[object, list[ShownFlow]] = defaultdict(list)
    for flow in _split(topology):
        groups[_shape(flow)].append(flow)
    return [FlowGroup(key_of(shape), flows) for shape, flows in groups.items()]


def _split(topology: Topology) -> list[ShownFlow]:
    """Each connected part of a scan is a flow."""
    neighbours = defaultdict(list)
    for edge in topology.edges:
        neighbours[edge.source].append(edge.target)
        neighbours[edge.target].append(edge.source)
    flows: list[ShownFlow] = []
    flow_of: dict[str, ShownFlow] = {}
    for node in topology.nodes:
        if node.name not in flow_of:
            names = _reachable([node.name], neighbours)
            flows.append(ShownFlow("".join(_shared_start(names).rpartition(":")[:2]), [], []))
            flow_of.update(dict.fromkeys(names, flows[-1]))
        flow_of[node.name].nodes.append(node)
    for edge in topology.edges:
        flow_of[edge.source].edges.append(edge)
    return flows


def _shared_start(names: Sequence[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _reachable(starts: Iterable[str], links: defaultdict[str, list[str]]) -> list[str]:
    found = list(starts)
    seen = set(found)
    for name in found:
        for other in links[name]:
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _shape(flow: ShownFlow) -> object:
    # What is inside a node comes and goes with its calls, as do connections that a tool opens.
    passing = {
        e.target for e in flow.edges if e.kind == "part" or (e.kind == "calls" and not e.capacity)
    }
    cut = len(flow.prefix)
    return (
        tuple((n.name[cut:], n.kind, n.origin) for n in flow.nodes if n.name not in passing),
        tuple((e.source[cut:], e.target[cut:]) for e in flow.edges if e.target not in passing),
    )


def combine(flows: Sequence[ShownFlow]) -> Topology:
    """Alike flows as one, without prefixes: counts add up, and the worst state and buffer show."""
    nodes: defaultdict[str, list[NodeInfo]] = defaultdict(list)
    edges: defaultdict[tuple[str, str, int], list[EdgeInfo]] = defaultdict(list)
    for flow in flows:
        cut = len(flow.prefix)
        for node in flow.nodes:
            nodes[node.name[cut:]].append(node)
        parallel: defaultdict[tuple[str, str], int] = defaultdict(int)
        for edge in flow.edges:
            ends = edge.source[cut:], edge.target[cut:]
            parallel[ends] += 1
            edges[(*ends, parallel[ends])].append(edge)
    return Topology(
        tuple(_combine_nodes(name, alike) for name, alike in nodes.items()),
        tuple(_combine_edges(*ends[:2], alike) for ends, alike in edges.items()),
    )


def _combine_nodes(name: str, alike: list[NodeInfo]) -> NodeInfo:
    states = {node.state for node in alike}
    oldest = max(alike, key=lambda node: node.age or 0)
    return replace(
        oldest,
        name=name,
        state=next((state for state in _WORST_FIRST if state in states), oldest.state),
        frames_in=sum(node.frames_in for node in alike),
        frames_out=sum(node.frames_out for node in alike),
        pending=sum(node.pending for node in alike),
    )


def _combine_edges(source: str, target: str, alike: list[EdgeInfo]) -> EdgeInfo:
    fullest = max(alike, key=lambda edge: (edge.blocked, edge.depth))
    return replace(fullest, source=source, target=target, dropped=sum(e.dropped for e in alike))


def inner_nodes(topology: Topology) -> dict[str, list[str]]:
    """The behaviour tree inside each agent that has one. Its model and tools are not inside it."""
    parts = defaultdict(list)
    for edge in topology.edges:
        if edge.kind == "part":
            parts[edge.source].append(edge.target)
    agents = [node.name for node in topology.nodes if node.kind == "agent" and node.name in parts]
    return {agent: _reachable(parts[agent], parts) for agent in agents}


def without(topology: Topology, hidden: Container[str]) -> Topology:
    """The graph less some nodes, and the edges that touch them."""
    return Topology(
        tuple(node for node in topology.nodes if node.name not in hidden),
        tuple(e for e in topology.edges if e.source not in hidden and e.target not in hidden),
    )
