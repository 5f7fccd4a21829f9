"""Collects a scan's nodes, edges and findings, and describes duplexes and what they hold."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter, itemgetter

from msgspec.structs import replace

from ..engine.nodes import UniqueNames
from ..runtime.details import Details
from ..runtime.dispatcher import Callee, Dispatcher
from ..runtime.pending_call import PendingCall
from .calls import CallTree, Cause, moved_at
from .causes import advice, blame
from .model import Topology
from .render.formatting import count, duration, made
from .render.records import STUCK, EdgeInfo, Finding, NodeInfo
from .stuck_calls import WATCHING
from .warnings import blocking


class TopologyBuilder:
    """Builds a `Topology`. Nodes added by its methods get names that are not in `taken`."""

    def __init__(self, taken: Iterable[str], now: float = 0) -> None:
        self.nodes: list[NodeInfo] = []
        self.edges: list[EdgeInfo] = []
        self.findings: list[Finding] = []
        self.max_frames: int | None = None
        self._now = now
        self._names = UniqueNames(taken)
        self._name_of: dict[Dispatcher, str] = {}

    def topology(self) -> Topology:
        """Return the result. Stalls and failures are its first findings, then the longest waits."""
        urgent = [f for f in self.findings if f.kind in ("failed", *STUCK)]
        notes = [f for f in self.findings if f.kind not in ("failed", *STUCK)]
        if not self._name_of:
            return Topology(
                tuple(self.nodes), tuple(self.edges), (*urgent, *notes), (), self.max_frames
            )
        tree, watching = self._tree, WATCHING.get()
        held_up = {node.name for node in self.nodes if node.state == "blocked"}
        stalls = [] if watching is None else watching.new_stalls(tree, held_up)
        pending: dict[str, list[PendingCall]] = {}
        for call, owner in tree.owners.items():
            pending.setdefault(tree.nodes[owner], []).append(call)
        causes = self._longest_waits()
        findings = (
            *stalls,
            *urgent,
            *self._blame_waits(causes, pending, urgent),
            *notes,
            *self._blocking_tools(),
            *(self._waiting_finding(n, calls) for n, calls in pending.items() if n not in causes),
        )
        nodes = (self._with_calls(node, pending, causes.get(node.name)) for node in self.nodes)
        # Listing reads a stack for each call, which a watchdog needs only when it reports.
        calls = tree.listed() if watching is None else ()
        return Topology(tuple(nodes), tuple(self.edges), findings, calls, self.max_frames)

    def add_unopened(self, caller: str, duplex: Callee) -> None:
        """Add a duplex that is not open, and those that it uses, below `caller`."""
        name = self._names.claim(duplex.name)
        self.nodes.append(NodeInfo(name, duplex.kind, "ready", origin=duplex.made_at))
        self.edges.append(EdgeInfo(caller, name, duplex.max_concurrency, kind="calls"))
        for used in duplex.uses:
            self.add_unopened(name, used)

    def add_duplex(self, caller: str, dispatcher: Dispatcher) -> None:
        """Add an open duplex below `caller`, with everything that `add_inside` adds."""
        duplex = dispatcher.duplex
        name = self._names.claim(duplex.name)
        counts = dispatcher.frames_in, dispatcher.frames_out
        self.nodes.append(NodeInfo(name, duplex.kind, _state(dispatcher), *counts, duplex.made_at))
        slots = duplex.max_concurrency, dispatcher.running
        self.edges.append(
            EdgeInfo(caller, name, *slots, kind="calls", blocked=bool(dispatcher.queue))
        )
        self.add_inside(name, dispatcher)

    def add_inside(self, name: str, dispatcher: Dispatcher) -> None:
        """Add what an open duplex shows and uses."""
        self._name_of[dispatcher] = name
        shown = (call.details for call in dispatcher.calls.values() if call.details)
        if (details := next(shown, dispatcher.last_details)) is not None:
            self.add_details(name, details)
        for used in dispatcher.used:
            self.add_duplex(name, used)

    def add_details(self, owner: str, details: Details) -> None:
        """Add the details below `owner`. If listing them raises, that becomes a finding."""
        names: list[str] = []
        try:
            for detail in details():
                parent = owner if detail.parent is None else names[detail.parent]
                names.append(name := self._names.claim(detail.name))
                counts = detail.frames_in, detail.frames_out
                self.nodes.append(NodeInfo(name, detail.kind, detail.state, *counts))
                self.edges.append(
                    EdgeInfo(parent, name, detail.capacity, detail.depth, kind="part")
                )
        except Exception as error:  # The rest of the scan is needed most when things are broken.
            message = f"The function that lists what {owner!r} holds raised {type(error).__name__}."
            self.findings.append(Finding("failed", (owner,), message))

    def bottleneck(self, dispatcher: Dispatcher, queued: str = "") -> Finding:
        """Blame the end of the longest wait that goes through a duplex with pending calls."""
        tree = self._tree
        ends = list(tree.ends_below(dispatcher))
        cause = tree.cause(_longest_wait(ends))
        if cause.kind == "caller" and tree.is_shared_outbox(cause.call):
            cause.kind = "handler"  # The outbox is being read, or the reader would have the blame.
        owner = tree.owners[cause.call]
        duplex = owner.duplex
        remedy = advice(tree, cause)
        if cause.kind == "handler" and owner.queue:
            remedy = f"Make its handler faster, or raise max_concurrency={duplex.max_concurrency}."
        fact = (
            f"{made(tree.node(cause.call), duplex.made_at)} has left a call{self._to(cause.call)} "
            f"unanswered for {duration(self._now - cause.call.received)}{queued}."
        )
        return blame("bottleneck", tree, [cause], f"{fact} {remedy}")

    @cached_property
    def _tree(self) -> CallTree:
        """The calls of every duplex, so it must not be read before the last has been added."""
        tree = CallTree(self._name_of, self._now)
        # A tool that opens a connection for each call gets one node for all of them.
        added: dict[tuple[str, str, str | None], str] = {}
        for call in tree.outside:
            owner = tree.owners[call]
            assert call.parent is not None
            duplex, caller = owner.duplex, tree.node(call.parent)
            key = caller, duplex.name, duplex.made_at
            if owner not in tree.nodes and key not in added:
                name = added[key] = self._names.claim(duplex.name)
                self.nodes.append(NodeInfo(name, duplex.kind, "busy", origin=duplex.made_at))
                self.edges.append(EdgeInfo(caller, name, kind="calls"))
            if owner not in tree.nodes:
                tree.nodes[owner] = added[key]
        return tree

    def _longest_waits(self) -> dict[str, Cause]:
        """For each node that has the end of a chain of waits, the cause of the longest."""
        tree = self._tree
        ends: dict[str, list[PendingCall]] = {}
        for call in tree.ends:
            # A call in a queue that moves waits for those in the slots, which have their own ends.
            if call.task is not None or tree.owners[call].shared not in tree.moving_queues:
                ends.setdefault(tree.node(call), []).append(call)
        return {node: tree.cause(_longest_wait(calls)) for node, calls in ends.items()}

    def _blame_waits(
        self, causes: dict[str, Cause], pending: dict[str, list[PendingCall]], known: list[Finding]
    ) -> Iterator[Finding]:
        tree = self._tree
        for node, cause in sorted(causes.items(), key=lambda item: item[1].since):
            if cause.kind != "caller":
                yield blame("pending_calls", tree, [cause], self._summary(node, pending[node]))
                continue
            finding = blame("bottleneck", tree, [cause], advice(tree, cause))
            told = any((f.nodes, f.calls) == (finding.nodes, finding.calls) for f in known)
            if not told and not tree.is_shared_outbox(cause.call):
                yield finding

    def _waiting_finding(self, node: str, calls: list[PendingCall]) -> Finding:
        return Finding("pending_calls", (node,), self._summary(node, calls))

    def _summary(self, node: str, calls: list[PendingCall]) -> str:
        oldest = min(calls, key=attrgetter("received"))
        waiting = sum(call.task is None for call in calls)
        queued = f" ({waiting:,} not yet started)" if waiting else ""
        ending = "It has no deadline: set timeout= to give it one."
        if (remaining := oldest.remaining(self._now)) is not None:
            ending = f"It times out in {duration(remaining)}."
        return (
            f"{made(node, self._tree.owners[oldest].duplex.made_at)} has "
            f"{count(len(calls), 'pending call')}{queued}, and the oldest came{self._to(oldest)} "
            f"{duration(self._now - oldest.received)} ago. {ending}"
        )

    def _to(self, call: PendingCall) -> str:
        """A phrase that names a call's tool, if it has one."""
        name = self._tree.name(call)
        return "" if name == self._tree.owners[call].duplex.name else f" to {name!r}"

    def _blocking_tools(self) -> Iterator[Finding]:
        for dispatcher, node in self._tree.nodes.items():
            duplex, longest = dispatcher.duplex, {}
            for wanted, seconds in sorted(dispatcher.meter.blockers.items(), key=itemgetter(1)):
                longest[self._tree.tool_name(dispatcher, wanted)] = seconds
            for name, seconds in reversed(longest.items()):
                yield blocking(node, duplex.made_at, seconds, None if name == duplex.name else name)

    def _with_calls(
        self, node: NodeInfo, pending: dict[str, list[PendingCall]], cause: Cause | None
    ) -> NodeInfo:
        """A duplex is busy if a chain of waits ends in it, and otherwise it waits for others."""
        if (calls := pending.get(node.name)) is None:
            return node
        busy = cause is not None and cause.kind != "caller"
        state = "busy" if busy else "blocked"
        if node.state in ("blocked", "cancelled"):
            state = node.state  # Its flow says that this stage waits for room, or has ended.
        return replace(
            node,
            state=state,
            pending=len(calls),
            age=self._now - min(call.received for call in calls),
            waiting_at=cause.place.line if cause and state == "busy" else None,
        )


def _longest_wait(ends: list[PendingCall]) -> PendingCall:
    """The call that has been quiet for longest, of those that have started if any has."""
    return min([call for call in ends if call.task is not None] or ends, key=moved_at)


def _state(dispatcher: Dispatcher) -> str:
    """The state of a duplex, if it has no calls."""
    if dispatcher.refusal is None:
        return "idle"
    return "finished" if dispatcher.refusal.code == "closed" else "failed"
