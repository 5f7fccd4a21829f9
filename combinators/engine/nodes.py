"""The live nodes and links of a run, with the counters that scans read."""

from collections.abc import Callable, Iterable

from frameweave.frames import Receiver
from frameweave.frames.buffer import Buffer
from frameweave.frames.channel import buffer_of
from frameweave.frames.waiting import current_task

from ..runtime.details import Details
from ..runtime.dispatcher import Dispatcher
from ..runtime.tasks import Meter, Tasks
from .specs import NodeSpec, SourceSpec, StepState


class ReaderStats:
    """What is known of the host's code that reads an output, as of its last wait."""

    __slots__ = ("gave_up", "since", "taken", "task", "waiting")

    def __init__(self, now: float) -> None:
        self.task = current_task()
        self.since = now
        self.taken = self.waiting = 0
        self.gave_up = False


class GraphNode:
    """The state of one spec in one execution of a flow.

    To stay fast, the fused loop counts only rare events. A fused step's input count is the output
    count of the node before it, and its own output count is that, less `frames_removed`, plus
    `frames_added`. For any other node, the output count is `frames_added`.
    """

    __slots__ = (
        "details", "dispatcher", "failure", "frames_added", "frames_removed", "holding", "inputs",
        "limit", "longest", "meter", "name", "outputs", "reading", "samples", "seconds_total",
        "spec", "step", "tasks", "work",
    )  # fmt: skip

    def __init__(self, spec: NodeSpec, name: str) -> None:
        self.spec = spec
        self.name = name
        self.inputs: list[Link] = []
        self.outputs: list[Link] = []
        self.step: StepState | None = None
        self.dispatcher: Dispatcher | None = None
        self.details: Details | None = None
        self.reading: ReaderStats | None = None
        self.tasks: Tasks | None = None
        self.failure: BaseException | None = None
        self.frames_added = self.frames_removed = 0
        # Seconds a frame: a step's from those that were sampled, or an operator's or a reader's.
        self.samples = 0
        self.seconds_total = self.longest = 0.0
        # The tasks that an operator spawns report here.
        self.meter = Meter()
        # When each piece of an operator's unfinished work began, and how many it can have at once.
        self.work: dict[object, float] = {}
        self.limit = 1
        # Whether an operator has frames that will go on without any more input.
        self.holding: Callable[[], bool] | None = None

    def record(self, seconds: float) -> None:
        self.samples += 1
        self.seconds_total += seconds
        if seconds > self.longest:
            self.longest = seconds


def channel_of(node: GraphNode) -> Buffer | None:
    """The buffer of the channel that a source node reads, if it reads one."""
    if isinstance(node.spec, SourceSpec) and isinstance(node.spec.frames, Receiver):
        return buffer_of(node.spec.frames)
    return None


class Link:
    """An edge. Between fused nodes it is a plain call, and has no buffer.

    A `back` edge closes a feedback loop.
    """

    __slots__ = ("back", "buffer", "source", "target")

    def __init__(
        self, source: GraphNode, target: GraphNode, buffer: Buffer | None, *, back: bool = False
    ) -> None:
        self.back = back
        self.source = source
        self.target = target
        self.buffer = buffer
        source.outputs.append(self)
        target.inputs.append(self)


class UniqueNames:
    """Hands out names that are unique in one graph: `stamp`, `stamp#2`, ..."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}#{self._uses[wanted]}"
        self._uses[name] = 1
        return name


def reachable(
    start: Iterable[GraphNode], onward: Callable[[GraphNode], Iterable[GraphNode]]
) -> Iterable[GraphNode]:
    """These nodes, and all that `onward` leads to from them."""
    seen = dict.fromkeys(start)
    stack = list(seen)
    while stack:
        for node in onward(stack.pop()):
            if node not in seen:
                seen[node] = None
                stack.append(node)
    return seen
