"""The state of one call, from its request to its final reply, and its place in the call tree."""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, Protocol

import anyio
from msgspec.structs import replace

from frameweave.frames import ErrorInfo, Reply, Request
from frameweave.frames.buffer import Buffer
from frameweave.frames.waiting import Wakeup

from .accounts import Account
from .details import Details
from .tasks import Task, Timer, on_asyncio

OnProgress = Callable[[Any], object]

CURRENT_CALL: ContextVar["PendingCall | None"] = ContextVar("frameweave.call", default=None)
"""The call whose handler is running. The tasks and threads that a handler starts inherit it."""


class CallOwner(Protocol):
    """The dispatcher that admitted a call."""

    def stop(self, call: "PendingCall", error: ErrorInfo) -> None: ...


@dataclass(slots=True, eq=False, repr=False)
class PendingCall:
    """The record that the dispatcher, scans and telemetry share. A handler gets a `Call` instead.

    `recipient` is an event that is set once there is a reply, or a buffer that gets every frame the
    call sends. A forwarded call has no ticks of its own, and waits on `outer_tick` instead. Times
    are on the event loop's clock.

    Calls form a tree. A call stays in it until it has been answered and its handler has ended, so
    a cancelled call that is cleaning up is still its parent's child.
    """

    request: Request[Any]
    recipient: Wakeup | anyio.Event | Buffer
    on_progress: OnProgress | None = None
    outer_tick: Callable[[], Awaitable[None]] | None = None
    parent: "PendingCall | None" = field(default_factory=CURRENT_CALL.get)
    """The call whose handler made this one, directly or in a task or thread that it started."""
    children: "dict[PendingCall, CallOwner] | None" = None
    """The calls that this one has made, oldest first, each with its dispatcher.

    Those on another event loop, which a sync tool may run, are left out: it is not safe to stop or
    to inspect them from here. They still know their parent.
    """
    context: Context = field(default_factory=copy_context)
    reply_stream_id: str | None = None
    """The `stream_id` that the request was sent with. Its replies repeat it, for the caller."""
    received: float = 0.0
    started: float | None = None
    """When the call got a slot, or None while it is queued."""
    last_interim: float | None = None
    """When the handler, or that of a child that is over, last sent an interim frame."""
    deadline: float | None = None
    """The call's own deadline. `remaining` also counts those of its ancestors."""
    reply: Reply[Any] | None = None
    task: Task | None = None
    timers: tuple[Timer, ...] = ()
    progress_error: Exception | None = None
    ticks: int = 0
    ticked: anyio.Event | None = None
    details: Details | None = None
    host_context: Any = None
    """What the caller gave as `context=`, or else the parent's."""
    account: Account | None = None
    """What a `ModelCall` has spent, once it has started."""

    @property
    def stream_id(self) -> str | None:
        """The conversation that the call belongs to: its own, or else its parent's."""
        return self.request.stream_id

    def lineage(self) -> Iterator["PendingCall"]:
        """This call, then its parent, and so on up to the root."""
        call: PendingCall | None = self
        while call is not None:
            yield call
            call = call.parent

    def join_tree(self, owner: CallOwner) -> None:
        """Become the parent's child. Whatever a call inherits, it inherits here."""
        parent = self.parent
        assert parent is not None
        if parent.task is None or parent.task.done:
            # A task that outlives the handler that started it may now serve other conversations.
            self.parent = None
            return
        if self.host_context is None:
            self.host_context = parent.host_context
        if self.request.stream_id is None and parent.request.stream_id is not None:
            self.request = replace(self.request, stream_id=parent.request.stream_id)
        if parent.task.in_this_thread:
            if parent.children is None:
                parent.children = {}
            parent.children[self] = owner
        elif not on_asyncio():
            self.parent = (
                None  # trio's clock has an origin of its own, so deadlines would be wrong.
            )

    def leave_tree(self) -> None:
        """Unlink a call that is over. If it was stopped, so are the calls that it leaves behind.

        The calls that a handler was awaiting have been cancelled with it by now. Stopping them
        sooner would hand a reply to code that is about to be cancelled, and it might act on it.
        """
        parent, self.parent = self.parent, None
        if parent is not None and parent.children is not None:
            parent.children.pop(self, None)
            if self.last_interim is not None:
                parent.last_interim = max(self.last_interim, parent.last_interim or 0)
        children, self.children = self.children, None
        if not children:
            return
        for child in children:
            child.parent = None
        stopped = self.task is not None and self.task.stopping
        if stopped and self.reply is not None and self.reply.error is not None:
            for child, owner in children.items():
                owner.stop(child, self.reply.error)

    def charge_unfinished(self) -> None:
        """Charge for the answers being written at or below this call, which is being stopped."""
        if self.account is not None and self.account.on_cut_off is not None:
            self.account.on_cut_off()
        for child in self.children or ():
            child.charge_unfinished()

    def remaining(self, now: float) -> float | None:
        """Seconds until this call or an ancestor times out, never negative. None for no limit."""
        deadline, above = self.deadline, self.parent
        # What an answered call does to clean up is limited by its grace period instead.
        while above is not None and above.reply is None:
            if above.deadline is not None and (deadline is None or above.deadline < deadline):
                deadline = above.deadline
            above = above.parent
        return None if deadline is None else max(0.0, deadline - now)

    def add_ticks(self, count: int) -> None:
        """Count ticks, and wake the handler if it is waiting for one."""
        self.ticks += count
        if self.ticked is not None:
            self.ticked.set()
