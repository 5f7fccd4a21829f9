"""Remembers a host's recent scans, for what one scan cannot tell: rates, and calls that ended."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from frameweave.combinators import Topology
from frameweave.combinators.monitoring.scan_socket import HostBusyError
from frameweave.combinators.topology import NodeInfo
from frameweave.combinators.topology.render.timeline import Span

from .flows import FlowGroup, group_flows

SECONDS_SHOWN = 30.0
"""Seconds for which a call that has ended stays on the page."""

MAX_ENDED = 2000
"""Calls that have ended and are kept. The newest stay."""

SAMPLES = 30
"""Scans whose rates are kept."""

_SMOOTHING = 3
_RECENT = 4

READER_KINDS = ("reader", "caller")
"""The kinds of node at which frames leave a flow."""


@dataclass(frozen=True)
class Moment:
    """All that the page shows. It is never changed, so the server's threads may share it.

    Attributes:
        status: unless `live`, `trouble` says why, and the rest is from the last whole scan.
        rates: for each recent scan, oldest first, the frames a second of each node that moved.
        moved_at: when each node's count last changed, or was first seen.
    """

    serial: int = 0
    status: Literal["live", "blocked", "silent", "gone"] = "live"
    trouble: str = ""
    now: float = 0
    topology: Topology = field(default_factory=lambda: Topology((), ()))
    spans: tuple[Span, ...] = ()
    rates: tuple[Mapping[str, float], ...] = ()
    moved_at: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def groups(self) -> list[FlowGroup]:
        return group_flows(self.topology)

    def rate(self, node: str) -> float:
        """A node's frames a second, over the last few scans."""
        recent = self.rates[-_SMOOTHING:]
        return sum(rates.get(node, 0) for rates in recent) / max(1, len(recent))


class ScanHistory:
    """One thread adds to it, and any may read it."""

    def __init__(self) -> None:
        self._recent = deque([Moment()], maxlen=_RECENT)
        self._held = self._recent[0]

    def at(self, serial: int | None = None) -> Moment:
        """The newest moment, or the one that a paused page shows. One such is kept for it."""
        recent = tuple(self._recent)
        for moment in (self._held, *recent):
            if moment.serial == serial:
                self._held = moment
                return moment
        return recent[-1]

    def add(self, topology: Topology, now: float) -> None:
        """Record a scan that was taken at `now`."""
        last = self.at()
        if [node.kind for node in topology.nodes] == ["loop"]:
            trouble = " ".join(finding.message for finding in topology.findings)
            self._recent.append(
                replace(last, serial=last.serial + 1, status="blocked", trouble=trouble)
            )
            return
        before = last if last.status != "gone" else Moment()  # This is another process.
        counts = {node.name: _frames(node) for node in before.topology.nodes}
        rates = {
            node.name: moved / (now - before.now)
            for node in topology.nodes
            if node.name in counts and (moved := _frames(node) - counts[node.name]) > 0
        }
        moved_at = {
            node.name: before.moved_at[node.name] if counts.get(node.name) == _frames(node) else now
            for node in topology.nodes
        }
        self._recent.append(
            Moment(
                last.serial + 1,
                now=now,
                topology=topology,
                spans=_spans(before, topology, now),
                rates=(*before.rates, rates)[-SAMPLES:] if counts else (),
                moved_at=moved_at,
            )
        )

    def miss(self, error: Exception) -> None:
        """Record why there was no scan."""
        last = self.at()
        status: Literal["silent", "gone"] = "silent" if isinstance(error, HostBusyError) else "gone"
        self._recent.append(
            replace(last, serial=last.serial + 1, status=status, trouble=str(error))
        )


def _frames(node: NodeInfo) -> int:
    return node.frames_in if node.kind in READER_KINDS else node.frames_out


def _spans(before: Moment, topology: Topology, now: float) -> tuple[Span, ...]:
    live = {span.key: span for span in (Span(c, now - c.age, now) for c in topology.calls)}
    ended = [
        span if span.ended else replace(span, ended=True)
        for span in before.spans
        if span.key not in live and span.end > now - SECONDS_SHOWN
    ]
    return (*ended[-MAX_ENDED:], *live.values())
