"""Reports a flow or a connection that has work to do and has stopped doing it."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from msgspec.structs import replace

from frameweave.frames.checks import check_callable, check_seconds

from ..runtime.tasks import Tasks, log
from ..topology.model import Scannable, Topology, check_scannable
from ..topology.render.formatting import duration
from ..topology.render.records import Finding, NodeInfo

_LOOKS_A_TIMEOUT = 4

OnStall = Callable[[Topology], object]


@asynccontextmanager
async def watchdog(
    target: Scannable, *, timeout: float = 10, on_stall: OnStall | None = None
) -> AsyncIterator[None]:
    """For the length of the block, report each node that holds work and makes no progress.

    A stall is reported once, after about `timeout` seconds, even if other branches still move. A
    flow that waits for input has not stalled. Nothing is cancelled.

    Args:
        target: a running flow's output, or a connection.
        on_stall: gets a scan whose first finding is the `stall`, and may be async. Without it,
            the scan is logged as a warning.
    """
    check_scannable("watchdog()", target)
    stalls = _Stalls(check_seconds("timeout", timeout))
    if on_stall is not None:
        check_callable("on_stall", on_stall)
    tasks = Tasks()

    async def watch() -> None:
        while True:
            topology = target.scan()
            if found := stalls.new_in(topology, tasks.now()):
                await _report(replace(topology, findings=(*found, *topology.findings)), on_stall)
            await anyio.sleep(timeout / _LOOKS_A_TIMEOUT)

    tasks.spawn(watch, "watchdog")
    try:
        yield
    finally:
        await tasks.close()


async def _report(topology: Topology, on_stall: OnStall | None) -> None:
    if on_stall is None:
        log.warning("%s\n%s", topology.findings[0].message, topology)
        return
    try:
        if inspect.isawaitable(outcome := on_stall(topology)):
            await outcome
    except Exception:
        log.exception("the watchdog's on_stall failed")


@dataclass(slots=True)
class _Standstill:
    progress: tuple[int, int]
    since: float
    reported: bool = False


class _Stalls:
    """Remembers, from one scan to the next, since when each suspect's counters have stood still."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._still: dict[str, _Standstill] = {}

    def new_in(self, topology: Topology, now: float) -> list[Finding]:
        earlier, self._still = self._still, {}
        found = []
        for node, cause in _suspects(topology):
            # Taking on more work is no progress, for a node that has not finished what it had.
            progress = node.frames_out, node.frames_in - node.pending
            still = earlier.get(node.name)
            if still is None or still.progress != progress:
                still = _Standstill(progress, now)
            self._still[node.name] = still
            lasted = now - still.since if node.age is None else min(node.age, now - still.since)
            if lasted >= self._timeout and not still.reported:
                still.reported = True
                message = f"{node.name!r} has not moved for {duration(lasted)}. {cause.message}"
                found.append(Finding("stall", cause.nodes, message))
        return found


def _suspects(topology: Topology) -> Iterator[tuple[NodeInfo, Finding]]:
    nodes = {node.name: node for node in topology.nodes}
    for finding in topology.findings:
        node = nodes.get(finding.nodes[0])
        if node is not None and (
            finding.kind in ("deadlock", "bottleneck")
            or (finding.kind == "pending_calls" and node.state == "busy")
        ):
            yield nodes.pop(node.name), finding
