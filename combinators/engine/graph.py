"""Turns flow descriptions into nodes, links and workers, without starting anything."""

from collections.abc import Iterator, Sequence

from frameweave.frames import UsageError
from frameweave.frames.buffer import Buffer

from ..core.flow import Flow, Site
from .cycles import find_loops
from .nodes import Link, Names, Node
from .specs import Fork, Operator, Part, Source, Sync
from .worker import Worker

MAX_FUSED = 64
"""Steps in one generated loop. Longer chains are cut, which keeps compiling and recursion small."""


class Graph:
    """One run's worth of state for some flows. `nodes` has each node after those that feed it."""

    def __init__(self, flows: Sequence[Flow], reader_name: str | None = None) -> None:
        self.nodes: list[Node] = []
        self.workers: list[Worker] = []
        self.readers: list[Node] = []
        self._names = Names()
        self._by_site: dict[Site, Node] = {}
        self._read: set[tuple[Site, int]] = set()
        for site in _upstream_first(flows):
            self._add(site)
        for flow in flows:
            reader = self._node(Part("reader", reader_name))
            self._connect(flow, reader)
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
            loop.watch()

    def _claim_sources(self) -> None:
        """Refuse a graph that cannot run. Only if it can are its one-shot sources used up."""
        for node, branch in self.unread_branches():
            raise UsageError(
                f"nothing reads branch {branch} of {node.name!r} (made at {node.part.origin}), so "
                "it would fill up and stop the others: join it, or pass it to run() as well"
            )
        sources = [node for node in self.nodes if isinstance(node.part, Source)]
        claimed: dict[int, Source] = {}
        for node in sources:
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
            worker.inlets = [self._connect(flow, node) for flow in site.inputs]
        else:
            worker = self._fuse(site.inputs[0], node)
        node.worker = worker
        if isinstance(part, Sync):
            worker.chain.nodes.append(node)
        elif isinstance(part, Fork):
            worker.chain.fork = node
            worker.chain.buffers = [Buffer(*settings) for settings in part.buffers]

    def _worker(self, head: Node | None) -> Worker:
        self.workers.append(Worker(head))
        return self.workers[-1]

    def _fuse(self, flow: Flow, node: Node) -> Worker:
        """Put a node in the chain that feeds it, or in a new one if that chain has ended."""
        upstream = self._by_site[flow._site]
        worker = upstream.worker
        assert worker is not None
        if worker.chain.fork is None and len(worker.chain.nodes) < MAX_FUSED:
            self._mark_read(flow)
            Link(upstream, node, None)
            return worker
        worker = self._worker(None)
        worker.inlets = [self._connect(flow, node)]
        return worker

    def _connect(self, flow: Flow, node: Node) -> Buffer:
        """Link a node to its input through a buffer. A branch already has one."""
        self._mark_read(flow)
        upstream = self._by_site[flow._site]
        assert upstream.worker is not None
        chain = upstream.worker.chain
        if chain.fork is None:
            chain.buffers = [Buffer()]
        buffer = chain.buffers[flow._branch]
        buffer.name = f"the buffer from {upstream.name!r} to {node.name!r}"
        Link(upstream, node, buffer)
        return buffer

    def _mark_read(self, flow: Flow) -> None:
        if (flow._site, flow._branch) in self._read:
            part = flow._site.part
            raise UsageError(
                f"the output of {part.name!r} (made at {part.origin}) is read twice: "
                "split it with tee()"
            )
        self._read.add((flow._site, flow._branch))


def _upstream_first(flows: Sequence[Flow]) -> Iterator[Site]:
    """Each site once, after its inputs. A loop, since a chain may be deeper than the stack."""
    seen: set[Site] = set()
    stack = [(flow._site, False) for flow in reversed(flows)]
    while stack:
        site, inputs_done = stack.pop()
        if inputs_done:
            yield site
        elif site not in seen:
            seen.add(site)
            stack.append((site, True))
            stack.extend((flow._site, False) for flow in reversed(site.inputs))
