"""Requests to a tree store, and its replies."""

from typing import Literal

from msgspec import Struct

from .calls import Reply, Request


class Citation(Struct, frozen=True):
    """The location of a passage. Lines and pages start at 1, and `end_line` is inclusive."""

    source: str
    start_line: int | None = None
    end_line: int | None = None
    page: int | None = None


class QueryTerm(Struct, frozen=True):
    """A searchable word of a query. `passages` is its document frequency, `weight` its IDF."""

    word: str
    weight: float
    passages: int


class Evidence(Struct, frozen=True):
    """Why a node ranks where it does: how the best passage below it matches the query.

    Args:
        node_id: that passage.
        matched: the query's words that are in its text or in the titles above it.
        in_titles: those that are in the titles above it.
        in_section: those that are in it or in any passage under the same heading.
        similarity: its cosine with the query, if the store has vectors and their embedder.
        closeness: that cosine on a scale where the tree's median passage is 0 and the query is 1.
        language: the code of the language in which it matched the query's words.
    """

    node_id: str
    matched: tuple[str, ...] = ()
    in_titles: tuple[str, ...] = ()
    in_section: tuple[str, ...] = ()
    similarity: float | None = None
    closeness: float = 0.0
    language: str = "en"


class TreeNode(Struct, frozen=True):
    """A `"root"`, `"folder"`, `"document"`, `"section"` or `"passage"`. Only a passage has text.

    In answer to a query, `score` is that of the best passage at or below the node, so it compares
    across the whole tree. With nothing below that matches, it is 0 and there is no `evidence`.
    """

    node_id: str
    kind: str
    title: str = ""
    text: str = ""
    citations: tuple[Citation, ...] = ()
    score: float | None = None
    summary: str = ""
    doc_id: str | None = None
    evidence: Evidence | None = None


class TreePage(Struct, frozen=True):
    """One page of nodes. If there are more, pass `cursor` in the next `TreeQuery`.

    In answer to a query, `terms` are its words and `passages` is the size of the tree.
    """

    nodes: tuple[TreeNode, ...]
    cursor: str | None = None
    terms: tuple[QueryTerm, ...] = ()
    passages: int | None = None


class TreeResult(Reply[TreePage], frozen=True):
    """Answers a `TreeQuery`."""


class TreeQuery(Request[TreeResult], frozen=True):
    """Asks for a node, its children, or the path to it. No `node_id` means the root.

    With a `query`, children come ranked, best first.
    """

    tree_id: str
    op: Literal["node", "children", "path"]
    node_id: str | None = None
    query: str | None = None
    limit: int = 50
    cursor: str | None = None

    reply_type = TreeResult
