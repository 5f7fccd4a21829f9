"""Turns the outlets of flows into nodes, links and workers, without starting anything."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Protocol

from frameweave.frames import Abort, Frame, Request, UsageError
from frameweave.frames.buffer import Buffer

from .cycles import find_cycles
from .interruption import Interruption
from .nodes import GraphNode, Link, UniqueNames
from .specs import ForkSpec, FusedSpec, NodeSpec, Outlet, Site, SourceSpec
from .worker import ChainWorker

MAX_FUSED = 64
"""Steps in one generated loop. Longer chains are cut, which keeps compiling and recursion small."""


class Graph:
    """The state of one execution of some flows. In `nodes`, each node follows those that feed it.

    Raises `UsageError` if an outlet is read twice, or a feedback loop is not closed.
    """

    def __init__(self, outlets: Sequence[Outlet], reader_name: str | None = None) -> None:
        self.nodes: list[GraphNode] = []
        self.workers: list[ChainWorker] = []
        self.worker_of: dict[GraphNode, ChainWorker] = {}
        self.readers: list[GraphNode] = []
        self._names = UniqueNames()
        self._by_site: dict[Site, GraphNode] = {}
        self._read: set[Outlet] = set()
        for site in _upstream_first(outlets):
            self._add(site)
        for outlet in outlets:
            reader = self._node(NodeSpec("reader", reader_name))
            self._connect(outlet, reader)
            self.readers.append(reader)
        self.cycles = find_cycles(self.nodes)

    def unread_branches(self) -> Iterator[tuple[GraphNode, int]]:
        """Each fork and branch number that nothing reads."""
        for site, node in self._by_site.items():
            if isinstance(site.spec, ForkSpec):
                for branch in range(len(site.spec.buffers)):
                    if (site, branch) not in self._read:
                        yield node, branch

    def abort(self, stream_id: str | None) -> None:
        """End a stream's calls at every duplex stage, and those still on their way to one."""
        waiting = {f.id: f.stream_id for f in self._waiting_frames() if isinstance(f, Request)}
        aborted = frozenset(key for key, stream in waiting.items() if stream_id in (None, stream))
        for worker in self.workers:
            node = worker.chain.head
            # Requests that have gone another way are forgotten, which bounds the set.
            node.aborted = aborted | node.aborted.intersection(waiting)
            if node.dispatcher is not None:
                node.dispatcher.apply_control(Abort(stream_id=stream_id))
            for inner in node.nested() if node.nested else ():
                inner.abort(stream_id)

    def interrupt(self, interruption: Interruption) -> None:
        """Drop a stream's waiting frames, then have each stage drop its work and state.

        If a user's `reset` raises, the first error is raised once every stage has had its turn.
        """
        for buffer in self._buffers():
            buffer.purge(interruption.purge)
        for frames in self._unsent():
            interruption.purge(frames)
        failure: Exception | None = None
        for worker in self.workers:
            for hook in worker.hooks():
                try:
                    hook(interruption)
                except Exception as error:
                    failure = failure or error
        for cycle in self.cycles:
            cycle.end_if_empty()
        if failure is not None:
            raise failure

    def _buffers(self) -> Iterator[Buffer]:
        for worker in self.workers:
            if not worker.inlets:
                yield from worker.input_buffers
            if worker.chain.head.dispatcher is not None:
                yield worker.chain.head.dispatcher.outbox
            yield from worker.chain.buffers

    def _unsent(self) -> list[deque[Frame]]:
        return [frames for worker in self.workers for frames in worker.chain.unsent.values()]

    def _waiting_frames(self) -> Iterator[Frame]:
        for buffer in self._buffers():
            for frames in (buffer.frames, *buffer.waiting.values()):
                yield from frames
        for frames in self._unsent():
            yield from frames

    def prepare(self) -> None:
        """Create every stage's state, before any task starts.

        Raises `UsageError` if a branch is unread, or a one-shot source has already been used.
        """
        for node in self.nodes:
            if isinstance(node.spec, FusedSpec):
                node.step = node.spec.make()
        self._claim_sources()
        for cycle in self.cycles:
            cycle.watch(self.worker_of)

    def _claim_sources(self) -> None:
        """Refuse a graph that cannot run. Only if it can are its one-shot sources used up."""
        for node, branch in self.unread_branches():
            raise UsageError(
                f"nothing reads branch {branch} of {node.name!r} (made at {node.spec.origin}), so "
                "it would fill up and stop the others: join it, or pass it to run() as well"
            )
        claimed: dict[int, SourceSpec] = {}
        for node in self.nodes:
            spec = node.spec
            if isinstance(spec, SourceSpec) and spec.one_shot:
                if spec.spent or id(spec.frames) in claimed:
                    raise UsageError(
                        f"{node.name!r} (made at {spec.origin}) can be read only once, and already "
                        "has a reader: give source() a list, or a function that makes a new one"
                    )
                claimed[id(spec.frames)] = spec
        for spec in claimed.values():
            spec.used = True

    def _node(self, spec: NodeSpec) -> GraphNode:
        node = GraphNode(spec, self._names.claim(spec.name))
        self.nodes.append(node)
        return node

    def _add(self, site: Site) -> None:
        spec = site.spec
        node = self._by_site[site] = self._node(spec)
        fusable = isinstance(spec, FusedSpec | ForkSpec)
        worker = self._fuse(site, node) if fusable else self._worker(node, node, site)
        self.worker_of[node] = worker
        if isinstance(spec, FusedSpec):
            worker.chain.nodes.append(node)
        elif isinstance(spec, ForkSpec):
            worker.chain.fork = node
            worker.chain.buffers = [Buffer(*settings) for settings in spec.buffers]

    def _worker(self, head: GraphNode | None, node: GraphNode, site: Site) -> ChainWorker:
        """Add a worker that reads the inputs of `node` through buffers."""
        worker = ChainWorker(head, [self._connect(outlet, node) for outlet in site.inputs])
        self.workers.append(worker)
        return worker

    def _fuse(self, site: Site, node: GraphNode) -> ChainWorker:
        """Put a node in the chain that feeds it, or in a new one if that chain has ended."""
        outlet = site.inputs[0]
        upstream = self._by_site[outlet[0]]
        worker = self.worker_of[upstream]
        if worker.chain.fork is None and len(worker.chain.nodes) < MAX_FUSED:
            self._mark_read(outlet)
            Link(upstream, node, None)
            return worker
        return self._worker(None, node, site)

    def _connect(self, outlet: Outlet, node: GraphNode) -> Buffer:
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
            spec = outlet[0].spec
            raise UsageError(
                f"the output of {spec.name!r} (made at {spec.origin}) is read twice: "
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
