"""`Node`, a stateless description, and `Slot`, which holds a node's state during one run."""

from __future__ import annotations

from collections.abc import Awaitable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Protocol

import anyio

from frameweave.combinators import Duplex
from frameweave.frames import ErrorInfo, UsageError, WrongTypeError

from .work import Work


class Status(StrEnum):
    """The state of a node. A tick gives `RUNNING`, `SUCCESS` or `FAILURE`."""

    IDLE = "idle"
    RUNNING = "running"
    SUCCESS = "success"
    FAILURE = "failure"
    HALTED = "halted"


IDLE, RUNNING, SUCCESS, FAILURE, HALTED = Status


class Node:
    """The base class of behaviour-tree nodes. It has no state, so trees and runs can share a node.

    Every node's constructor raises `WrongTypeError` for a child that is not a node, and
    `UsageError` for a `name` that is not a non-empty string.
    """

    kind: ClassVar[str] = "node"

    uses: tuple[Duplex, ...] = ()
    """The duplexes that this node calls. Its tree opens them."""

    def __init__(self, *children: Node, name: str | None = None) -> None:
        for child in children:
            if not isinstance(child, Node):
                raise WrongTypeError(
                    f"{type(self).__name__} takes nodes, not {type(child).__name__}: "
                    "wrap a function in Action or Condition, and a tree in Subtree"
                )
        if name is not None and not (isinstance(name, str) and name):
            raise UsageError(f"name must be some text, not {name!r}")
        self.children = children
        self.name = name or self.kind

    async def tick(self, slot: Slot) -> Status:
        """Advance as far as possible without waiting, and return the new status.

        If that is not `RUNNING`, the slot halts any children that are still running.
        """
        raise NotImplementedError

    def errors(self, blackboard: type | None) -> Iterator[str]:
        """Yield each reason why this node cannot run on a blackboard of that type."""
        yield from ()

    def warnings(self) -> Iterator[str]:
        """Yield a message for each setting that is valid but probably a mistake."""
        yield from ()

    def blackboard_below(self, blackboard: type | None) -> type | None:
        """Return the type of blackboard that the children get, or None if it is unknown."""
        return blackboard

    def named_children(self, path: str) -> Iterator[tuple[str, Node]]:
        """Yield each child with a unique path: the second `fetch` under a parent is `fetch#2`."""
        taken: set[str] = set()
        copies: dict[str, int] = {}
        for child in self.children:
            name = child.name
            while name in taken:
                copies[child.name] = copies.get(child.name, 1) + 1
                name = f"{child.name}#{copies[child.name]}"
            taken.add(name)
            yield f"{path}/{name}", child

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


class Scheduler(Protocol):
    """What a slot needs from the run that ticks it."""

    def wake(self) -> None:
        """Request another tick."""

    def schedule(self, awaitable: Awaitable[Any], name: str) -> Work:
        """Await this in a task that starts after the current tick."""

    def count_step(self) -> None:
        """Charge one leaf's start to the budget. Raises `CallError` if no steps are left."""

    def record_transition(self, slot: Slot) -> None:
        """Note that the slot's status has changed."""

    def annotate_error(self, slot: Slot, error: Exception) -> None:
        """Add the slot's path to an exception, unless a slot below it has done so."""


@dataclass(slots=True, eq=False, repr=False)
class Slot:
    """One node's state in one run. `count` and `work` are reset each time the node starts.

    `run` is also the `Run` that actions receive. `started` and `ended` count how often the node has
    started and finished, for scans.
    """

    node: Node
    path: str
    run: Scheduler
    children: list[Slot]
    status: Status = IDLE
    board: Any = None
    count: int = 0
    work: Work | None = None
    error: ErrorInfo | None = None
    started: int = 0
    ended: int = 0

    @property
    def entering(self) -> bool:
        """During a tick: whether the node is starting rather than resuming."""
        return self.status is not RUNNING

    async def tick(self, board: Any) -> Status:
        """Tick the node, and return its status. A finished node leaves nothing running below it.

        An exception from the node propagates, with a note that gives the node's path.
        """
        if self.entering:
            self._enter(board)
        try:
            status = await self.node.tick(self)
        except Exception as error:
            self.run.annotate_error(self, error)
            raise
        if status is not RUNNING:
            await self.halt_below()
            self.ended += 1
        self._set_status(status)
        return status

    def fail(self, error: ErrorInfo | None = None, *, because: str = "failed") -> Status:
        """Record why this node fails, and return `FAILURE`. The root's error becomes the run's."""
        self.error = error or ErrorInfo("failed", f"{self.path} {because}")
        return FAILURE

    def start(self, awaitable: Awaitable[Any]) -> None:
        """Await this in a task that starts after the current tick. Its end causes a tick."""
        self.work = self.run.schedule(awaitable, self.path)

    def start_timer(self, seconds: float) -> None:
        """Cause a tick `seconds` from now."""
        self.start(anyio.sleep_until(anyio.current_time() + seconds))

    async def halt_below(self, first: int = 0) -> None:
        """Halt this slot's work and its children from `first` on, and wait for their clean-up."""
        stopping: list[Work] = []
        self._cancel_running(stopping, first)
        for work in stopping:
            await work.join()

    def abandon(self) -> None:
        """Cancel this slot's work without waiting. Called when the run ends, possibly mid-tick."""
        if self.work is not None:
            self.work.cancel()
            self.work = None
        if self.status is RUNNING:
            self._set_status(HALTED)
        # Scans keep the last run's slots, which must not keep the caller's data alive.
        self.board = None

    def _cancel_running(self, stopping: list[Work], first: int = 0) -> None:
        for child in self.children[first:]:
            if child.status is RUNNING:
                child._cancel_running(stopping)
                child._set_status(HALTED)
        if self.work is not None:
            self.work.cancel()
            stopping.append(self.work)
            self.work = None

    def _enter(self, board: Any) -> None:
        if not self.children:
            self.run.count_step()
        self.board = board
        self.count = 0
        self.error = None
        self.started += 1
        self._reset_children()

    def _reset_children(self) -> None:
        for child in self.children:
            if child.status is not IDLE:
                child.status = IDLE
                child._reset_children()

    def _set_status(self, status: Status) -> None:
        if status is not RUNNING or self.status is not RUNNING:
            self.status = status
            self.run.record_transition(self)

    def walk(self) -> Iterator[Slot]:
        """Yield this slot and its descendants, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


def build_slots(node: Node, path: str, run: Scheduler) -> Slot:
    """Return an idle slot for `node`, with slots for all its descendants below it."""
    children = [build_slots(child, below, run) for below, child in node.named_children(path)]
    return Slot(node, path, run, children)
