"""Nodes with one child."""

from typing import Any

from frameweave.frames import ErrorInfo
from frameweave.frames.checks import check_count, check_seconds

from .leaves import Predicate, check_predicate, is_true
from .node import FAILURE, RUNNING, SUCCESS, Node, Slot, Status


async def tick_child(slot: Slot, board: Any) -> Status:
    """Tick the only child, copy its error to `slot`, and return its status."""
    (child,) = slot.children
    status = await child.tick(board)
    slot.error = child.error
    return status


class Inverter(Node):
    """Succeeds when its child fails, and fails when it succeeds."""

    kind = "inverter"

    def __init__(self, child: Node, *, name: str | None = None) -> None:
        super().__init__(child, name=name)

    async def tick(self, slot: Slot) -> Status:
        status = await tick_child(slot, slot.board)
        if status is SUCCESS:
            return slot.fail(because=f"failed, as {self.children[0].name!r} succeeded")
        return SUCCESS if status is FAILURE else RUNNING


class Retry(Node):
    """Restarts its child when it fails, at the next tick. Fails once the attempts are used up.

    Raises `UsageError` if `attempts` is below 1 or `delay` is negative.

    Args:
        attempts: how many runs of the child may fail, the first included. None sets no limit.
        delay: seconds to wait between attempts.
    """

    kind = "retry"

    def __init__(
        self, child: Node, *, attempts: int | None = 3, delay: float = 0, name: str | None = None
    ) -> None:
        super().__init__(child, name=name)
        self.attempts = None if attempts is None else check_count("attempts", attempts)
        self.delay = check_seconds("delay", delay, zero=True)

    @property
    def endless(self) -> bool:
        """Whether there is no limit on attempts."""
        return self.attempts is None

    async def tick(self, slot: Slot) -> Status:
        if slot.work is not None and not slot.work.done:
            return RUNNING
        slot.work = None
        status = await tick_child(slot, slot.board)
        if status is not FAILURE:
            return status
        slot.count += 1
        if slot.count == self.attempts:
            return FAILURE
        if self.delay:
            slot.start_timer(self.delay)
        else:
            slot.run.wake()
        return RUNNING


class Repeat(Node):
    """Restarts its child when it succeeds, at the next tick. Fails when the child fails.

    Raises `UsageError` if `times` is below 1, and `WrongTypeError` unless `until` is a plain
    function.

    Args:
        times: succeed after this many successes.
        until: succeed once `until(board)` is true. It is checked after each success.
    """

    kind = "repeat"

    def __init__(
        self,
        child: Node,
        *,
        times: int | None = None,
        until: Predicate | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(child, name=name)
        self.times = None if times is None else check_count("times", times)
        self.until = None if until is None else check_predicate("until", until)

    @property
    def endless(self) -> bool:
        """Whether only a failure of the child ends the loop."""
        return self.times is None and self.until is None

    async def tick(self, slot: Slot) -> Status:
        status = await tick_child(slot, slot.board)
        if status is not SUCCESS:
            return status
        slot.count += 1
        if slot.count == self.times or (self.until and is_true(self.until, slot.board)):
            return SUCCESS
        slot.run.wake()
        return RUNNING


class Timeout(Node):
    """Halts its child and fails with the error `timeout` if it is still running after `seconds`.

    Raises `UsageError` unless `seconds` is positive.
    """

    kind = "timeout"

    def __init__(self, child: Node, seconds: float, *, name: str | None = None) -> None:
        super().__init__(child, name=name)
        self.seconds = check_seconds("seconds", seconds)

    async def tick(self, slot: Slot) -> Status:
        if slot.work is None:
            slot.start_timer(self.seconds)
        status = await tick_child(slot, slot.board)
        if status is RUNNING and slot.work is not None and slot.work.done:
            message = f"{slot.children[0].path} took more than {self.seconds:g} s"
            return slot.fail(ErrorInfo("timeout", message, retryable=True))
        return status


class Guard(Node):
    """Runs its child while `predicate(board)` is true, and otherwise halts it and fails.

    The predicate is checked at each tick. Raises `WrongTypeError` unless it is a plain function.
    """

    kind = "guard"

    def __init__(self, predicate: Predicate, child: Node, *, name: str | None = None) -> None:
        self.predicate = check_predicate("predicate", predicate)
        super().__init__(child, name=name)

    async def tick(self, slot: Slot) -> Status:
        if not is_true(self.predicate, slot.board):
            return slot.fail(because="does not hold")
        return await tick_child(slot, slot.board)
