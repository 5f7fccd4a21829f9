"""Follows calls from one scan to the next, to report each stuck one once."""

from collections.abc import Container, Iterable, Iterator
from contextvars import ContextVar

from ..runtime.pending_call import PendingCall
from .calls import CallTree, Cause, moved_at
from .causes import advice, blame
from .render.records import Finding

_NEVER = float("-inf")


class StuckCalls:
    """A watchdog's memory of calls. It holds none for longer than from one round to the next.

    A call is stuck if neither it nor any call below it has sent an interim frame since `cutoff`.
    Only the end of a chain of stuck calls is reported.
    """

    def __init__(self) -> None:
        self._cutoff = self._long_cutoff = _NEVER
        # When a call or one below it last sent a frame, or was seen waiting through no fault
        # of its own: in a queue that moves, or for a call that takes the blame.
        self._heard: dict[PendingCall, float] = {}
        self._heard_before: dict[PendingCall, float] = {}
        # What each call was reported for, and when it had last moved by then.
        self._reported: dict[PendingCall, tuple[str, float]] = {}
        self._reported_before: dict[PendingCall, tuple[str, float]] = {}
        self._shortages: set[object] = set()
        self._shortages_before: set[object] = set()

    def begin_round(self, cutoff: float, long_cutoff: float) -> None:
        """Set the times for the next scan.

        A call that waits for a younger one has until `long_cutoff`. By then the younger one is
        stuck and takes the blame, unless the call keeps making new ones.
        """
        self._cutoff, self._long_cutoff = cutoff, long_cutoff
        self._heard_before, self._heard = self._heard, {}
        self._reported_before, self._reported = self._reported, {}
        self._shortages_before, self._shortages = self._shortages, set()

    def new_stalls(self, tree: CallTree, held_up: Container[str]) -> list[Finding]:
        """One finding for each cause that has calls which were not stuck in the last round.

        `held_up` has the stages that are waiting for room in their flow.
        """
        groups: dict[object, list[Cause]] = {}
        for end in sorted(self._stuck_ends(tree), key=moved_at):
            cause = tree.cause(end)
            call = cause.call
            group: object = cause.kind, tree.node(call), tree.name(call), cause.place.line
            if cause.kind in ("thread", "slot"):
                # However many calls come to wait for it, it is one shortage.
                group = cause.kind, tree.owners[call].shared
                self._shortages.add(group)
            # A flow's stages and a connection's one reader are watched as nodes.
            waits_for_node = (cause.kind == "caller" and tree.is_shared_outbox(call)) or (
                cause.place.sending and tree.node(call) in held_up
            )
            is_new = self._is_new(end, cause.kind, tree.now)
            if is_new and not waits_for_node and group not in self._shortages_before:
                groups.setdefault(group, []).append(cause)
        return [blame("stall", tree, alike, advice(tree, alike[0])) for alike in groups.values()]

    def _is_new(self, end: PendingCall, kind: str, now: float) -> bool:
        if end not in self._reported:
            self._reported[end] = kind, moved_at(end)
            return True
        if self._reported[end][0] not in (kind, "handler"):
            # It has got its thread, or its reader is back, so its own time starts now.
            del self._reported[end]
            self._heard[end] = now
        return False

    def _stuck_ends(self, tree: CallTree) -> Iterator[PendingCall]:
        calls = list(tree.roots)
        for call in calls:
            calls += tree.awaited.get(call, ())
        stuck: set[PendingCall] = set()
        for call in reversed(calls):  # Children first.
            moved, awaited = moved_at(call), tree.awaited.get(call, ())
            if (report := self._reported_before.get(call)) and report[1] == moved:
                self._reported[call] = report
            in_line = call.task is None and tree.owners[call].shared in tree.moving_queues
            excused = in_line or not stuck.isdisjoint(awaited)
            heard = self._heard[call] = tree.now if excused else self._last_heard(call, awaited)
            if max(heard, moved) <= (self._long_cutoff if awaited else self._cutoff):
                stuck.add(call)
                yield call

    def _last_heard(self, call: PendingCall, awaited: Iterable[PendingCall]) -> float:
        own = _NEVER if call.last_interim is None else call.last_interim
        return max(
            own, self._heard_before.get(call, _NEVER), *map(self._heard.__getitem__, awaited)
        )


WATCHING: ContextVar[StuckCalls | None] = ContextVar("frameweave.watching", default=None)
"""Set while a watchdog scans. Its target is anything with a `scan` that takes no arguments."""
