"""Checks a whole tree before it runs."""

from collections.abc import Iterator

from frameweave.combinators import Duplex

from .budget import Budget
from .decorators import Repeat, Retry
from .node import Node

MAX_DEPTH = 64
MAX_NODES = 10_000


class TreeValidation:
    """Lists a tree's errors and warnings, and the duplexes that it calls."""

    def __init__(self, root: Node, blackboard: type, budget: Budget, timed: bool) -> None:
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self.uses: list[Duplex] = []
        if too_big := _size_error(root):
            self.errors.append(too_big)
            return
        for path, node, board in _walk(root, root.name, blackboard):
            self.errors += (f"{path} {error}" for error in node.errors(board))
            self.warnings += (f"{path} {warning}" for warning in node.warnings())
            self.uses += node.uses
        if budget.steps is None and not timed:
            self.warnings += (
                f"{path} may never end: give it a limit, or the tree a timeout or a step budget"
                for path in _endless_loops(root, root.name)
            )


def _size_error(root: Node) -> str | None:
    """Count level by level and stop early: reusing nodes can make a tree exponentially large."""
    level, count = [root], 1
    for _ in range(MAX_DEPTH):
        count += sum(len(node.children) for node in level)
        if count > MAX_NODES:
            return f"the tree has more than {MAX_NODES} nodes"
        level = [child for node in level for child in node.children]
    return f"the tree is more than {MAX_DEPTH} levels deep" if level else None


def _walk(node: Node, path: str, board: type | None) -> Iterator[tuple[str, Node, type | None]]:
    yield path, node, board
    for below, child in node.named_children(path):
        yield from _walk(child, below, node.blackboard_below(board))


def _endless_loops(node: Node, path: str) -> Iterator[str]:
    if isinstance(node, Retry | Repeat) and node.endless:
        yield path
    # These three halt a child from outside, which is the usual way to end such a loop.
    if node.kind not in ("timeout", "guard", "parallel"):
        for below, child in node.named_children(path):
            yield from _endless_loops(child, below)
