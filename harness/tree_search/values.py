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

    @property
    def language(self) -> str:
        """The code of the language in which the passage matched the query."""
        return self.leaf.evidence.language if self.leaf.evidence else "en"


class Statement(Struct, frozen=True):
    """A sentence that a model wrote, and the exact `quote` from the cited passage behind it."""

    text: str
    quote: str
    path: tuple[str, ...]
    citations: tuple[Citation, ...]


class Alternative(Struct, frozen=True):
    """A runner-up: a passage from another section, described as in an `Answer`."""

    text: str
    path: tuple[str, ...]
    citations: tuple[Citation, ...]
    lead: str
    confidence: float


class Answer(Struct, frozen=True):
    """A search's result: the passage and the titles above it, or the `reason` none was found.

    Args:
        leaf: the passage's node in the tree.
        reason: why there is no passage, or why a writer's `statements` are missing.
        lead: the one or two sentences of `text` that answer best, exactly as they stand there.
        confidence: how much of the question the passage holds, from 0 to 1, as
            `ScoreEvaluator.support` measures it. It is not a probability.
        alternatives: the runners-up, best first, if the search was asked for any.
        statements: a short answer, if the search has a writer.
    """

    status: Literal["found", "no_evidence"]
    text: str = ""
    path: tuple[str, ...] = ()
    citations: tuple[Citation, ...] = ()
    leaf: TreeNode | None = None
    reason: str = ""
    lead: str = ""
    confidence: float = 0.0
    alternatives: tuple[Alternative, ...] = ()
    statements: tuple[Statement, ...] = ()


def titles(path: tuple[TreeNode, ...]) -> tuple[str, ...]:
    """Return the non-empty titles along a path."""
    return tuple(node.title for node in path if node.title)
