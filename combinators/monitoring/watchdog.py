"""Reports a call, a stage or an event loop that has work to do and has stopped doing it."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from frameweave.frames.checks import check_callable, check_seconds

from ..runtime.callbacks import call_hook
from ..runtime.tasks import Tasks, log
from ..topology.model import Scannable, Topology, check_scannable
from ..topology.render.formatting import duration
from ..topology.render.records import Finding, NodeInfo
from ..topology.stuck_calls import WATCHING, StuckCalls
from .blocked_loop import Block, watch_for_blocks

_ROUNDS_PER_TIMEOUT = 4

_PASSES_PER_ROUND = 4
"""Passes of the event loop that a round waits for, as well as its time.

A healthy call needs several to get from one frame to the next. On an overloaded loop those can take
longer than the timeout, and the call is not to blame.
"""

OnStall = Callable[[Topology], object]


@asynccontextmanager
async def watchdog(
    target: Scannable, *, timeout: float = 10, on_stall: OnStall | None = None
) -> AsyncIterator[None]:
    """For the length of the block, report whatever holds work and makes no progress.

    Each stall is reported once, even if all else still moves, and what only waits for it is not.
    Waiting for input, or in a queue that moves, is no stall. Nothing is cancelled. It reports:

    - A call that has run for `timeout` seconds with no interim frame from it or from any call below
      it. Calls that stick at one line together share a finding. A call that keeps making short,
      silent calls gets up to twice as long.
    - A stage or reader that others wait for, and that has finished nothing for that long, or a
      `map_async` that has been on one frame for that long.
    - A task or callback that has held the event loop for that long. A thread logs its stack at
      once, and `on_stall` is called when the loop runs again. The calls that it held up are not
      blamed, and a pause of the whole process or a garbage collection is not counted. On Linux, a
      stage or tool that keeps the GIL is reported when that ends.

    Raises `WrongTypeError` for a target that cannot be scanned or an `on_stall` that is not
    callable, and `UsageError` unless `timeout` is positive. Errors in `on_stall` are only logged.

    Args:
        target: a running flow's output, or a connection.
        on_stall: gets a scan whose first findings are the new stalls, and may be async. Without it,
            the scan is logged as a warning.
    """
    check_scannable("watchdog()", target)
    check_seconds("timeout", timeout)
    if on_stall is not None:
        check_callable("on_stall", on_stall)
    tasks, detector = Tasks(), _StallDetector()

    async def report_blocks(blocks: deque[Block]) -> None:
        while blocks and on_stall is not None:  # The thread has logged them already.
            await _report(_with_block(target.scan(), blocks.popleft()), on_stall)

    async def watch(blocks: deque[Block]) -> None:
        while True:
            await report_blocks(blocks)
            if (stalled := detector.scan(target, tasks.now())) is not None:
                await _report(stalled, on_stall)
            await anyio.sleep(timeout / _ROUNDS_PER_TIMEOUT)
            for _ in range(_PASSES_PER_ROUND):
                await checkpoint()

    with watch_for_blocks(timeout) as blocks:
        tasks.spawn(lambda: watch(blocks), "watchdog")
        try:
            yield
            await report_blocks(blocks)  # The last thing that the host did may have blocked.
        finally:
            await tasks.close()


def _with_block(topology: Topology, block: Block) -> Topology:
    findings = (replace(block.finding, kind="stall"), *topology.findings)
    return replace(topology, nodes=(*topology.nodes, block.node), findings=findings)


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
    """Tracks, from round to round, how long each call and each suspect node has stood still.

    Time is counted in rounds. However long the event loop was blocked, that is one round, so the
    calls that could not run meanwhile are not blamed for it.
    """

    def __init__(self) -> None:
        rounds = 2 * _ROUNDS_PER_TIMEOUT + 1
        self._rounds = deque([float("-inf")] * rounds, maxlen=rounds)
        self._calls = StuckCalls()
        self._still: dict[str, _Standstill] = {}

    def scan(self, target: Scannable, now: float) -> Topology | None:
        """Take the next round. If there are new stalls, return a scan that begins with them."""
        self._rounds.append(now)
        cutoff = self._rounds[_ROUNDS_PER_TIMEOUT]
        self._calls.begin_round(cutoff, self._rounds[0])
        token = WATCHING.set(self._calls)
        try:
            topology = target.scan()
        finally:
            WATCHING.reset(token)
        stalls = [f for f in topology.findings if f.kind == "stall"]
        stalls += self._stalled_nodes(topology, now, cutoff)
        if not stalls:
            return None
        whole = target.scan()
        return replace(whole, findings=(*stalls, *whole.findings))

    def _stalled_nodes(self, topology: Topology, now: float, cutoff: float) -> Iterator[Finding]:
        earlier, self._still = self._still, {}
        for node, cause in _suspects(topology):
            # Accepting more work does not count as progress: only finishing some does.
            progress = node.frames_out, node.frames_in - node.pending
            began = float("-inf") if node.age is None else now - node.age
            still = earlier.get(node.name)
            if still is None or _has_moved(node, still, progress, began):
                still = _Standstill(progress, now)
            self._still[node.name] = still
            since = max(still.since, began)
            if since <= cutoff and not still.reported:
                still.reported = True
                message = f"{node.name!r} has not moved for {duration(now - since)}. "
                yield replace(cause, kind="stall", message=message + cause.message)


def _has_moved(node: NodeInfo, still: _Standstill, progress: tuple[int, int], began: float) -> bool:
    if node.kind == "map_async" and node.age is not None and began <= still.since:
        return False  # One of its frames is stuck, whatever the others do.
    return progress != still.progress


def _suspects(topology: Topology) -> Iterator[tuple[NodeInfo, Finding]]:
    """The nodes that others wait for. Findings about calls are left to `StuckCalls`."""
    nodes = {node.name: node for node in topology.nodes}
    for finding in topology.findings:
        node = nodes.get(finding.nodes[0])
        if node is not None and finding.kind in ("deadlock", "bottleneck") and not finding.calls:
            yield nodes.pop(node.name), finding
