"""The tree of a scan's unanswered calls, and what each chain of waits in it ends in."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from operator import attrgetter
from typing import Literal, cast

from frameweave.frames import ToolCall
from frameweave.frames.buffer import Buffer

from ..runtime.dispatcher import Dispatcher, SharedDuplex
from ..runtime.pending_call import PendingCall
from .render.records import CallInfo
from .stacks import Place, Stacks
from .waits import jammed

MAX_CALLS = 1000
"""Calls that a scan lists. Findings and the watchdog consider all of them."""


@dataclass(slots=True)
class Cause:
    """What a chain of waits ends in.

    Attributes:
        kind: `handler` if `call` is at `place` of its own accord; `caller` if its caller does not
            take its frames; `thread` or `slot` if it is waiting for one of those.
        since: when the chain last moved.
    """

    kind: Literal["handler", "caller", "thread", "slot"]
    call: PendingCall
    since: float
    place: Place


def moved_at(call: PendingCall) -> float:
    """When a call arrived, started or sent an interim frame, whichever came last."""
    if call.last_interim is not None:
        return call.last_interim
    return call.received if call.started is None else call.started


class CallTree:
    """The calls of some dispatchers, and those that their handlers have made to any other.

    Building it takes a few steps for each call. A stack is read only for a call that is listed or
    blamed.
    """

    def __init__(self, nodes: Mapping[Dispatcher, str], now: float) -> None:
        self.now = now
        self.nodes = dict(nodes)
        """The node that shows each dispatcher. The builder adds those that are in `outside`."""
        self.owners = {call: owner for owner in nodes for call in owner.calls.values()}
        self.outside: list[PendingCall] = []
        """Calls on other connections, such as one that a tool has opened. Parents come first."""
        self.awaited: dict[PendingCall, list[PendingCall]] = {}
        """The calls that each call is waiting for, if it has any."""
        self._stacks: dict[str | None, Stacks] = {}
        self._places: dict[PendingCall, Place] = {}
        self._abandoned: dict[SharedDuplex, Place] = {}
        self._tools: dict[Dispatcher, frozenset[str]] = {}
        self._link()

    def _link(self) -> None:
        parents = [call for call in self.owners if call.children]
        for parent in parents:
            awaited = []
            for child, owner in (parent.children or {}).items():
                if child.reply is not None:
                    continue
                if child not in self.owners:
                    self.owners[child] = cast(Dispatcher, owner)
                    self.outside.append(child)
                    parents.append(child)
                # If the parent is not reading a call, that call waits for the parent.
                if not self._unread(child):
                    awaited.append(child)
            if awaited:
                self.awaited[parent] = awaited

    @cached_property
    def roots(self) -> list[PendingCall]:
        """The calls that no call in the tree has made."""
        return [call for call in self.owners if call.parent not in self.owners]

    @cached_property
    def ends(self) -> list[PendingCall]:
        """The last call of each chain of waits."""
        ends, calls = [], list(self.roots)
        for call in calls:
            if awaited := self.awaited.get(call):
                calls += awaited
            else:
                ends.append(call)
        return ends

    def ends_below(self, dispatcher: Dispatcher) -> Iterator[PendingCall]:
        """The last call of each chain of waits that goes through a dispatcher."""
        calls = list(dispatcher.calls.values())
        for call in calls:
            if awaited := self.awaited.get(call):
                calls += awaited
            else:
                yield call

    def cause(self, end: PendingCall) -> Cause:
        """Why the last call of a chain has not been answered."""
        since = moved_at(end)
        if end.task is None:
            return Cause("slot", end, since, self._abandoned_handler(end))
        place = self.place(end)
        if place.holders is not None:
            return Cause("thread", end, since, place)
        if place.hook_of in self.owners:
            return Cause("caller", place.hook_of, since, place)
        if place.sending or place.line is None:
            for call in end.lineage():
                if call in self.owners and _jammed(call):
                    return Cause("caller", call, since, Place())
        return Cause("handler", end, since, place)

    def place(self, call: PendingCall) -> Place:
        """Where a call's handler is."""
        if call.task is None:
            return Place()
        if (place := self._places.get(call)) is None:
            place = self._places[call] = self._stacks_for(call).of_task(call.task.native)
        return place

    def node(self, call: PendingCall) -> str:
        """The name of the node that has a call."""
        return self.nodes[self.owners[call]]

    def name(self, call: PendingCall) -> str:
        """The name of a call's tool, or else of its duplex."""
        request, owner = call.request, self.owners[call]
        return self.tool_name(owner, request.name if isinstance(request, ToolCall) else None)

    def tool_name(self, dispatcher: Dispatcher, wanted: object) -> str:
        """`wanted` if the duplex offers it, or else the duplex's name.

        Any other name is a frame's contents, which a scan must not hold.
        """
        if not isinstance(wanted, str):
            return dispatcher.duplex.name
        if dispatcher not in self._tools:
            self._tools[dispatcher] = frozenset()
            with suppress(Exception):  # A scan must work when the duplex does not.
                specs = dispatcher.duplex.describe(dispatcher.state).tools
                self._tools[dispatcher] = frozenset(spec.name for spec in specs)
        return wanted if wanted in self._tools[dispatcher] else dispatcher.duplex.name

    def listed(self) -> tuple[CallInfo, ...]:
        """The records of the oldest `MAX_CALLS` calls, oldest first."""
        # The sort is stable, and `owners` has a parent before a child that is as old.
        oldest = nsmallest(MAX_CALLS, self.owners, key=attrgetter("received"))
        return tuple(map(self._record, oldest))

    @cached_property
    def moving_queues(self) -> set[SharedDuplex]:
        """The duplexes with a slot that some running handler can still free.

        Any other has lost its slots to handlers that ignore their cancellation, or to calls that
        wait for a slot themselves.
        """
        queues = {owner.shared for owner in self.nodes if owner.queue}
        moving = {
            shared
            for shared in queues
            for user in shared.dispatchers
            if any(call.task and call not in self.owners for call in user.calls.values())
        }
        free: set[PendingCall] = set()
        calls = [call for call in self.owners if call.task and call not in self.awaited]
        queued = [call for call in self.ends if call.task is None]
        while True:
            for call in calls:
                if call in self.owners and call not in free:
                    free.add(call)
                    if call.task is not None:
                        moving.add(self.owners[call].shared)
                    if call.parent is not None:
                        calls.append(call.parent)
            calls = [c for c in queued if c not in free and self.owners[c].shared in moving]
            if not calls:
                return moving

    def is_shared_outbox(self, call: PendingCall) -> bool:
        """Whether a call's frames go where the other calls' do, and not to a reader of its own."""
        return call.recipient is self.owners[call].outbox

    def _unread(self, call: PendingCall) -> bool:
        return _jammed(call) and not self.is_shared_outbox(call)

    def _record(self, call: PendingCall) -> CallInfo:
        parent = call.parent if call.parent in self.owners else None
        stream_id = call.stream_id
        return CallInfo(
            str(call.request.call_id),
            None if parent is None else str(parent.request.call_id),
            self.node(call),
            self.name(call),
            None if stream_id is None else str(stream_id),
            self.now - call.received,
            self._state(call),
            self.place(call).line,
            None if parent is None else self.node(parent),
            self.now - moved_at(call),
        )

    def _state(self, call: PendingCall) -> str:
        if call.task is None:
            return "queued"
        if call in self.awaited:
            return "blocked" if self._unread(call) else "waiting"
        return {"handler": "running", "caller": "blocked"}.get(self.cause(call).kind, "queued")

    def _abandoned_handler(self, queued: PendingCall) -> Place:
        """Where a handler is that holds a slot though its call has been answered."""
        shared = self.owners[queued].shared
        if shared not in self._abandoned:
            tasks = (t.native for u in shared.dispatchers for t in u.tasks.running if t.cancelled)
            self._abandoned[shared] = self._stacks_for(queued).of_first(tasks)
        return self._abandoned[shared]

    def _stacks_for(self, call: PendingCall) -> Stacks:
        origin = self.owners[call].duplex.made_at
        if origin not in self._stacks:
            self._stacks[origin] = Stacks(origin)
        return self._stacks[origin]


def _jammed(call: PendingCall) -> bool:
    recipient = call.recipient
    return type(recipient) is Buffer and jammed(recipient)
