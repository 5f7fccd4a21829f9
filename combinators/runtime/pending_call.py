"""The state of one call, from its request to its final reply."""

from collections.abc import Awaitable, Callable
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any

import anyio

from frameweave.frames import Reply, Request
from frameweave.frames.buffer import Buffer
from frameweave.frames.waiting import Wakeup

from .details import Details
from .tasks import Task, Timer

OnProgress = Callable[[Any], object]


@dataclass(slots=True, eq=False, repr=False)
class PendingCall:
    """The record that the dispatcher, scans and telemetry share. A handler gets a `Call` instead.

    `recipient` is an event that is set once there is a reply, or a buffer that gets every frame the
    call sends. A forwarded call has no ticks of its own, and waits on `outer_tick` instead. Times
    are on the event loop's clock.
    """

    request: Request[Any]
    recipient: Wakeup | anyio.Event | Buffer
    on_progress: OnProgress | None = None
    outer_tick: Callable[[], Awaitable[None]] | None = None
    context: Context = field(default_factory=copy_context)
    received: float = 0.0
    deadline: float | None = None
    reply: Reply[Any] | None = None
    task: Task | None = None
    timers: tuple[Timer, ...] = ()
    progress_error: Exception | None = None
    ticks: int = 0
    ticked: anyio.Event | None = None
    details: Details | None = None

    def remaining(self, now: float) -> float | None:
        """Seconds until the deadline, never negative, or None if there is no deadline."""
        return None if self.deadline is None else max(0.0, self.deadline - now)

    def add_ticks(self, count: int) -> None:
        """Count ticks, and wake the handler if it is waiting for one."""
        self.ticks += count
        if self.ticked is not None:
            self.ticked.set()
