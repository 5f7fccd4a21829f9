"""Puts the end of a chain of waits into words."""

from collections import Counter
from collections.abc import Sequence

from .calls import CallTree, Cause
from .render.formatting import conversation, count, duration, listing
from .render.records import Finding

CALLER = "caller"
"""The node that stands for all of a connection's callers."""


def at(line: str | None) -> str:
    """A clause that gives a line, if it is known."""
    return f", at {line}" if line else ""


def blame(kind: str, tree: CallTree, causes: Sequence[Cause], more: str) -> Finding:
    """A finding for calls that wait for the same thing, longest wait first. `more` ends it."""
    cause = causes[0]
    call = cause.call
    nodes: tuple[str, ...] = (tree.node(call),)
    if cause.kind == "caller":
        reader = tree.node(call.parent) if call.parent in tree.owners else CALLER
        nodes = (reader, *nodes)
    line = _holders(cause)[0][0][1] if cause.place.holders else cause.place.line
    ids = tuple(dict.fromkeys(str(each.call.request.call_id) for each in causes))
    return Finding(kind, nodes, f"{_fact(tree, cause)}{_others(causes)} {more}", ids, line)


def advice(tree: CallTree, cause: Cause) -> str:
    """What to do about a cause."""
    owner = tree.owners[cause.call]
    if cause.kind == "caller":
        return "Keep reading, or leave the call."
    if cause.kind == "thread":
        return "A thread cannot be cancelled: give what it waits for a timeout of its own."
    if cause.kind == "slot" and cause.place.line:
        return "Let the handler stop when it is cancelled."
    if cause.kind == "slot":
        return f"Raise max_concurrency={owner.duplex.max_concurrency}."
    return "Check what its handler awaits, and give it a timeout."


def _fact(tree: CallTree, cause: Cause) -> str:
    call, place = cause.call, cause.place
    name, waited = tree.name(call), duration(tree.now - cause.since)
    who = "A call" if call.stream_id is None else conversation(call.stream_id)
    if cause.kind == "caller":
        hook = f" Its on_progress is at {place.line}." if place.line else ""
        return f"{who}'s caller is not reading, so {name!r} has waited {waited} to send.{hook}"
    if cause.kind == "thread":
        held = [f"{n:,} by {tool!r}{at(line)}" for (tool, line), n in _holders(cause)]
        return f"{who} has waited {waited} for a thread. All are held: {listing(held, '; ')}."
    if cause.kind == "slot":
        held_by = f", where a cancelled handler holds one{at(place.line)}" if place.line else ""
        return f"{who} has waited {waited} for a slot in {tree.node(call)!r}{held_by}."
    if call.stream_id is None:
        return f"{name!r} has not moved for {waited} on a call{at(place.line)}."
    return f"{who} has waited {waited} in {name!r}{at(place.line)}."


def _holders(cause: Cause) -> list[tuple[tuple[str, str | None], int]]:
    return Counter((tool, place.line) for tool, place in cause.place.holders or ()).most_common()


def _others(causes: Sequence[Cause]) -> str:
    calls = list(dict.fromkeys(cause.call for cause in causes))[1:]
    if not calls:
        return ""
    streams = dict.fromkeys(conversation(c.stream_id) for c in calls if c.stream_id is not None)
    named = f" ({listing(list(streams))})" if streams else ""
    return f" The same goes for {count(len(calls), 'more call')}{named}."
