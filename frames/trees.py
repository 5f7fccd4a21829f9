"""Questions to a tree store, and its answers."""

from typing import Literal

from msgspec import Struct

from .calls import Reply, Request


class Citation(Struct, frozen=True):
    """Where a passage stands. Lines count from 1 and are inclusive."""

    source: str
    start_line: int
    end_line: int


class TreeNode(Struct, frozen=True):
    """A folder, file, heading or passage."""

    node_id: str
    kind: str
    title: str = ""
    text: str = ""
    citations: tuple[Citation, ...] = ()
    score: float | None = None


class TreePage(Struct, frozen=True):
    """Some nodes. If there are more, `cursor` asks for them."""

    nodes: tuple[TreeNode, ...]
    cursor: str | None = None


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
