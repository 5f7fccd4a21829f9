"""What each task of a graph is doing, and whom it waits for.

Findings about stuck flows are read off this wait-for graph. It is built from state alone, never
from how long something has lasted, so it is right from the moment a flow stops.
"""

from collections.abc import AsyncIterable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from time import perf_counter

from frameweave.frames.buffer import SLICE, Buffer

from ..engine.graph import Graph
from ..engine.nodes import GraphNode
from ..engine.specs import SourceSpec
from ..engine.worker import ChainWorker
from ..runtime.tasks import Meter
from .stacks import Stacks

_LOOP_PASS = 0.02
"""Seconds within which a task that is ready to run gets its next turn."""


@dataclass(slots=True, eq=False)
class Actor:
    """A worker with the nodes fused into it, or the host's code that reads an output.

    Any one of `waits_for` can let it go on. If there are none, it needs nobody in the graph.
    `full` is the buffer in which it waits for room.
    """

    nodes: list[GraphNode]
    inlets: list[Buffer]
    worker: ChainWorker | None = None
    state: str = "ready"
    waits_for: "list[Actor]" = field(default_factory=list)
    full: Buffer | None = None

    @property
    def head(self) -> GraphNode:
        return self.nodes[0]

    @property
    def backlog(self) -> int:
        return sum(len(buffer.frames) for buffer in self.inlets)

    @property
    def holds_up_a_writer(self) -> bool:
        return any(buffer.blocked for buffer in self.inlets)


def find_actors(graph: Graph) -> dict[GraphNode, Actor]:
    """The actor that each node belongs to."""
    graph.link()
    actors = [Actor(list(w.chain.members()), w.input_buffers, w) for w in graph.workers]
    actors += (Actor([node], [buffer]) for node, buffer in graph.readers)
    by_node = {node: actor for actor in actors for node in actor.nodes}
    reader_of = {buffer: actor for actor in actors for buffer in actor.inlets}
    sending = {task: buffer for buffer in reader_of if jammed(buffer) for task in buffer.senders}
    for actor in actors:
        worker = actor.worker
        actor.full = _waits_for_room(actor, sending)
        if worker is not None and worker.phase != "running":
            actor.state = worker.phase
        elif actor.full is not None:
            actor.state, actor.waits_for = "blocked", [reader_of[actor.full]]
        elif (needed := _needed_input(actor)) is not None:
            actor.state, actor.waits_for = "idle", [by_node[needed]]
        else:
            actor.state = _reader_state(actor) if worker is None else _worker_state(actor, worker)
            if actor.state == "idle" and _starved(actor):
                links = (k for k in actor.head.inputs if k.buffer and not k.buffer.ended)
                actor.waits_for = [by_node[link.source] for link in links]
    return by_node


def jammed(buffer: Buffer) -> bool:
    """Whether a writer is waiting for room in this buffer."""
    return bool(buffer.blocked) and buffer.full and not buffer.detached


def gave_way(meter: Meter) -> bool:
    """Whether a task has just used up its time slice, and so is not waiting for anything."""
    return meter.last > SLICE and perf_counter() - meter.due < 2 * meter.last + _LOOP_PASS


def starts(node: GraphNode) -> list[float]:
    """When each frame or call that a node is working on came, on the loop's clock."""
    if node.dispatcher is not None:
        return [call.received for call in node.dispatcher.calls.values()]
    return list(node.work.values())


def waiting_at(actor: Actor) -> str | None:
    """The line of the user's code that a busy actor is at. A duplex's calls have their own."""
    head = actor.head
    if head.dispatcher is not None:
        return None
    tasks = dict.fromkeys(_tasks(head, actor.worker))
    # Work that is keyed by its task tells which of them has been at it for longest.
    oldest_first = chain((key for key in head.work if key in tasks), tasks)
    return Stacks(head.spec.origin).of_first(oldest_first).line


def _waits_for_room(actor: Actor, sending: dict[object, Buffer]) -> Buffer | None:
    head = actor.head
    for link in actor.nodes[-1].outputs:
        if link.buffer and not link.back and jammed(link.buffer):
            return link.buffer
    for link in head.outputs:
        # The channel's other writers are its senders, and other feedback stages.
        if link.back and link.buffer and jammed(link.buffer):
            others = len(link.buffer.senders)
            if link.buffer.blocked > others and not actor.inlets[0].readers:
                return link.buffer
    if sending:
        channels = [sending[task] for task in _tasks(head, actor.worker) if task in sending]
        if channels and len(channels) >= _running(head):
            return channels[0]
    return None


def _needed_input(actor: Actor) -> GraphNode | None:
    """The node that a zip waits for, however many frames its other inputs have."""
    head = actor.head
    needed = head.needs() if head.needs is not None else None
    if needed is None or needed.ended or not needed.readers:
        return None
    return next(link.source for link in head.inputs if link.buffer is needed)


def _tasks(node: GraphNode, worker: ChainWorker | None) -> Iterator[object]:
    """The tasks in which a node runs the host's code."""
    if node.reading is not None:
        yield node.reading.task
    elif node.dispatcher is not None:
        calls = node.dispatcher.calls.values()
        yield from (call.task.native for call in calls if call.task)
    elif worker is not None and worker.phase == "running":
        yield worker.task.native
        yield from (task.native for task in (node.tasks.running if node.tasks else ()))


def _running(node: GraphNode) -> int:
    return len(node.work) if node.dispatcher is None else node.dispatcher.running


def _reader_state(actor: Actor) -> str:
    reading, buffer = actor.head.reading, actor.inlets[0]
    if reading is None:
        return "ready"
    if buffer.frames:
        return "busy"
    return "finished" if buffer.detached else "idle"


def _worker_state(actor: Actor, worker: ChainWorker) -> str:
    head = actor.head
    if actor.backlog or starts(head) or any(buffer.blocked for buffer in worker.chain.buffers):
        return "busy"
    if isinstance(head.spec, SourceSpec) and not actor.inlets:
        frames = head.spec.frames
        never_waits = isinstance(frames, Iterable) and not isinstance(frames, AsyncIterable)
        return "busy" if never_waits or gave_way(worker.chain) else "idle"
    return "idle"


def _starved(actor: Actor) -> bool:
    """Whether only a frame from upstream can make an idle actor do anything."""
    head = actor.head
    if head.reading is not None:
        return bool(head.reading.waiting) or head.reading.gave_up
    if isinstance(head.spec, SourceSpec) or (head.holding is not None and head.holding()):
        return False
    return bool(actor.inlets[0].readers)
