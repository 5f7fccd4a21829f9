"""Feedback loops, and knowing when one has come to rest."""

from collections.abc import Iterable, Sequence

from frameweave.frames import ProtocolError, Receiver, Sender, UsageError, WrongTypeError
from frameweave.frames.buffer import Buffer

from ..core.flow import Stage
from ..stages.branching import Condition, as_predicate
from .nodes import Link, Node, reach
from .specs import Operator, Source
from .worker import Ports, Worker


def feedback(sender: Sender, *, when: Condition, name: str | None = None) -> Stage:
    """Send the data frames that meet `when` back to a channel that is a source of this flow.

    The other frames go on. The channel ends by itself once no frame is left in the loop and none
    can enter: the loop's other sources have ended or, if it has none, `sender` has been closed.
    """
    if not isinstance(sender, Sender):
        raise WrongTypeError(f"feedback() takes a channel's sender, not {type(sender).__name__}")
    goes_back = as_predicate("when", when)
    back = sender._buffer

    async def run(ports: Ports) -> None:
        async for frame in ports.inlet:
            if frame.is_control or not goes_back(frame):
                await ports.emit(frame)
            elif back.ended and back.error is None:
                raise ProtocolError(
                    "a frame came back after its loop had ended: a stage in the loop holds frames "
                    "until its input ends, so give it a timeout or move it out of the loop"
                )
            elif not back.offer(frame):
                await back.put(frame)

    return Stage(Operator("feedback", name, run, subject=sender))


class Loop:
    """The part of a graph that frames sent back to one channel go round."""

    def __init__(self, sender: Sender, entry: Node, exits: Sequence[Node]) -> None:
        self._sender = sender
        self._entry = entry
        self._exits = exits
        self._inside: list[Worker] = []
        self._outside: list[Worker] = []
        for node in exits:
            Link(node, entry, sender._buffer, back=True)

    def watch(self) -> None:
        """From now on, check for rest each time one of the loop's tasks stops to wait."""
        upstream = _workers(reach(self._exits, lambda node: (k.source for k in node.inputs)))
        downstream = _workers(reach([self._entry], lambda node: (k.target for k in node.outputs)))
        self._inside = [worker for worker in upstream if worker in downstream]
        self._outside = [worker for worker in upstream if worker not in downstream]
        for worker in upstream:
            for meter in (worker.chain, worker.chain.head.meter):
                meter.on_rest = (*(meter.on_rest or ()), self._end_if_at_rest)
        back = self._sender._buffer
        if back.error is None:
            back.ended = False  # A close before the run means only that no more come from outside.
        self._sender._on_close = self._end_if_at_rest

    def _end_if_at_rest(self) -> None:
        back = self._sender._buffer
        if back.ended or not (self._outside or self._sender._closed):
            return
        if all(worker.phase != "running" for worker in self._outside) and all(
            _at_rest(worker) for worker in self._inside
        ):
            back.end()


def find_loops(nodes: Sequence[Node]) -> list[Loop]:
    """Add the back edges to a graph."""
    exits: dict[Sender, list[Node]] = {}
    for node in nodes:
        if isinstance(node.part, Operator) and isinstance(node.part.subject, Sender):
            exits.setdefault(node.part.subject, []).append(node)
    entries = {_channel_of(node): node for node in nodes} if exits else {}
    for sender, (node, *_) in exits.items():
        if sender._buffer not in entries:
            raise UsageError(
                f"{node.name!r} (made at {node.part.origin}) sends to a channel that this flow "
                "does not read: add source(receiver) to it, with join()"
            )
    return [Loop(sender, entries[sender._buffer], ends) for sender, ends in exits.items()]


def _channel_of(node: Node) -> Buffer | None:
    if isinstance(node.part, Source) and isinstance(node.part.frames, Receiver):
        return node.part.frames._buffer
    return None


def _at_rest(worker: Worker) -> bool:
    if worker.phase != "running":
        return True
    head = worker.chain.head
    channel = _channel_of(head)
    inlets = worker.inlets if channel is None else [channel]
    waiting = inlets[0].handover.parked and not all(buffer.ended for buffer in inlets)
    busy = head.work or (head.holding is not None and head.holding())
    return bool(waiting) and not busy and not any(buffer.frames for buffer in inlets)


def _workers(nodes: Iterable[Node]) -> dict[Worker, None]:
    return dict.fromkeys(node.worker for node in nodes if node.worker is not None)
