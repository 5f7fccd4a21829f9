"""Finds the cycles in a wait-for graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..engine.nodes import GraphNode
from .render.formatting import listing, made
from .render.records import Finding
from .waits import Actor, jammed


def find_deadlocks(actors: Sequence[Actor]) -> tuple[list[Finding], set[Actor]]:
    """Return one finding for each deadlock, and the actors that are in or waiting for one."""
    unread = _unread(actors)
    stuck = _stuck(actors, unread)
    # Each stuck actor leads, one wait after another, to a cycle or to an unread output.
    next_actor = {actor: actor.waits_for[0] for actor in stuck if actor not in unread}
    leads_to: dict[Actor, Actor] = {actor: actor for actor in unread}
    findings: dict[Actor, Finding] = {}
    for start in stuck:
        path: dict[Actor, int] = {}
        actor = start
        while actor not in leads_to and actor not in path:
            path[actor] = len(path)
            actor = next_actor[actor]
        if actor in path:
            findings[actor] = _cycle_finding(list(path)[path[actor] :])
        end = leads_to.get(actor, actor)
        leads_to.update(dict.fromkeys(path, end))
        if end in unread and end not in findings and _leaves_unread(start, end):
            findings[end] = _unread_output_finding(list(_walk(start, next_actor)))
    return list(findings.values()), {actor for actor in stuck if leads_to[actor] in findings}


def _unread(actors: Sequence[Actor]) -> set[Actor]:
    """The readers that a writer waits for, and that are doing something other than reading."""
    return {
        actor
        for actor in actors
        if (reading := actor.head.reading) is not None
        if jammed(actor.inlets[0]) and not reading.waiting and not actor.waits_for
    }


def _stuck(actors: Sequence[Actor], unread: set[Actor]) -> list[Actor]:
    """The actors that can never continue, unless an unread output is read."""
    waiters = defaultdict(list)
    for actor in actors:
        for other in actor.waits_for:
            waiters[other].append(actor)
    stack = [actor for actor in actors if not actor.waits_for and actor not in unread]
    free = set(stack)
    while stack:
        for actor in waiters[stack.pop()]:
            if actor not in free:
                free.add(actor)
                stack.append(actor)
    return [actor for actor in actors if actor not in free]


def _leaves_unread(waiter: Actor, unread: Actor) -> bool:
    """Whether nobody is left to read `unread` while this reader waits for another output."""
    waiting, neglected = waiter.head.reading, unread.head.reading
    if waiting is None or neglected is None or waiter.state != "idle":
        return False
    return not unread.inlets[0].taken or neglected.task is waiting.task


def _walk(actor: Actor, next_actor: dict[Actor, Actor]) -> Iterator[Actor]:
    yield actor
    while actor in next_actor:
        yield (actor := next_actor[actor])


def _unread_output_finding(path: Sequence[Actor]) -> Finding:
    waiter, unread = path[0].head, path[-1].head
    fork = next(actor for actor in path if actor.full is not None).nodes[-1]
    names = [unread.name, waiter.name, *(actor.nodes[-1].name for actor in path[1:-1])]
    return Finding(
        "deadlock",
        tuple(names),
        f"{waiter.name!r} waits for a frame, but {made(fork.name, fork.spec.origin)} waits for "
        f"room on the way to {unread.name!r}, which no other task is reading "
        f"({_cycle_text(names)}). Read each output in a task of its own, close the one you do not "
        "need, or let its branch drop frames with overflow=.",
    )


def _cycle_finding(cycle: Sequence[Actor]) -> Finding:
    nodes = [node for actor in cycle for node in actor.nodes]
    if zipper := next((a.head for a in cycle if a.head.needs and a.full is None), None):
        return _uneven_finding(zipper, nodes)
    # The one to change is the one that sends frames back to a source.
    sender = next(
        (actor.head for actor in cycle if actor.waits_for[0].head.spec.kind == "source"), nodes[0]
    )
    first = nodes.index(sender)
    names = [node.name for node in nodes[first:] + nodes[:first]]
    advice = "Give the channel more capacity or an overflow policy, or let fewer frames in."
    if sender.reading is not None:
        advice = "Send in one task and read in another."
    return Finding(
        "deadlock",
        tuple(names),
        f"{made(sender.name, sender.spec.origin)} waits to send to a full channel, which cannot "
        f"empty until {sender.name!r} itself goes on ({_cycle_text(names)}). {advice}",
    )


def _uneven_finding(zipper: GraphNode, nodes: list[GraphNode]) -> Finding:
    first = nodes.index(zipper)
    names = [node.name for node in nodes[first:] + nodes[:first]]
    return Finding(
        "deadlock",
        tuple(names),
        f"{made(zipper.name, zipper.spec.origin)} waits for a frame from one input, which cannot "
        f"come while another is full ({_cycle_text(names)}). Have each branch give one frame for "
        "each that it gets, or use join() or combine_latest().",
    )


def _cycle_text(names: Sequence[str]) -> str:
    return f"{listing([repr(name) for name in names], ' -> ')} -> {names[0]!r}"
