"""Turns flow descriptions into nodes, links and workers, without starting anything."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Protocol

from frameweave.frames import UsageError
from frameweave.frames.buffer import Buffer

from .cycles import find_loops
from .nodes import Link, Names, Node
from .specs import Fork, Outlet, Part, Site, Source, Sync
from .worker import Operator, Worker

MAX_FUSED = 64
"""Steps in one generated loop. Longer chains are cut, which keeps compiling and recursion small."""


class Graph:
    """One run's worth of state for some flows. `nodes` has each node after those that feed it."""

    def __init__(self, outlets: Sequence[Outlet], reader_name: str | None = None) -> None:
        self.nodes: list[Node] = []
        self.workers: list[Worker] = []
        self.worker_of: dict[Node, Worker] = {}
        self.readers: list[Node] = []
        self._names = Names()
        self._by_site: dict[Site, Node] = {}
        self._read: set[Outlet] = set()
        for site in _upstream_first(outlets):
            self._add(site)
        for outlet in outlets:
            reader = self._node(Part("reader", reader_name))
            self._connect(outlet, reader)
            self.readers.append(reader)
        self.loops = find_loops(self.nodes)

    def unread_branches(self) -> Iterator[tuple[Node, int]]:
        for site, node in self._by_site.items():
            if isinstance(site.part, Fork):
                for branch in range(len(site.part.buffers)):
                    if (site, branch) not in self._read:
                        yield node, branch

    def prepare(self) -> None:
        """Make the state of a run. Anything that can refuse it does so before a task starts."""
        for node in self.nodes:
            if isinstance(node.part, Sync):
                node.step = node.part.make()
        self._claim_sources()
        for node in self.nodes:
            if isinstance(node.part, Operator) and node.part.prepare is not None:
                node.part.prepare()
        for loop in self.loops:
            loop.watch(self.worker_of)

    def _claim_sources(self) -> None:
        """Refuse a graph that cannot run. Only if it can are its one-shot sources used up."""
        for node, branch in self.unread_branches():
            raise UsageError(
                f"nothing reads branch {branch} of {node.name!r} (made at {node.part.origin}), so "
                "it would fill up and stop the others: join it, or pass it to run() as well"
            )
        claimed: dict[int, Source] = {}
        for node in self.nodes:
            part = node.part
            if isinstance(part, Source) and part.one_shot:
                if part.spent or id(part.frames) in claimed:
                    raise UsageError(
                        f"{node.name!r} (made at {part.origin}) can be read only once, and already "
                        "has a reader: give source() a list, or a function that makes a new one"
                    )
                claimed[id(part.frames)] = part
        for part in claimed.values():
            part.used = True

    def _node(self, part: Part) -> Node:
        node = Node(part, self._names.claim(part.name))
        self.nodes.append(node)
        return node

    def _add(self, site: Site) -> None:
        part = site.part
        node = self._by_site[site] = self._node(part)
        if not isinstance(part, Sync | Fork):
            worker = self._worker(node)
            worker.inlets = [self._connect(outlet, node) for outlet in site.inputs]
        else:
            worker = self._fuse(site.inputs[0], node)
        self.worker_of[node] = worker
        if isinstance(part, Sync):
            worker.chain.nodes.append(node)
        elif isinstance(part, Fork):
            worker.chain.fork = node
            worker.chain.buffers = [Buffer(*settings) for settings in part.buffers]

    def _worker(self, head: Node | None) -> Worker:
        self.workers.append(Worker(head))
        return self.workers[-1]

    def _fuse(self, outlet: Outlet, node: Node) -> Worker:
        """Put a node in the chain that feeds it, or in a new one if that chain has ended."""
        upstream = self._by_site[outlet[0]]
        worker = self.worker_of[upstream]
        if worker.chain.fork is None and len(worker.chain.nodes) < MAX_FUSED:
            self._mark_read(outlet)
            Link(upstream, node, None)
            return worker
        worker = self._worker(None)
        worker.inlets = [self._connect(outlet, node)]
        return worker

    def _connect(self, outlet: Outlet, node: Node) -> Buffer:
        """Link a node to its input through a buffer. A branch already has one."""
        self._mark_read(outlet)
        site, branch = outlet
        upstream = self._by_site[site]
        chain = self.worker_of[upstream].chain
        if chain.fork is None:
            chain.buffers = [Buffer()]
        buffer = chain.buffers[branch]
        buffer.name = f"the buffer from {upstream.name!r} to {node.name!r}"
        Link(upstream, node, buffer)
        return buffer

    def _mark_read(self, outlet: Outlet) -> None:
        if outlet in self._read:
            part = outlet[0].part
            raise UsageError(
                f"the output of {part.name!r} (made at {part.origin}) is read twice: "
                "split it with tee()"
            )
        self._read.add(outlet)


class GraphObserver(Protocol):
    """How telemetry sees graphs: each is reported once when it starts, and once when it ends."""

    def graph_began(self, graph: Graph) -> None: ...

    def graph_ended(self, graph: Graph) -> None: ...


GRAPH_OBSERVER: ContextVar[GraphObserver | None] = ContextVar("frameweave.graphs", default=None)
"""Read once, when a flow starts."""


def _upstream_first(outlets: Sequence[Outlet]) -> Iterator[Site]:
    """Each site once, after its inputs. A loop, since a chain may be deeper than the stack."""
    seen: set[Site] = set()
    stack = [(site, False) for site, _ in reversed(outlets)]
    while stack:
        site, inputs_done = stack.pop()
        if inputs_done:
            yield site
        elif site not in seen:
            seen.add(site)
            stack.append((site, True))
            stack.extend((source, False) for source, _ in reversed(site.inputs))
