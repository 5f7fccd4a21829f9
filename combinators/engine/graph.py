"""Turns the outlets of flows into nodes, links and workers, without starting anything."""

from collections import deque
from collections.abc import Container, Iterator, Sequence
from contextvars import ContextVar
from itertools import pairwise
from typing import Protocol

from frameweave.frames import Abort, Frame, Request, UsageError
from frameweave.frames.buffer import Buffer

from .chain import Chain
from .cycles import FeedbackCycle, find_cycles
from .interruption import Interruption
from .nodes import GraphNode, Link, name_apart
from .specs import ForkSpec, FusedSpec, NodeSpec, Outlet, Site, SourceSpec, is_used_up
from .worker import ChainWorker

MAX_FUSED = 64
"""Steps in one generated loop. Longer chains are cut, which keeps compiling and recursion small."""


_FUSABLE = FusedSpec, ForkSpec


class Graph:
    """The state of one execution of some flows. In `nodes`, each node follows those that feed it.

    Raises `UsageError` if an outlet is read twice, or a feedback loop is not closed.
    """

    __slots__ = ("_nodes", "_unread", "cycles", "readers", "workers")

    def __init__(self, outlets: Sequence[Outlet], reader_name: str | None = None) -> None:
        self.workers: list[ChainWorker] = []
        self.readers: list[tuple[GraphNode, Buffer]] = []
        """The node and the buffer of each outlet."""
        self.cycles: Sequence[FeedbackCycle] = ()
        self._nodes: list[GraphNode] | None = None
        # The chain behind each outlet that nothing has read yet. In the end, only forks have any.
        self._unread: dict[Outlet, Chain] = {}
        for line in _lines_upstream_first(outlets):
            self._add(line)
        for outlet in outlets:
            self.readers.append((GraphNode(NodeSpec("reader", reader_name)), self._read(outlet)))
        if not self._unread:
            self._unread.clear()  # An emptied dict keeps its table.
        # Joins and stages that wait look at their links, and an overflow names its edge.
        if len(self.workers) > 1 or self.workers[0].chain.fork is not None:
            self.cycles = find_cycles(self.nodes)

    @property
    def nodes(self) -> list[GraphNode]:
        """Every node, with its links."""
        return self._nodes or self.link()

    def link(self) -> list[GraphNode]:
        """Give each node its name, `inputs` and `outputs`, unless that has been done.

        A flow of one task needs them only for a scan. They are put off because they form cycles,
        and collecting those would cost a short flow more than running it does.
        """
        if self._nodes is not None:
            return self._nodes
        members = {worker: list(worker.chain.members()) for worker in self.workers}
        self._nodes = [node for nodes in members.values() for node in nodes]
        self._nodes += (node for node, _ in self.readers)
        name_apart(self._nodes)
        writers: dict[Buffer, GraphNode] = {}
        inlets: list[tuple[GraphNode, Buffer]] = []
        for worker, nodes in members.items():
            for source, target in pairwise(nodes):
                Link(source, target, None)
            writers.update(dict.fromkeys(worker.chain.buffers, nodes[-1]))
            inlets += ((nodes[0], buffer) for buffer in worker.inlets)
        for target, buffer in inlets + self.readers:
            Link(source := writers[buffer], target, buffer)
            buffer.name = f"the buffer from {source.name!r} to {target.name!r}"
        return self._nodes

    def unread_branches(self) -> Iterator[tuple[GraphNode, int]]:
        """Each fork and branch number that nothing reads."""
        return ((chain.fork, branch) for (_, branch), chain in self._unread.items() if chain.fork)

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
        for worker in self.workers:
            worker.chain.make_steps()
        self._claim_sources()
        for cycle in self.cycles:
            cycle.watch({node: each for each in self.workers for node in each.chain.members()})

    def _claim_sources(self) -> None:
        """Refuse a graph that cannot run. Only if it can are its one-shot sources used up."""
        for node, branch in self.unread_branches() if self._unread else ():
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

    def _add(self, line: list[Site]) -> None:
        """Add the stages of a line. A step joins the chain that feeds it, if that has room."""
        chain, room = None, 0
        for site in line:
            spec = site.spec
            if room and isinstance(spec, FusedSpec):
                assert chain is not None
                chain.specs.append(spec)
                room -= 1
            elif not (room and isinstance(spec, ForkSpec)):
                if chain is not None:
                    self._unread[site.inputs[0]] = chain
                chain = self._add_worker(site)
                room = MAX_FUSED - len(chain.specs)
        assert chain is not None
        self._unread[site, 0] = chain
        if isinstance(spec, ForkSpec):  # Only the last of a line can be one.
            chain.fork = GraphNode(spec)
            chain.buffers = [Buffer(*settings) for settings in spec.buffers]
            self._unread.update(((site, branch), chain) for branch in range(len(chain.buffers)))

    def _add_worker(self, site: Site) -> Chain:
        """Add a worker that reads the inputs of `site` through buffers."""
        spec = site.spec
        head = None if site.before and isinstance(spec, _FUSABLE) else GraphNode(spec)
        self.workers.append(worker := ChainWorker(head, self.link))
        if head is None and isinstance(spec, FusedSpec):
            worker.chain.specs.append(spec)
        for outlet in site.inputs:
            worker.inlets.append(self._read(outlet))
        return worker.chain

    def _read(self, outlet: Outlet) -> Buffer:
        """Return the buffer through which an outlet is read. A branch already has one."""
        site, branch = outlet
        if (chain := self._unread.pop(outlet, None)) is None:
            raise UsageError(
                f"the output of {site.spec.name!r} (made at {site.spec.origin}) is read twice: "
                "split it with tee()"
            )
        if chain.fork is None:
            chain.buffers.append(Buffer())
        return chain.buffers[branch]


class GraphObserver(Protocol):
    """How telemetry sees graphs: each is reported once when it starts, and once when it ends."""

    def graph_began(self, graph: Graph) -> None: ...

    def graph_ended(self, graph: Graph) -> None: ...


GRAPH_OBSERVER: ContextVar[GraphObserver | None] = ContextVar("frameweave.graphs", default=None)
"""Read once, when a flow starts."""


def _lines_upstream_first(outlets: Sequence[Outlet]) -> list[list[Site]]:
    """Each site once, after its inputs, in lines: sequences with no join or fork inside them.

    It does not recurse, since a graph may be deeper than the stack.
    """
    if len(outlets) == 1 and not (line := _line_to(outlets[0][0], ()))[0].inputs:
        return [line]
    lines: list[list[Site]] = []
    seen: set[Site] = set()
    # Outlets to visit, and lines to give once their inputs have been.
    stack: list[Outlet | list[Site]] = [*reversed(outlets)]
    while stack:
        top = stack.pop()
        if isinstance(top, list):
            lines.append(top)
        elif top[0] not in seen:
            seen.update(line := _line_to(top[0], seen))
            stack.append(line)
            stack += line[0].inputs[::-1]
    return lines


def _line_to(site: Site, seen: Container[Site]) -> list[Site]:
    """The sites that lead to this one, from a source, a join, a fork or one that has been seen."""
    line, before = [site], site.before
    while before is not None and type(before.spec) is not ForkSpec and before not in seen:
        line.append(before)
        before = before.before
    line.reverse()
    return line
