"""Ends a feedback loop once it is empty and nothing more can enter it."""

from collections.abc import Mapping, Sequence

from frameweave.frames import Sender, UsageError
from frameweave.frames.channel import buffer_of, intercept_close, is_closed

from .nodes import GraphNode, Link, channel_of, reachable
from .worker import ChainWorker, TaskSpec


class FeedbackCycle:
    """The part of a graph through which the frames sent back to one channel circulate."""

    def __init__(self, sender: Sender, entry: GraphNode, exits: Sequence[GraphNode]) -> None:
        self._sender = sender
        self._entry = entry
        self._exits = exits
        self._inside: list[ChainWorker] = []
        self._outside: list[ChainWorker] = []
        for node in exits:
            Link(node, entry, buffer_of(sender), back=True)

    def watch(self, worker_of: Mapping[GraphNode, ChainWorker]) -> None:
        """From now on, check whether the loop is empty each time one of its tasks suspends."""
        before = reachable(self._exits, lambda node: (k.source for k in node.inputs))
        after = reachable([self._entry], lambda node: (k.target for k in node.outputs))
        upstream = dict.fromkeys(worker_of[node] for node in before)
        downstream = {worker_of.get(node) for node in after}
        self._inside = [worker for worker in upstream if worker in downstream]
        self._outside = [worker for worker in upstream if worker not in downstream]
        for worker in upstream:
            for meter in (worker.chain, worker.chain.head.meter):
                meter.on_suspend = (*(meter.on_suspend or ()), self.end_if_empty)
        back = buffer_of(self._sender)
        if back.error is None:
            back.ended = False  # A close before the run means only that no more come from outside.
        intercept_close(self._sender, self.end_if_empty)

    def end_if_empty(self) -> None:
        """End the channel if no frame is left in the loop, and none can enter."""
        back = buffer_of(self._sender)
        if back.ended or not (self._outside or is_closed(self._sender)):
            return
        if all(worker.phase != "running" for worker in self._outside) and all(
            is_idle(worker) for worker in self._inside
        ):
            back.end()


def find_cycles(nodes: Sequence[GraphNode]) -> list[FeedbackCycle]:
    """Add the back edges to a graph, and return its cycles.

    Raises `UsageError` if a feedback stage writes to a channel that the graph does not read.
    """
    exits: dict[Sender, list[GraphNode]] = {}
    for node in nodes:
        if isinstance(node.spec, TaskSpec) and isinstance(node.spec.subject, Sender):
            exits.setdefault(node.spec.subject, []).append(node)
    entries = {channel_of(node): node for node in nodes} if exits else {}
    for sender, (node, *_) in exits.items():
        if buffer_of(sender) not in entries:
            raise UsageError(
                f"{node.name!r} (made at {node.spec.origin}) sends to a channel that this flow "
                "does not read: add source(receiver) to it, with join()"
            )
    return [
        FeedbackCycle(sender, entries[buffer_of(sender)], ends) for sender, ends in exits.items()
    ]


def is_idle(worker: ChainWorker) -> bool:
    """Whether it will give no frame until it gets one."""
    if worker.phase != "running":
        return True
    head = worker.chain.head
    inlets = worker.input_buffers
    waiting = inlets[0].readers and not all(buffer.ended for buffer in inlets)
    busy = head.work or (head.holding is not None and head.holding())
    stuck = head.needs is not None and head.needs() is not None
    return bool(waiting) and not busy and (stuck or not any(buffer.frames for buffer in inlets))
