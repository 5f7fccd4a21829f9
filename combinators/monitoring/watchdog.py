"""Reports a flow or a connection that has work to do and has stopped doing it."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from msgspec.structs import replace

from frameweave.frames.checks import check_callable, check_seconds

from ..runtime.callbacks import call_hook
from ..runtime.tasks import Tasks, log
from ..topology.model import Scannable, Topology, check_scannable
from ..topology.render.formatting import duration
from ..topology.render.records import Finding, NodeInfo

_SCANS_PER_TIMEOUT = 4

OnStall = Callable[[Topology], object]


@asynccontextmanager
async def watchdog(
    target: Scannable, *, timeout: float = 10, on_stall: OnStall | None = None
) -> AsyncIterator[None]:
    """For the length of the block, report each node that holds work and makes no progress.

    A stall is reported once, after about `timeout` seconds, even if other branches still move. A
    flow that waits for input has not stalled. Nothing is cancelled.

    Raises `WrongTypeError` for a target that cannot be scanned or an `on_stall` that is not
    callable, and `UsageError` unless `timeout` is positive. Errors in `on_stall` are only logged.

    Args:
        target: a running flow's output, or a connection.
        on_stall: gets a scan whose first finding is the `stall`, and may be async. Without it,
            the scan is logged as a warning.
    """
    check_scannable("watchdog()", target)
    stalls = _StallDetector(check_seconds("timeout", timeout))
    if on_stall is not None:
        check_callable("on_stall", on_stall)
    tasks = Tasks()

    async def watch() -> None:
        while True:
            topology = target.scan()
            if found := stalls.new_stalls(topology, tasks.now()):
                await _report(replace(topology, findings=(*found, *topology.findings)), on_stall)
            await anyio.sleep(timeout / _SCANS_PER_TIMEOUT)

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
        await call_hook(on_stall, topology)
    except Exception:
        log.exception("the watchdog's on_stall failed")


@dataclass(slots=True)
class _Standstill:
    progress: tuple[int, int]
    since: float
    reported: bool = False


class _StallDetector:
    """Tracks, across scans, how long each suspect's counters have been unchanged."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._still: dict[str, _Standstill] = {}

    def new_stalls(self, topology: Topology, now: float) -> list[Finding]:
        earlier, self._still = self._still, {}
        found = []
        for node, cause in _suspects(topology):
            # Accepting more work does not count as progress: only finishing some does.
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
