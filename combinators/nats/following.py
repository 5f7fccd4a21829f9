"""Works out when a flow has finished with a source's frame, so that it can be acknowledged.

A flow reads ahead into buffers, and its stages may drop, split or replace a frame. So we track the
frame's position in each buffer instead of the frame. Once a buffer's reader asks for what follows
that position, all of the frame's results are in the next buffers, and so on to the outputs.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from frameweave.frames import ReaderGoneError, UsageError
from frameweave.frames.buffer import Buffer

from ..core.duplex import Duplex
from ..engine.nodes import GraphNode, Link
from ..engine.specs import JoinSpec, NodeSpec, StepState
from ..engine.worker import ChainWorker, TaskSpec

T = TypeVar("T")

_FRAME_BY_FRAME = frozenset((
    "accumulate", "buffer", "debounce", "deduplicate", "flat_map", "keep", "map_async", "stamp",
    "switch_map", "take", "tap", "throttle", "transform",
))  # fmt: skip


class FrameTracker(Generic[T]):
    """Returns each ticket passed to `fed`, in order, once the flow has finished its frame.

    Raises `UsageError` if a stage downstream may hold frames back indefinitely.
    """

    def __init__(self, worker: ChainWorker) -> None:
        self._worker = worker
        source = self._source = worker.chain.head
        fused = set(worker.chain.members())
        nodes = _downstream(source)
        for node in nodes:
            _check_can_follow(source, node)
        hops = [(link, link.buffer) for node in nodes for link in node.outputs if link.buffer]
        self._first = [hop for hop in hops if hop[0].source in fused]
        self._later = [hop for hop in hops if hop[0].source not in fused]
        self._fed: deque[tuple[T, list[float]]] = deque()
        # Those past the first buffers go through the rest as one group.
        self._group: list[T] = []
        self._group_progress: Iterator[bool] = iter(())
        self.cut_off: ReaderGoneError | None = None
        """Set once the remaining frames can never be finished."""

    @property
    def has_pending(self) -> bool:
        """Whether any ticket has not been returned yet."""
        return bool(self._fed or self._group)

    @property
    def ended_cleanly(self) -> bool:
        """Whether the source's task, now that it has stopped, finished its last frame."""
        return not self._worker.task.cancelled and self._worker.chain.failure is None

    def fed(self, ticket: T) -> None:
        """Call this when a frame has been through the steps that are fused with the source."""
        self._fed.append((ticket, [_end_of(buffer) for _, buffer in self._first]))

    def pop_finished(self) -> list[T]:
        """Remove and return the tickets of finished frames, oldest first. Never waits."""
        finished: list[T] = []
        fed = self._fed
        while not next(self._group_progress, False):
            finished += self._group
            self._group = []
            while fed and all(map(self._is_past, self._first, fed[0][1])):
                self._group.append(fed.popleft()[0])
            if not self._group:
                break
            self._group_progress = self._follow_group()
        return finished

    def _follow_group(self) -> Iterator[bool]:
        """Yields for as long as the group is held up."""
        for hop in self._later:
            position = _end_of(hop[1])
            while not self._is_past(hop, position):
                yield True

    def _is_past(self, hop: tuple[Link, Buffer], position: float) -> bool:
        link, buffer = hop
        if position != math.inf and _has_consumed(link.target, buffer, position):
            return True
        if buffer.closed or position == math.inf:
            self.cut_off = ReaderGoneError(
                f"{link.target.name!r} has stopped reading, so the frames of {self._source.name!r} "
                "can no longer be acknowledged. They stay in the edge for its next reader"
            )
        return False


def _end_of(buffer: Buffer) -> float:
    """A buffer whose reader has gone may have thrown frames away, so its end is never reached."""
    discarded = buffer.closed or (buffer.ended and buffer.overflow == "fail")
    return math.inf if discarded else buffer.taken + len(buffer.frames)


def _has_consumed(node: GraphNode, buffer: Buffer, position: float) -> bool:
    """Whether the task that reads a buffer has finished with its first `position` frames."""
    waiting = bool(buffer.readers) and not buffer.frames and not buffer.closed
    if isinstance(node.spec, TaskSpec):
        # It may work on many frames at once, so it is done only when it has none left.
        return waiting and not node.work and not (node.holding and node.holding())
    asked_again = node.reading is not None and node.reading.taken >= position
    return waiting or asked_again or buffer.taken > position


def _downstream(source: GraphNode) -> list[GraphNode]:
    """The source and all that its frames can reach, each after the nodes that feed it."""
    unseen_inputs: dict[GraphNode, int] = {}
    stack = [source]
    while stack:
        for link in stack.pop().outputs:
            if not link.back:
                if link.target not in unseen_inputs:
                    stack.append(link.target)
                unseen_inputs[link.target] = unseen_inputs.get(link.target, 0) + 1
    ordered = [source]
    for node in ordered:
        for link in node.outputs:
            if not link.back:
                unseen_inputs[link.target] -= 1
                if not unseen_inputs[link.target]:
                    ordered.append(link.target)
    return ordered


def _check_can_follow(source: GraphNode, node: GraphNode) -> None:
    spec, advice = node.spec, "use edge.reader(), and acknowledge frames yourself"
    if isinstance(spec, TaskSpec) and spec.kind == "batch" and spec.subject is None:
        advice = f"give it a timeout, or {advice}"
    elif not _may_hold_frames(node):
        return
    raise UsageError(
        f"{node.name!r} (made at {spec.origin}) may keep frames back, so {source.name!r} cannot "
        f"tell when one has been dealt with: {advice}"
    )


def _works_frame_by_frame(spec: NodeSpec) -> bool:
    """Whether a stage is known, before it runs, to give its results without any more input."""
    return spec.kind in _FRAME_BY_FRAME or isinstance(getattr(spec, "subject", None), Duplex)


def _may_hold_frames(node: GraphNode) -> bool:
    if isinstance(node.spec, JoinSpec):
        return node.spec.gather is not None
    if node.spec.kind in ("window", "combine_latest"):
        return True
    if isinstance(node.spec, TaskSpec) and node.spec.kind == "per_key":
        return not all(map(_works_frame_by_frame, node.spec.subject))
    if (step := node.step) is None:
        return any(link.back for link in node.outputs)
    if node.spec.kind == "stage":
        return hasattr(getattr(step, "instance", None), "finish")
    return type(step).finish is not StepState.finish
