"""The inputs of navigators and evaluators, and the result of a search."""

from typing import Literal

from msgspec import Struct

from frameweave.frames import Citation, TreeNode
from frameweave.frames.trees import QueryTerm


class Fork(Struct, frozen=True):
    """A navigator's input: the `children`, best first, of the last node in `path`."""

    query: str
    path: tuple[TreeNode, ...]
    children: tuple[TreeNode, ...]


class Candidate(Struct, frozen=True):
    """An evaluator's input: the passage `leaf`, found under `path`, that may answer `query`.

    `terms` are the query's words with their weights, and `passages` is the size of the tree, if the
    store provides them.
    """

    query: str
    path: tuple[TreeNode, ...]
    leaf: TreeNode
    terms: tuple[QueryTerm, ...] = ()
    passages: int | None = None


class Answer(Struct, frozen=True):
    """A search's result: the passage and the titles above it, or the `reason` none was found."""

    status: Literal["found", "no_evidence"]
    text: str = ""
    path: tuple[str, ...] = ()
    citations: tuple[Citation, ...] = ()
    leaf: TreeNode | None = None
    reason: str = ""


def titles(path: tuple[TreeNode, ...]) -> tuple[str, ...]:
    """Return the non-empty titles along a path."""
    return tuple(node.title for node in path if node.title)
