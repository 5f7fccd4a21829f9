"""Turns the outlets of flows into nodes, links and workers, without starting anything."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import pairwise
from typing import Protocol

from frameweave.frames import Abort, Frame, Request, UsageError
from frameweave.frames.buffer import Buffer

from .cycles import FeedbackCycle, find_cycles
from .interruption import Interruption
from .nodes import GraphNode, Link, UniqueNames
from .specs import ForkSpec, FusedSpec, NodeSpec, Outlet, Site, SourceSpec, is_used_up
from .worker import ChainWorker

MAX_FUSED = 64
"""Steps in one generated loop. Longer chains are cut, which keeps compiling and recursion small."""


class Graph:
    """The state of one execution of some flows. In `nodes`, each node follows those that feed it.

    Raises `UsageError` if an outlet is read twice, or a feedback loop is not closed.
    """

    __slots__ = ("_branches", "_edges", "_nodes", "_worker_at", "cycles", "readers", "workers")

    def __init__(self, outlets: Sequence[Outlet], reader_name: str | None = None) -> None:
        self.workers: list[ChainWorker] = []
        self.readers: list[tuple[GraphNode, Buffer]] = []
        """The node and the buffer of each outlet."""
        self.cycles: Sequence[FeedbackCycle] = ()
        self._nodes: list[GraphNode] = []
        # The edges that have a buffer, until they are linked.
        self._edges: list[tuple[GraphNode, GraphNode, Buffer]] = []
        # Only sites whose output nothing has read yet, and forks.
        self._worker_at: dict[Site, ChainWorker] = {}
        # The branches that nothing has read yet, each with its fork.
        self._branches: dict[Outlet, GraphNode] = {}
        self._add(_upstream_first(outlets))
        for outlet in outlets:
            self._nodes.append(reader := GraphNode(NodeSpec("reader", reader_name)))
            self.readers.append((reader, self._connect(outlet, reader)))
        self._name_apart()
        # Joins, forks and stages that wait all look at their links.
        if len(self.workers) > 1 or self._worker_at:
            self.cycles = find_cycles(self.nodes)

    @property
    def nodes(self) -> list[GraphNode]:
        """Every node, with its links."""
        self.link()
        return self._nodes

    def link(self) -> None:
        """Give each node its `inputs` and `outputs`, unless that has been done.

        A flow of one task needs them only for a scan. They are put off because they form cycles,
        and collecting those would cost a short flow more than running it does.
        """
        edges, self._edges = self._edges, []
        for worker in self.workers if edges else ():
            for source, target in pairwise(worker.chain.members()):
                Link(source, target, None)
        for source, target, buffer in edges:
            Link(source, target, buffer)
            buffer.name = f"the buffer from {source.name!r} to {target.name!r}"

    def unread_branches(self) -> Iterator[tuple[GraphNode, int]]:
        """Each fork and branch number that nothing reads."""
        return ((node, branch) for (_, branch), node in self._branches.items())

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
        for node in self._nodes:
            if isinstance(node.spec, FusedSpec):
                node.step = node.spec.make()
        self._claim_sources()
        for cycle in self.cycles:
            cycle.watch({node: each for each in self.workers for node in each.chain.members()})

    def _claim_sources(self) -> None:
        """Refuse a graph that cannot run. Only if it can are its one-shot sources used up."""
        for (_, branch), node in self._branches.items():
            raise UsageError(
                f"nothing reads branch {branch} of {node.name!r} (made at {node.spec.origin}), so "
                "it would fill up and stop the others: join it, or pass it to run() as well"
            )
        claimed: dict[int, SourceSpec] = {}
        for worker in self.workers:
            node = worker.chain.head
            spec = node.spec
            if isinstance(spec, SourceSpec) and spec.one_shot:
                if spec.used or id(spec.frames) in claimed or is_used_up(spec.frames):
                    raise UsageError(
                        f"{node.name!r} (made at {spec.origin}) can be read only once, and already "
                        "has a reader: give source() a list, or a function that makes a new one"
                    )
                claimed[id(spec.frames)] = spec
        for spec in claimed.values():
            spec.used = True

    def _add(self, sites: Iterable[Site]) -> None:
        """Make each site's node. A step joins the chain that feeds it, unless that has ended."""
        worker_at = self._worker_at
        for site in sites:
            spec = site.spec
            self._nodes.append(node := GraphNode(spec))
            if not isinstance(spec, (FusedSpec, ForkSpec)):
                worker = self._add_worker(node, node, site)
            else:
                before = worker_at.get(upstream := site.inputs[0][0])
                if before and before.chain.fork is None and len(before.chain.nodes) < MAX_FUSED:
                    worker = worker_at.pop(upstream)
                else:
                    worker = self._add_worker(None, node, site)
                if isinstance(spec, FusedSpec):
                    worker.chain.nodes.append(node)
                else:
                    worker.chain.fork = node
                    worker.chain.buffers = [Buffer(*settings) for settings in spec.buffers]
                    self._branches.update(((site, n), node) for n in range(len(spec.buffers)))
            worker_at[site] = worker

    def _add_worker(self, head: GraphNode | None, node: GraphNode, site: Site) -> ChainWorker:
        """Add a worker that reads the inputs of `node` through buffers."""
        self.workers.append(worker := ChainWorker(head, self.link))
        for outlet in site.inputs:
            worker.inlets.append(self._connect(outlet, node))
        return worker

    def _connect(self, outlet: Outlet, node: GraphNode) -> Buffer:
        """Give a node its input through a buffer. A branch already has one."""
        site, branch = outlet
        if outlet in self._branches:
            source = self._branches.pop(outlet)
            buffer = self._worker_at[site].chain.buffers[branch]
        elif site in self._worker_at and not isinstance(site.spec, ForkSpec):
            chain = self._worker_at.pop(site).chain
            source = chain.nodes[-1] if chain.nodes else chain.head
            chain.buffers.append(buffer := Buffer())
        else:
            raise UsageError(
                f"the output of {site.spec.name!r} (made at {site.spec.origin}) is read twice: "
                "split it with tee()"
            )
        self._edges.append((source, node, buffer))
        return buffer

    def _name_apart(self) -> None:
        if len({node.name for node in self._nodes}) < len(self._nodes):
            names = UniqueNames()
            for node in self._nodes:
                node.name = names.claim(node.name)


class GraphObserver(Protocol):
    """How telemetry sees graphs: each is reported once when it starts, and once when it ends."""

    def graph_began(self, graph: Graph) -> None: ...

    def graph_ended(self, graph: Graph) -> None: ...


GRAPH_OBSERVER: ContextVar[GraphObserver | None] = ContextVar("frameweave.graphs", default=None)
"""Read once, when a flow starts."""


def _upstream_first(outlets: Sequence[Outlet]) -> Iterable[Site]:
    """Each site once, after its inputs. A loop, since a chain may be deeper than the stack."""
    order: dict[Site, None] = {}
    # Outlets to visit, and unbranched lines of sites to list once their inputs have been.
    stack: list[Outlet | list[Site]] = [*reversed(outlets)]
    while stack:
        top = stack.pop()
        if isinstance(top, list):
            for site in reversed(top):
                order[site] = None
            continue
        stack.append(line := [site := top[0]])
        while len(site.inputs) == 1 and site not in order:
            line.append(site := site.inputs[0][0])
        if site.inputs and site not in order:
            stack += reversed(site.inputs)
    return order
