"""The nodes and links of a running flow, with the counters that scans read."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from frameweave.frames import Receiver
from frameweave.frames.buffer import Buffer
from frameweave.frames.channel import ReaderStats, buffer_of

from ..runtime.details import Details
from ..runtime.dispatcher import Dispatcher
from ..runtime.tasks import Meter, Tasks
from .interruption import Interruption
from .specs import NodeSpec, SourceSpec, StepState


class GraphNode:
    """The state of one spec in one execution of a flow.

    To stay fast, the fused loop counts only rare events. A fused step's input count is the output
    count of the node before it, and its own output count is that, less `frames_removed`, plus
    `frames_added`. For any other node, the output count is `frames_added`.

    Most nodes never set most attributes, so their defaults are the class's.
    """

    # Empty until `Graph.link`.
    inputs: "Sequence[Link]" = ()
    outputs: "Sequence[Link]" = ()
    step: StepState | None = None
    dispatcher: Dispatcher | None = None
    details: Details | None = None
    reading: ReaderStats | None = None
    tasks: Tasks | None = None
    failure: BaseException | None = None
    # How many pieces of `work` an operator can have at once.
    limit: int = 1
    # Whether an operator has frames that it will emit without any more input.
    holding: Callable[[], bool] | None = None
    # Drops an operator's frames, work and state for one stream, as `Interruption` describes.
    on_interrupt: Callable[[Interruption], None] | None = None
    # The one input that an operator cannot go on without, whatever the others hold.
    needs: Callable[[], Buffer | None] | None = None
    # The `Graph`s that an operator is running inside itself.
    nested: Callable[[], Iterable[Any]] | None = None
    # The ids of requests that `Output.abort` ended before they had reached this duplex.
    aborted: frozenset[str] = frozenset()
    # Time per frame. A fused step is timed for a sample of its frames only.
    samples = 0
    seconds_total = longest = 0.0

    def __init__(self, spec: NodeSpec) -> None:
        self.spec = spec
        self.name = spec.name
        self.frames_added = self.frames_removed = 0

    @cached_property
    def meter(self) -> Meter:
        """Where the tasks that an operator spawns report."""
        return Meter()

    @cached_property
    def work(self) -> dict[object, float]:
        """When each piece of an operator's unfinished work began."""
        return {}

    def record(self, seconds: float) -> None:
        """Add one sample of the time that a frame took."""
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
        source.outputs = _with(source.outputs, self)
        target.inputs = _with(target.inputs, self)


def _with(links: Sequence[Link], link: Link) -> list[Link]:
    if not isinstance(links, list):
        return [link]
    links.append(link)
    return links


class UniqueNames:
    """Hands out names that are unique in one graph: `stamp`, `stamp#2`, ..."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        """Return `wanted`, with a number added if that name is taken."""
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}#{self._uses[wanted]}"
        self._uses[name] = 1
        return name


def name_apart(nodes: Sequence[GraphNode]) -> None:
    """Number the nodes whose specs share a name. Later nodes have no effect on earlier ones."""
    if len({node.spec.name for node in nodes}) < len(nodes):
        names = UniqueNames()
        for node in nodes:
            node.name = names.claim(node.spec.name)


def reachable(
    start: Iterable[GraphNode], onward: Callable[[GraphNode], Iterable[GraphNode]]
) -> Iterable[GraphNode]:
    """The `start` nodes, and every node reached from them by following `onward`."""
    seen = dict.fromkeys(start)
    stack = list(seen)
    while stack:
        for node in onward(stack.pop()):
            if node not in seen:
                seen[node] = None
                stack.append(node)
    return seen
