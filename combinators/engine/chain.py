"""Handles control frames, errors and shutdown for one fused loop."""

import inspect
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from frameweave.frames import Batch, End, Frame, Start, Text, TopologyScan, Value, WrongTypeError
from frameweave.frames.buffer import Buffer
from frameweave.frames.errors import wrap_stop_exception

from ..runtime.tasks import BLOCKING, Meter
from .codegen import FusedLoop, Tail, compiled
from .nodes import GraphNode, name_apart
from .specs import FinalFrames, FusedSpec, NodeSpec, StepState, as_frames

# Steps are timed in every time slice while frames are few, and otherwise in one slice of 32.
_FEW_FRAMES = 16
_SAMPLE_EVERY = 32

_QUICK = 0.0002
"""A step that takes less is not recorded until its task has once run longer: none can be slow."""

_QUICK_SAMPLES = 64

_COMMON_DATA_TYPES: frozenset[type] = frozenset((Text, Value, Start, End))


class StopUpstream(BaseException):
    """Unwinds the loop when the step at `position` wants no more input."""

    def __init__(self, position: int) -> None:
        self.position = position


class Chain(Meter):
    """Everything that one task does to a frame between taking it and putting it in a buffer."""

    __slots__ = (
        "_frames_before", "_loops", "_nodes", "_shape", "_slices", "buffers", "data_types",
        "failed_at", "failure", "fork", "head", "output_types", "specs", "steps", "timed",
        "unexplained", "unsent", "worth_recording",
    )  # fmt: skip

    def __init__(self, head: GraphNode | None) -> None:
        Meter.__init__(self)
        # A chain that reads a buffer has no first node of its own, but needs its counter.
        self.head = head or GraphNode(_NO_HEAD)
        self.specs: list[FusedSpec] = []
        self.steps: Sequence[StepState] = ()
        """The state of each of `specs`, once `make_steps` has been called."""
        self._shape: tuple[Any, ...] = ()  # The class of each step.
        self._nodes: list[GraphNode] | None = None
        self.fork: GraphNode | None = None
        self.buffers: list[Buffer] = []
        # The data frame classes seen so far. A set look-up is far cheaper than `isinstance`.
        self.data_types = self.output_types = _COMMON_DATA_TYPES
        self.unsent: dict[int, deque[Frame]] = {}
        """The rest of each list of frames that is going through the steps."""
        self.failure: BaseException | None = None
        self.failed_at = -1
        self.timed = True
        self.worth_recording = _QUICK
        # The longest block of the event loop while no step was being timed.
        self.unexplained = 0.0
        self._frames_before = self._slices = 0
        # For `expand`. They are not bound, so that a flow that has ended leaves no cycle behind.
        self._loops: dict[int, Callable[..., Any]] | None = None

    @property
    def nodes(self) -> list[GraphNode]:
        """The node of each step. They are made when there is first something to count or name."""
        if self._nodes is None:
            self._nodes = [GraphNode(spec) for spec in self.specs]
            self._give_nodes_their_steps()
            name_apart(list(self.members()))
        return self._nodes

    def make_steps(self) -> None:
        """Create each step's state for this execution."""
        self.steps = steps = [spec.make() for spec in self.specs]
        self._shape = tuple(map(type, steps))
        if self._nodes is not None:
            self._give_nodes_their_steps()

    def _give_nodes_their_steps(self) -> None:
        for node, step in zip(self.nodes, self.steps, strict=False):
            node.step = step

    @property
    def stateful(self) -> bool:
        """Whether any step has state, and so may have frames to release at the end."""
        # A stateless spec is its own step.
        return self.steps != self.specs  # type: ignore[comparison-overlap]

    def loop(self) -> FusedLoop:
        """The function that feeds an iterable through the steps."""
        return partial(compiled(self._shape, self._tail(), False), self, self.head, 0)

    def feed_async(self, frames: AsyncIterable[Any]) -> Awaitable[None]:
        """Feed an async iterable through the steps."""
        return compiled(self._shape, self._tail(), True)(self, self.head, 0, frames)

    def ran(self, seconds: float) -> None:
        """Record a time slice, and decide whether the steps are timed in the next one."""
        if seconds >= _QUICK:
            Meter.ran(self, seconds)
            if self.worth_recording:
                self._record_from_now_on()
            if seconds > BLOCKING and not self.timed:
                self.unexplained = max(self.unexplained, seconds)
        elif self.on_suspend is None:
            self.last = seconds  # Too short for `longest` to matter.
        else:
            Meter.ran(self, seconds)
        frames = self.head.frames_added
        if frames - self._frames_before < _FEW_FRAMES:
            self.timed = True
        else:
            self._slices += 1
            self.timed = self._slices % _SAMPLE_EVERY == 0 or self.unexplained > 0
        self._frames_before = frames

    def _record_from_now_on(self) -> None:
        """Count some of the quick frames that went unrecorded, lest one hiccup look typical."""
        self.worth_recording = 0.0
        frames = self.head.frames_added
        for node in self.nodes:
            node.samples = max(node.samples, min(frames, _QUICK_SAMPLES))
            frames += node.frames_added - node.frames_removed

    def is_data_frame(self, value: object) -> bool:
        """Whether this is a data frame. If so, its class skips this check from now on."""
        if isinstance(value, Frame) and not value.is_control:
            self.data_types |= {type(value)}
            return True
        return False

    def is_output_frame(self, value: object) -> bool:
        """The same, for a frame that no later step can replace.

        A buffer that the engine has sized starts to weigh its frames when the first batch comes.
        """
        if not self.is_data_frame(value):
            return False
        self.output_types |= {type(value)}
        if self.fork is None and isinstance(value, Batch):
            self.buffers[0].count_batches()
        return True

    async def put(self, buffer: Buffer, frame: Frame) -> Frame | None:
        """Wait for room, and return what an interruption has left of the frame meanwhile.

        With no reader left, stop, even if user code has ignored a cancel.
        """
        left = await buffer.put(frame)
        if buffer.detached and self.unread():
            raise StopUpstream(len(self.steps))
        return left

    def in_reach(self, frames: Sequence[Frame]) -> Iterable[Frame]:
        """Wrap frames that are about to be fed to a loop, so that an interruption can drop them."""
        return frames if len(frames) < 2 else self._one_by_one(deque(frames))

    def _one_by_one(self, rest: deque[Frame]) -> Iterator[Frame]:
        self.unsent[id(rest)] = rest
        try:
            while rest:
                yield rest.popleft()
        finally:
            del self.unsent[id(rest)]

    def unread(self) -> bool:
        """Whether every output has lost its reader."""
        # From the far end, since branches tend to be closed in order.
        return all(buffer.detached for buffer in reversed(self.buffers))

    async def expand(self, position: int, result: object) -> None:
        """Pass what a step returned for one data frame to the later steps, waiting for room."""
        first = position + 1
        if self._loops is None:
            self._loops = {}
        if (loop := self._loops.get(first)) is None:
            loop = self._loops[first] = compiled(self._shape[first:], self._tail(), False)
        await loop(self, self.nodes[position], first, self.in_reach(as_frames(result)))
        if type(result) is FinalFrames:
            raise StopUpstream(position)

    async def control(self, first: int, frame: object) -> None:
        """Carry a control frame through the steps from `first` on."""
        if not isinstance(frame, Frame):
            raise self._not_a_frame(first, frame)
        is_scan = isinstance(frame, TopologyScan)
        for position in range(first, len(self.steps)):
            if is_scan:
                frame = _add_to_scan_path(frame, self._producer(position).name)
            try:
                result = self.steps[position].control(frame)
            except BaseException as error:
                self.blame(position, error)
                raise
            if result is not frame:
                self.nodes[position].frames_removed += 1
                if result is not None:
                    await self.expand(position, result)
                return
        if is_scan:
            frame = _add_to_scan_path(frame, self._producer(len(self.steps)).name)
        for branch, buffer in enumerate(self.buffers):
            copy = (
                frame if self.fork is None else _add_to_scan_path(frame, self._branch_name(branch))
            )
            if not buffer.offer(copy):
                await self.put(buffer, copy)

    async def finish(self, first: int, *, failing: bool) -> None:
        """Let the steps from `first` on release what they hold."""
        for position in range(first, len(self.steps)):
            step = self.steps[position]
            try:
                frames = step.flush_on_error() if failing else step.finish()
            except BaseException as error:
                self.nodes[position].frames_removed -= 1  # No frame went in.
                self.blame(position, error)
                raise
            if frames:
                await self.expand(position, frames)

    def choose(self, frame: Frame) -> Buffer:
        """The buffer of the branch that a route picks for this frame."""
        assert self.fork is not None
        fork: Any = self.fork.spec
        try:
            branch: int = fork.choose(frame)
            return self.buffers[branch]
        except BaseException as error:
            self.fail(self.fork, len(self.nodes), error)
            raise

    def blame(self, position: int, error: BaseException) -> None:
        """Record that the step at `position` consumed a frame and raised `error`."""
        self.nodes[position].frames_removed += 1
        self.fail(self.nodes[position], position, error)

    def fail(self, node: GraphNode, position: int, error: BaseException) -> None:
        """Record which node failed, and name it in a note on the error."""
        node.failure = self.failure = wrap_stop_exception(error)
        self.failed_at = position
        made = f", made at {node.spec.origin}" if node.spec.origin else ""
        note = f"in frameweave stage {node.name!r}{made}"
        if note not in getattr(self.failure, "__notes__", ()):
            with suppress(AttributeError, TypeError):  # A frozen dataclass takes no note.
                self.failure.add_note(note)

    def _not_a_frame(self, first: int, value: object) -> WrongTypeError:
        node = self._producer(first)
        node.frames_added -= 1
        advice = "wrap it in a frame, as in Text(...)"
        if first:
            advice = "return a frame, a list of frames, or None to drop it"
        if inspect.iscoroutine(value):
            value.close()
            advice = "use map_async() for a function that awaits"
        error = WrongTypeError(f"{node.name!r} gave {type(value).__name__}, not a frame: {advice}")
        self.fail(node, first - 1, error)
        return error

    def _producer(self, position: int) -> GraphNode:
        return self.nodes[position - 1] if position else self.head

    def _branch_name(self, branch: int) -> str:
        assert self.fork is not None
        return self.fork.name if self.fork.spec.kind == "buffer" else f"{self.fork.name}[{branch}]"

    def _tail(self) -> Tail:
        if self.fork is None:
            return "one"
        return "every" if getattr(self.fork.spec, "choose", None) is None else "chosen"

    def members(self) -> Iterator[GraphNode]:
        """The graph's nodes that run in this chain, in order."""
        if self.head.spec is not _NO_HEAD:
            yield self.head
        yield from self.nodes
        if self.fork is not None:
            yield self.fork


_NO_HEAD = NodeSpec("inlet", None)
_NO_HEAD.name = ""


def _add_to_scan_path(frame: Frame, name: str) -> Frame:
    if name and isinstance(frame, TopologyScan):
        return replace(frame, path=(*frame.path, name))
    return frame
