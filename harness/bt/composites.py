"""Nodes with several children."""

from collections.abc import Iterator
from typing import ClassVar

from frameweave.frames.checks import check_count

from .decorators import Repeat
from .leaves import may_wait
from .node import FAILURE, RUNNING, SUCCESS, Node, Slot, Status


class _OrderedComposite(Node):
    """Ticks its children in order for as long as they return `continue_on`."""

    continue_on: ClassVar[Status]

    def __init__(self, *children: Node, reactive: bool = False, name: str | None = None) -> None:
        super().__init__(*children, name=name)
        self.reactive = reactive

    async def tick(self, slot: Slot) -> Status:
        for index in range(0 if self.reactive else slot.count, len(slot.children)):
            child = slot.children[index]
            status = await child.tick(slot.board)
            slot.error = child.error
            if status is not self.continue_on:
                if index < slot.count:
                    await slot.halt_below(index + 1)
                slot.count = index
                return status
        return self.continue_on

    def errors(self, blackboard: type | None) -> Iterator[str]:
        if not self.children:
            yield "has no children"

    def warnings(self) -> Iterator[str]:
        for child in self.children[:-1]:
            if self.reactive and may_wait(child):
                yield (
                    f"is reactive, so {child.name!r} starts again at each tick and halts the "
                    "children after it: put only conditions before the last child"
                )
            if self.continue_on is SUCCESS and isinstance(child, Repeat) and child.endless:
                yield f"never gets past {child.name!r}, which cannot succeed"


class Sequence(_OrderedComposite):
    """Runs its children in order. Fails with the first that fails; succeeds if all succeed.

    It resumes at the running child. With `reactive`, each tick starts from the first child, and
    the running one is halted if an earlier one no longer succeeds.
    """

    kind = "sequence"
    continue_on = SUCCESS


class Selector(_OrderedComposite):
    """Tries its children in order. Succeeds with the first that succeeds; fails if all fail.

    It resumes at the running child. With `reactive`, each tick starts from the first child, and
    the running one is halted if an earlier one no longer fails.
    """

    kind = "selector"
    continue_on = FAILURE


class Parallel(Node):
    """Runs its children together, each once, and halts the rest when the result is known.

    Raises `UsageError` for a threshold below 1. One above the number of children makes the tree
    invalid.

    Args:
        successes: how many children must succeed. The default is all of them.
        failures: how many failures make it fail. It always fails once success is out of reach.
            If both thresholds are met in one tick, it fails.
    """

    kind = "parallel"

    def __init__(
        self,
        *children: Node,
        successes: int | None = None,
        failures: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(*children, name=name)
        self.successes = len(children) if successes is None else check_count("successes", successes)
        self.failures = len(children) if failures is None else check_count("failures", failures)

    async def tick(self, slot: Slot) -> Status:
        for child in slot.children:
            if slot.entering or child.status is RUNNING:
                await child.tick(slot.board)
        failed = [child for child in slot.children if child.status is FAILURE]
        if len(failed) >= min(self.failures, len(slot.children) - self.successes + 1):
            return slot.fail(failed[0].error)
        succeeded = sum(child.status is SUCCESS for child in slot.children)
        return SUCCESS if succeeded >= self.successes else RUNNING

    def errors(self, blackboard: type | None) -> Iterator[str]:
        if not self.children:
            yield "has no children"
        for name, needed in ("successes", self.successes), ("failures", self.failures):
            if needed > len(self.children):
                yield f"has {name}={needed}, but only {len(self.children)} children"
