"""A node, which is an inert description, and the slot that holds its state during one run."""

from __future__ import annotations

from collections.abc import Awaitable, Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar

import anyio

from frameweave.combinators import Duplex
from frameweave.frames import ErrorInfo, UsageError, WrongTypeError

if TYPE_CHECKING:
    from .run import Run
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
    """A part of a behaviour tree. It holds no state, so many trees and runs can share it."""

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
        """Advance as far as possible without waiting. Children left running are halted for you."""
        raise NotImplementedError

    def errors(self, blackboard: type | None) -> Iterator[str]:
        """Why this node cannot run on a blackboard of that type."""
        yield from ()

    def warnings(self) -> Iterator[str]:
        """What is allowed here, but seldom meant."""
        yield from ()

    def blackboard_below(self, blackboard: type | None) -> type | None:
        """The type of blackboard that the children get, if it is known."""
        return blackboard

    def named_children(self, path: str) -> Iterator[tuple[str, Node]]:
        """Each child with a path of its own: the second `fetch` under one parent is `fetch#2`."""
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


class Slot:
    """One node's state in one run. `count` and `work` start afresh each time it is entered."""

    __slots__ = (
        "board",
        "children",
        "count",
        "ended",
        "error",
        "node",
        "path",
        "run",
        "started",
        "status",
        "work",
    )

    def __init__(self, node: Node, path: str, run: Run) -> None:
        self.node = node
        self.path = path
        self.run = run
        self.children = [Slot(child, below, run) for below, child in node.named_children(path)]
        self.status = IDLE
        self.board: Any = None
        self.count = 0
        self.work: Work | None = None
        self.error: ErrorInfo | None = None
        self.started = self.ended = 0

    @property
    def entering(self) -> bool:
        """During a tick: whether the node is starting, rather than carrying on."""
        return self.status is not RUNNING

    async def tick(self, board: Any) -> Status:
        if self.entering:
            self._enter(board)
        try:
            status = await self.node.tick(self)
        except Exception as error:
            self.run._blame(self, error)
            raise
        if status is not RUNNING:
            await self.halt_below()
            self.ended += 1
        self._become(status)
        return status

    def fail(self, error: ErrorInfo | None = None, *, because: str = "failed") -> Status:
        """Note why this node fails. The root's reason becomes the run's."""
        self.error = error or ErrorInfo("failed", f"{self.path} {because}")
        return FAILURE

    def start(self, awaitable: Awaitable[Any]) -> None:
        """Await this in a task, once the tick's halts are over. Its end causes a tick."""
        self.work = self.run._schedule(awaitable, self.path)

    def start_timer(self, seconds: float) -> None:
        self.start(anyio.sleep_until(anyio.current_time() + seconds))

    async def halt_below(self, first: int = 0) -> None:
        """Halt the children from `first` on, and return when their clean-up is over."""
        stopping: list[Work] = []
        self._release(stopping, first)
        for work in stopping:
            await work.join()

    def abandon(self) -> None:
        """Cancel this slot's own work, as the run ends, perhaps in the middle of a tick."""
        if self.work is not None:
            self.work.cancel()
            self.work = None
        if self.status is RUNNING:
            self._become(HALTED)
        # Scans keep the last run's slots, which must not keep the caller's data alive.
        self.board = None

    def _release(self, stopping: list[Work], first: int = 0) -> None:
        for child in self.children[first:]:
            if child.status is RUNNING:
                child._release(stopping)
                child._become(HALTED)
        if self.work is not None:
            self.work.cancel()
            stopping.append(self.work)
            self.work = None

    def _enter(self, board: Any) -> None:
        if not self.children:
            self.run._spend_step()
        self.board = board
        self.count = 0
        self.error = None
        self.started += 1
        self._forget()

    def _forget(self) -> None:
        for child in self.children:
            if child.status is not IDLE:
                child.status = IDLE
                child._forget()

    def _become(self, status: Status) -> None:
        if status is not RUNNING or self.status is not RUNNING:
            self.status = status
            self.run._record(self)

    def walk(self) -> Iterator[Slot]:
        """This slot and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()
