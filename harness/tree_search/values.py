"""What a navigator and an evaluator are shown, and what a search answers."""

from typing import Literal

from msgspec import Struct

from frameweave.frames import Citation, TreeNode
from frameweave.frames.trees import QueryTerm


class Fork(Struct, frozen=True):
    """A navigator's question: which of `children`, best first, to enter from the end of `path`."""

    query: str
    path: tuple[TreeNode, ...]
    children: tuple[TreeNode, ...]


class Candidate(Struct, frozen=True):
    """An evaluator's question: whether `leaf`, which stands under `path`, answers `query`.

    `terms` are the query's words with their weights in a tree of that many `passages`, if the
    store gave them.
    """

    query: str
    path: tuple[TreeNode, ...]
    leaf: TreeNode
    terms: tuple[QueryTerm, ...] = ()
    passages: int | None = None


class Answer(Struct, frozen=True):
    """The passage that answers, under the titles in `path`; or the `reason` why there is none."""

    status: Literal["found", "no_evidence"]
    text: str = ""
    path: tuple[str, ...] = ()
    citations: tuple[Citation, ...] = ()
    leaf: TreeNode | None = None
    reason: str = ""


def titles(path: tuple[TreeNode, ...]) -> tuple[str, ...]:
    return tuple(node.title for node in path if node.title)
