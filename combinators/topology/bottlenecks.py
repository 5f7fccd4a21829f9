"""Finds the node that the others wait for.

The suspects are the nodes with work in flight. In a stalled flow that is enough. In a moving one,
fast stages are sometimes busy too, so suspects are then ranked by their time per frame.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import perf_counter

from frameweave.frames.buffer import Buffer

from ..engine.nodes import GraphNode
from ..engine.specs import FusedSpec
from ..engine.worker import TaskSpec
from .render.formatting import count, duration, made
from .render.records import Finding
from .waits import Actor, gave_way, starts, waiting_at

SLOW = 0.0005
"""Seconds per frame below which timings are noise: one busy event loop iteration takes as long."""

ABANDONED = 1.0
"""Seconds after which a reader with frames waiting has stopped, even if it holds nobody up yet."""

# Work this old, and this many times older than the mean, is stuck however slow another stage is.
_OVERDUE = 0.025
_OVERDUE_FACTOR = 10

# However many calls share an overdue wait, a stage this many times quicker is not blamed too.
_SHARED = 4

# A stage that blocks the event loop inflates the others' timings, so its own count for more.
_HOLDING_WEIGHT = 8

_CHECK = "Check what it awaits, and give that a timeout."

Blame = Callable[[GraphNode], Finding]


@dataclass(slots=True)
class _Suspect:
    node: GraphNode
    actor: Actor
    age: float
    mean: float
    cost: float

    @property
    def pressure(self) -> int:
        return 2 if self.actor.holds_up_a_writer else 1 if self.actor.backlog else 0

    @property
    def overdue(self) -> bool:
        return self.age >= max(_OVERDUE, _OVERDUE_FACTOR * self.mean)


def find_bottlenecks(actors: Iterable[Actor], now: float, blame_duplex: Blame) -> list[Finding]:
    """Return a finding for each bottleneck, slowest first.

    `blame_duplex` builds the finding for a duplex, since the cause may be another that it uses.
    """
    suspects = [suspect for actor in actors for suspect in _suspects(actor, now)]
    return [
        blame_duplex(suspect.node) if suspect.node.dispatcher else _finding(suspect)
        for suspect in sorted(_culprits(suspects), key=lambda suspect: -suspect.cost)
    ]


def _culprits(suspects: list[_Suspect]) -> list[_Suspect]:
    # A slow stage may be blocked or starved for an instant. It stays a suspect only if those at
    # work are too quick to explain that.
    busy = [suspect for suspect in suspects if suspect.actor.state == "busy"]
    worst = max((max(suspect.cost, suspect.age) for suspect in busy), default=0)
    loaded = any(s.pressure == 2 or (s.pressure and s.mean >= SLOW) for s in busy)
    paused = ("blocked", "idle") if loaded else ("blocked",)
    suspects = busy + [
        suspect
        for suspect in suspects
        if suspect.actor.state in paused and max(suspect.mean, suspect.cost) > 1.5 * worst
    ]
    # A reader that holds nobody up is worth naming only when nothing else is.
    suspects = [s for s in suspects if s.node.reading is None or s.pressure == 2] or suspects
    if not suspects:
        return []
    worst = max(max(s.cost, s.age / _SHARED if s.overdue else 0) for s in suspects)
    if worst < SLOW:
        pressure = max(suspect.pressure for suspect in suspects)
        return [s for s in suspects if s.pressure == pressure or s.overdue]
    return [suspect for suspect in suspects if 2 * suspect.cost > worst or suspect.overdue]


def _suspects(actor: Actor, now: float) -> Iterator[_Suspect]:
    if actor.state not in ("busy", "blocked", "idle"):
        return
    head = actor.head
    if head.reading is not None:
        yield from _reader_suspects(actor, now)
        return
    steps = [
        _Suspect(node, actor, 0, mean, mean * _HOLDING_WEIGHT)
        for node in actor.nodes
        if isinstance(node.spec, FusedSpec) and (mean := _mean_seconds(node)) >= SLOW
    ]
    assert actor.worker is not None
    if actor.state == "idle":
        idle_for = perf_counter() - actor.worker.chain.due
        yield from (step for step in steps if idle_for < step.cost)
        return
    if not isinstance(head.spec, TaskSpec):
        yield from steps
        return
    # The steps behind an operator run only as often as it gives them a frame.
    wait = max(now - min(starts(head), default=now), _mean_seconds(head))
    yield from (step for step in steps if step.cost > 2 * wait)
    holds_loop = not steps and (gave_way(actor.worker.chain) or gave_way(head.meter))
    yield from _operator_suspects(actor, now, holds_loop=holds_loop)


def _operator_suspects(actor: Actor, now: float, *, holds_loop: bool) -> Iterator[_Suspect]:
    node, inlet = actor.head, actor.inlets[0]
    mean = _mean_seconds(node)
    pending = starts(node) if actor.state == "busy" else []
    if node.spec.kind == "stage":
        # A generator's times include its waits for room, so use them only if it had none.
        outlets = [link.buffer for link in actor.nodes[-1].outputs if link.buffer]
        if any(buffer.blocked for buffer in outlets):
            return
        if any(map(_has_been_full, outlets)):
            mean = 0
    if pending:
        age = now - min(pending)
        yield _Suspect(node, actor, age, mean, max(age, mean) / len(pending))
    elif mean >= SLOW and actor.backlog:
        weight = _HOLDING_WEIGHT if holds_loop else 1 / node.limit
        yield _Suspect(node, actor, 0, mean, mean * weight)
    elif actor.backlog and not (inlet.taken or inlet.readers) and _started(node):
        yield _Suspect(node, actor, 0, 0, 0)  # It has not got as far as reading.


def _reader_suspects(actor: Actor, now: float) -> Iterator[_Suspect]:
    node = actor.head
    assert node.reading is not None
    mean = _mean_seconds(node)
    age = 0 if node.reading.waiting else now - node.reading.since
    inlet = actor.inlets[0]
    stopped = not node.reading.waiting and inlet.full
    holds_up = actor.holds_up_a_writer and (stopped or mean >= SLOW)
    if actor.state == "busy" and (holds_up or age >= ABANDONED):
        yield _Suspect(node, actor, age, mean, max(age, mean))


def _mean_seconds(node: GraphNode) -> float:
    """Mean seconds per frame, leaving out the longest, which may be an outlier."""
    if node.samples < 2:
        return node.seconds_total
    return (node.seconds_total - node.longest) / (node.samples - 1)


def _has_been_full(buffer: Buffer) -> bool:
    """Whether a writer may have been waiting for room in it a moment ago."""
    depth = len(buffer.frames)
    if buffer.scale is not None and buffer.scale.refused:
        return True
    return depth >= max(1, buffer.capacity - 1) and buffer.taken + depth > buffer.capacity


def _started(node: GraphNode) -> bool:
    return node.tasks is not None and node.dispatcher is None


def _finding(suspect: _Suspect) -> Finding:
    node = suspect.node
    subject = made(node.name, node.spec.origin)
    fact, advice = _diagnosis(suspect)
    actor = suspect.actor
    line = waiting_at(actor) if node is actor.head and actor.state == "busy" else None
    where = f" It is at {line}." if line else ""
    message = f"{subject} {fact}{queue(actor)}.{where} {advice}"
    return Finding("bottleneck", (node.name,), message, waiting_at=line)


def _diagnosis(suspect: _Suspect) -> tuple[str, str]:
    node, age, mean = suspect.node, suspect.age, suspect.mean
    steady = mean >= SLOW and age < 2 * mean
    pace = f"takes {duration(mean)} a frame"
    if isinstance(node.spec, FusedSpec):
        return f"{pace} on the event loop", "Make it faster, or run it in a thread by map_async()."
    if node.reading is not None and steady:
        return pace, "Read faster, or let a buffer() in front of it drop frames."
    if node.reading is not None:
        return f"has not read for {duration(age)}", "Keep reading, or close the stream."
    if node.spec.kind == "throttle":
        return "is holding frames to its rate", "Raise the rate if that is too slow."
    inlet = suspect.actor.inlets[0]
    if node.spec.kind == "stage" and inlet.ended and not inlet.frames and not steady:
        return f"has had all its input, and has gone on for {duration(age)}", _CHECK
    if steady:
        more = ", or raise its concurrency" if node.spec.kind == "map_async" else ""
        return pace, f"Make it faster{more}."
    fact = f"has been on one frame for {duration(age)}" if node.work else "has not begun to read"
    return fact, _CHECK


def queue(actor: Actor) -> str:
    """A clause for a finding that says what is queued for an actor. Empty if nothing is."""
    if not actor.backlog:
        return ""
    feeders = (k.source.name for k in actor.head.inputs if k.buffer and k.buffer.blocked)
    feeder = next(feeders, None)
    held_up = "" if feeder is None else f" and {feeder!r} waiting for room"
    return f", with {count(actor.backlog, 'frame')} queued{held_up}"
