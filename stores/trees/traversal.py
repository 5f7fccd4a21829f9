"""A walk down a tree, on which the caller picks each step."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Literal, TypeAlias

from msgspec import Struct, ValidationError, convert

from frameweave.combinators import Connection, Duplex
from frameweave.combinators.runtime.callbacks import MaybeAwaitable, call_hook
from frameweave.frames import Citation, TreeNode, TreePage, UsageError, WrongTypeError
from frameweave.frames.checks import check_callable, check_count

from ..model.documents import DEFAULT_TREE
from .client import TreeClient

LABEL_LENGTH = 80

Reason: TypeAlias = Literal["leaf", "stopped", "max_depth"]


class TraversalContext(Struct, frozen=True):
    """The current position of a walk.

    `children` are in the same order as the labels. If `truncated`, the node has more children.
    """

    path: tuple[TreeNode, ...]
    children: tuple[TreeNode, ...]
    truncated: bool = False

    @property
    def node(self) -> TreeNode:
        """The node that the walk has reached."""
        return self.path[-1]

    @property
    def depth(self) -> int:
        """How many steps have been taken."""
        return len(self.path) - 1


class Traversal(Struct, frozen=True):
    """Where a walk ended, and why.

    Args:
        path: the nodes from the root to `node`, with both.
        reason: `"leaf"` if `node` has no children, `"stopped"` if `choose_child` said so, or
            `"max_depth"`.
        text: what the leaf selector found there, or None.
        truncated: whether some node on the way had more children than were offered.
    """

    node: TreeNode
    path: tuple[TreeNode, ...]
    reason: Reason
    text: str | None = None
    citations: tuple[Citation, ...] = ()
    truncated: bool = False

    @property
    def titles(self) -> tuple[str, ...]:
        """The folders, file and headings on the path, as `leaf_scope(path=...)` takes them."""
        return tuple(node.title for node in self.path[1:] if node.kind != "passage")


class _Selection(Struct, frozen=True):
    text: str | None = None
    citations: tuple[Citation, ...] = ()


ChooseChild: TypeAlias = Callable[[str, list[str], TraversalContext], MaybeAwaitable[int | None]]
Labeler: TypeAlias = Callable[[TreeNode], MaybeAwaitable[str]]
LeafSelector: TypeAlias = Callable[[TreePage], MaybeAwaitable[TreeNode | Mapping[str, Any] | None]]


def default_labeler(node: TreeNode) -> str:
    """One line: the first 80 characters of a passage, or a title and 80 of its summary."""
    if node.kind == "passage":
        return _preview(node.text) or _preview(node.title) or node.kind
    return ": ".join(filter(None, map(_preview, (node.title, node.summary)))) or node.kind


def default_leaf_selector(page: TreePage) -> TreeNode | None:
    """The first passage: the node where the walk ended, or else the first among its children."""
    return next((node for node in page.nodes if node.kind == "passage"), None)


async def traverse_tree(
    store: Duplex | Connection,
    tree_id: str = DEFAULT_TREE,
    query: str = "",
    *,
    choose_child: ChooseChild,
    labeler: Labeler = default_labeler,
    leaf_selector: LeafSelector = default_leaf_selector,
    max_depth: int = 12,
    limit: int = 1000,
    ranked: bool = True,
) -> Traversal:
    """Walk down from the root, and never back up. Each function may be plain or async.

    Raises `CallError` if the store fails or has no such tree, and `UsageError` or `WrongTypeError`
    for an invalid argument or a function's invalid result. The functions' own exceptions pass
    through.

    Args:
        store: a store, a duplex that answers `TreeQuery`, or a connection to one.
        choose_child: called as `(query, labels, context)`. It returns the index of a child, from
            0, or -1 or None to stop. Anything else is an error.
        labeler: makes a child's label.
        leaf_selector: gets a page of the last node and then its children. It returns the node
            whose text and citations to report, a mapping with `text` and `citations`, or None.
        max_depth: the most steps to take.
        limit: the most children to offer at a step.
        ranked: whether children come best first for `query`, or in reading order.
    """
    check_callable("choose_child", choose_child)
    check_callable("labeler", labeler)
    check_callable("leaf_selector", leaf_selector)
    check_count("max_depth", max_depth, least=0)
    check_count("limit", limit)
    if not isinstance(query, str):
        raise WrongTypeError(f"query must be text, not {type(query).__name__}")
    rank_by = query if ranked and query else None
    truncated = False
    async with TreeClient(store, tree_id) as tree:
        path: tuple[TreeNode, ...] = (await tree.node(query=rank_by),)
        while True:
            page = TreePage(())
            if path[-1].kind != "passage":
                page = await tree.query("children", path[-1].node_id, query=rank_by, limit=limit)
            context = TraversalContext(path, page.nodes, page.cursor is not None)
            truncated = truncated or context.truncated
            step = await _step(query, context, choose_child, labeler, max_depth)
            if not isinstance(step, TreeNode):
                break
            path = (*path, step)
    found = _selection(await call_hook(leaf_selector, TreePage((path[-1], *page.nodes))))
    return Traversal(path[-1], path, step, found.text, found.citations, truncated)


async def _step(
    query: str, context: TraversalContext, choose: ChooseChild, labeler: Labeler, max_depth: int
) -> TreeNode | Reason:
    """The child to go to, or the reason to go no further."""
    if not context.children:
        return "leaf"
    if context.depth >= max_depth:
        return "max_depth"
    labels: list[str] = [await call_hook(labeler, child) for child in context.children]
    index: object = await call_hook(choose, query, labels, context)
    if index is None:
        return "stopped"
    if isinstance(index, bool) or not isinstance(index, Integral):
        raise WrongTypeError(f"choose_child must return a whole number or None, not {index!r:.80}")
    if not -1 <= int(index) < len(context.children):
        raise UsageError(
            f"choose_child returned {index}, which is out of range: "
            f"return 0 to {len(context.children) - 1}, or -1 to stop"
        )
    return "stopped" if index == -1 else context.children[int(index)]


def _selection(selected: object) -> _Selection:
    if selected is None:
        return _Selection()
    try:
        if isinstance(selected, Mapping) or hasattr(selected, "text"):
            return convert(selected, _Selection, from_attributes=True)
        problem = f"got {type(selected).__name__}"
    except ValidationError as error:
        problem = str(error)
    raise WrongTypeError(f"leaf_selector must return text and citations, or None: {problem}")


def _preview(text: str) -> str:
    return " ".join(text.split(maxsplit=LABEL_LENGTH))[:LABEL_LENGTH]
