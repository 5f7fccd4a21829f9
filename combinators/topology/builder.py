"""Collects a scan's nodes, edges and findings, and describes duplexes and what they hold."""

from collections.abc import Iterable
from contextlib import suppress

from frameweave.frames import ToolCall

from ..engine.chain import BLOCKING
from ..engine.nodes import UniqueNames
from ..runtime.details import Details
from ..runtime.dispatcher import Callee, Dispatcher
from .model import Topology
from .render.formatting import count, duration, made
from .render.records import STUCK, EdgeInfo, Finding, NodeInfo
from .warnings import blocking


class TopologyBuilder:
    """Builds a `Topology`. Nodes added by its methods get names that are not in `taken`."""

    def __init__(self, taken: Iterable[str], now: float = 0) -> None:
        self.nodes: list[NodeInfo] = []
        self.edges: list[EdgeInfo] = []
        self.findings: list[Finding] = []
        self._now = now
        self._names = UniqueNames(taken)
        self._name_of: dict[Dispatcher, str] = {}

    def topology(self) -> Topology:
        """Return the result, with failures and stalls as the first findings."""
        blocked = {node.name for node in self.nodes if node.state == "blocked"}

        def rank(finding: Finding) -> tuple[bool, bool]:
            # A duplex that only waits for another comes after it.
            waiting = finding.kind == "pending_calls" and finding.nodes[0] in blocked
            return finding.kind not in ("failed", *STUCK), waiting

        findings = sorted(self.findings, key=rank)
        return Topology(tuple(self.nodes), tuple(self.edges), tuple(findings))

    def add_unopened(self, caller: str, duplex: Callee) -> None:
        """Add a duplex that is not open, and those that it uses, below `caller`."""
        name = self._names.claim(duplex.name)
        self.nodes.append(NodeInfo(name, duplex.kind, "ready", origin=duplex.made_at))
        self.edges.append(EdgeInfo(caller, name, duplex.max_concurrency, kind="calls"))
        for used in duplex.uses:
            self.add_unopened(name, used)

    def add_duplex(self, caller: str, dispatcher: Dispatcher) -> None:
        """Add an open duplex below `caller`, with everything that `add_inside` adds."""
        duplex, calls = dispatcher.duplex, dispatcher.calls
        name = self._names.claim(duplex.name)
        self.nodes.append(
            NodeInfo(
                name, duplex.kind, _state(dispatcher), dispatcher.frames_in, dispatcher.frames_out,
                duplex.made_at, len(calls), self._age(dispatcher) if calls else None,
            )
        )  # fmt: skip
        slots = duplex.max_concurrency, dispatcher.running
        self.edges.append(
            EdgeInfo(caller, name, *slots, kind="calls", blocked=bool(dispatcher.queue))
        )
        self.add_inside(name, dispatcher)

    def add_inside(self, name: str, dispatcher: Dispatcher) -> None:
        """Add what an open duplex shows and uses, and the findings on its calls."""
        self._name_of[dispatcher] = name
        if dispatcher.calls:
            self.findings.append(self._pending_calls_finding(name, dispatcher))
        if dispatcher.meter.longest > BLOCKING:
            origin = dispatcher.duplex.made_at
            self.findings.append(blocking(name, origin, dispatcher.meter.longest))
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
        """Blame a duplex with pending calls, or the one below it that all its handlers wait for."""
        while below := _awaited_dispatcher(dispatcher):
            dispatcher = below
        name, duplex = self._name_of[dispatcher], dispatcher.duplex
        advice = "Check what its handler awaits, and give it a timeout."
        if dispatcher.queue:
            advice = f"Make its handler faster, or raise max_concurrency={duplex.max_concurrency}."
        return Finding(
            "bottleneck",
            (name,),
            f"{made(name, duplex.made_at)} has left a call{_to_tool(dispatcher)} unanswered for "
            f"{duration(self._age(dispatcher))}{queued}. {advice}",
        )

    def _pending_calls_finding(self, name: str, dispatcher: Dispatcher) -> Finding:
        duplex = dispatcher.duplex
        queued = f" ({len(dispatcher.queue):,} not yet started)" if dispatcher.queue else ""
        oldest = next(iter(dispatcher.calls.values()))
        ending = "It has no deadline: set timeout= to give it one."
        if (remaining := oldest.remaining(self._now)) is not None:
            ending = f"It times out in {duration(remaining)}."
        age = duration(self._age(dispatcher))
        return Finding(
            "pending_calls",
            (name,),
            f"{made(name, duplex.made_at)} has {count(len(dispatcher.calls), 'pending call')}"
            f"{queued}, and the oldest came{_to_tool(dispatcher)} {age} ago. {ending}",
        )

    def _age(self, dispatcher: Dispatcher) -> float:
        oldest = next(iter(dispatcher.calls.values()), None)
        return 0 if oldest is None else self._now - oldest.received


def _state(dispatcher: Dispatcher) -> str:
    if dispatcher.calls:
        return "blocked" if _awaited_dispatcher(dispatcher) or dispatcher.outbox.blocked else "busy"
    if dispatcher.refusal is None:
        return "idle"
    return "finished" if dispatcher.refusal.code == "closed" else "failed"


def _to_tool(dispatcher: Dispatcher) -> str:
    """A phrase that names the tool of the oldest call.

    Only a name that the duplex offers is given. Any other is a frame's contents.
    """
    request = next(iter(dispatcher.calls.values())).request
    if not isinstance(request, ToolCall) or request.name == dispatcher.duplex.name:
        return ""
    with suppress(Exception):  # A scan must work when the duplex does not.
        offered = dispatcher.duplex.describe(dispatcher.state).tools
        if any(spec.name == request.name for spec in offered):
            return f" to {request.name!r}"
    return ""


def _awaited_dispatcher(dispatcher: Dispatcher) -> Dispatcher | None:
    """The used duplex with the oldest call, if the used ones have a call for each handler."""
    busy = [used for used in dispatcher.used if used.calls]
    if not busy or sum(len(below.calls) for below in busy) < dispatcher.running:
        return None
    return min(busy, key=lambda below: next(iter(below.calls.values())).received)
