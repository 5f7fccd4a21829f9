"""The state of one call, from its request to its final reply."""

from collections.abc import Awaitable, Callable
from contextvars import copy_context
from typing import Any

import anyio

from frameweave.frames import Reply, Request
from frameweave.frames.buffer import Buffer
from frameweave.frames.waiting import Wakeup

from .details import Details
from .tasks import Task, Timer

OnProgress = Callable[[Any], object]


class PendingCall:
    """The record that the dispatcher, scans and telemetry share. A handler gets a `Call` instead.

    `recipient` is an event that is set once there is a reply, or a buffer that gets every frame the
    call sends. A forwarded call has no ticks of its own, and waits on `outer_tick` instead. Times
    are on the event loop's clock.
    """

    __slots__ = (
        "context", "deadline", "details", "on_progress", "outer_tick", "progress_error", "received",
        "recipient", "reply", "request", "task", "ticked", "ticks", "timers",
    )  # fmt: skip

    def __init__(
        self,
        request: Request[Any],
        recipient: Wakeup | anyio.Event | Buffer,
        on_progress: OnProgress | None = None,
        outer_tick: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.request = request
        self.recipient = recipient
        self.on_progress = on_progress
        self.outer_tick = outer_tick
        self.context = copy_context()
        self.received = 0.0
        self.deadline: float | None = None
        self.reply: Reply[Any] | None = None
        self.task: Task | None = None
        self.timers: tuple[Timer, ...] = ()
        self.progress_error: Exception | None = None
        self.ticks = 0
        self.ticked: anyio.Event | None = None
        self.details: Details | None = None

    def remaining(self, now: float) -> float | None:
        """Seconds until the deadline, never negative, or None if there is no deadline."""
        return None if self.deadline is None else max(0.0, self.deadline - now)

    def add_ticks(self, count: int) -> None:
        """Count ticks, and wake the handler if it is waiting for one."""
        self.ticks += count
        if self.ticked is not None:
            self.ticked.set()
