"""Ready-made tools over a store: a ranked search with filters, and a walk down its tree."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from frameweave.combinators import Call, Duplex
from frameweave.frames import Citation, Request, TreeQuery, UsageError, WrongTypeError
from frameweave.frames.checks import check_callable, check_count
from frameweave.stores import Hit, SearchQuery, Store
from frameweave.stores.filters import FILTER_SYNTAX
from frameweave.stores.model.documents import DEFAULT_TREE
from frameweave.stores.trees.traversal import (
    ChooseChild,
    Labeler,
    LeafSelector,
    TraversalContext,
    default_labeler,
    default_leaf_selector,
    traverse_tree,
)

from .definition import Tool

MAX_HITS = 50
"""The most hits that a caller may ask for, since all of them go into a model's context."""

MAX_QUERY = 2000

_FILTER_DESCRIPTION = (
    "Search only the passages that pass this filter. Leave it out to search all. The forms are:\n"
    + FILTER_SYNTAX
)


class Hits(Struct, frozen=True, omit_defaults=True):
    """The passages that a query found, best first, and a citation for each.

    `did_you_mean` is the query with its misspelt words corrected, if it has any.
    """

    hits: tuple[Hit, ...]
    citations: tuple[Citation, ...]
    did_you_mean: str | None = None


class Leaf(Struct, frozen=True):
    """Where a walk ended. `reason` is `"leaf"`, `"stopped"` or `"max_depth"`."""

    status: Literal["found", "no_evidence"]
    text: str
    path: tuple[str, ...]
    citations: tuple[Citation, ...]
    reason: str


def multistore_query_tool(
    store: Duplex, *, name: str = "multistore_query", description: str | None = None, limit: int = 5
) -> Tool[..., Any]:
    """A tool that takes `query`, `filter` and `limit`, and returns `hits` and `citations`.

    A mistake in the filter is answered with `invalid_arguments`, showing where it is and how to
    fix it. No filter can reach outside the store's scope.

    Raises `WrongTypeError` if `store` does not answer `SearchQuery`, and `UsageError` for a bad
    name or a `limit` outside 1 to 50.

    Args:
        store: a store, or any duplex that answers `SearchQuery`. Only a store adds `did_you_mean`.
        limit: how many hits to return by default.
    """
    _check_store(store, SearchQuery)
    if check_count("limit", limit) > MAX_HITS:
        raise UsageError(f"limit must be at most {MAX_HITS}, not {limit}")

    async def search(
        call: Call,
        query: Annotated[str, Meta(max_length=MAX_QUERY)],
        filter: Annotated[str | None, _FILTER_DESCRIPTION] = None,
        limit: Annotated[int, Meta(ge=1, le=MAX_HITS)] = limit,
    ) -> Hits:
        """Search the indexed documents. Returns the best passages first, with citations.

        Args:
            query: Plain words, with no operators. If empty, lists the passages that pass filter.
            limit: The most passages to return.
        """
        # Models fill in an optional argument with "" as often as they leave it out.
        request = SearchQuery(query.strip(), filter if filter and filter.strip() else None, limit)
        hits = (await call.forward(store, request)).unwrap().hits
        meant = await store.suggest(request.query) if isinstance(store, Store) else None
        return Hits(hits, tuple(hit.citation for hit in hits), meant)

    return Tool(search, name=name, description=description, read_only=True, uses=[store])


def _best_child(query: str, labels: list[str], context: TraversalContext) -> int | None:
    return 0 if context.children[0].score else None


def tree_search_tool(
    store: Duplex,
    tree_id: str = DEFAULT_TREE,
    *,
    name: str = "tree_recursive_search",
    description: str | None = None,
    choose_child: ChooseChild = _best_child,
    labeler: Labeler = default_labeler,
    leaf_selector: LeafSelector = default_leaf_selector,
    max_depth: int = 12,
) -> Tool[..., Any]:
    """A tool that takes `query`, and runs `traverse_tree` with these arguments.

    It returns `status`, `text`, `path`, `citations` and `reason`. By default it enters the child
    that the store ranks first. It does not judge the passage or backtrack: `TreeSearch` does both.

    Raises `WrongTypeError` if `store` does not answer `TreeQuery` or a hook is not callable, and
    `UsageError` for a bad name, `tree_id` or `max_depth`.
    """
    trees = getattr(store, "trees", store)
    _check_store(trees, TreeQuery)
    if not isinstance(tree_id, str) or not tree_id:
        raise UsageError(f"tree_id must name a tree, not {tree_id!r}")
    check_callable("choose_child", choose_child)
    check_callable("labeler", labeler)
    check_callable("leaf_selector", leaf_selector)
    check_count("max_depth", max_depth, least=0)

    async def walk(call: Call, query: Annotated[str, Meta(max_length=MAX_QUERY)]) -> Leaf:
        """Find one passage by walking down the folders and headings of the indexed documents.

        Returns its text, its heading path and citations.

        Args:
            query: The question, in plain words.
        """
        end = await traverse_tree(
            call.connection(trees),
            tree_id,
            query,
            choose_child=choose_child,
            labeler=labeler,
            leaf_selector=leaf_selector,
            max_depth=max_depth,
        )
        status: Literal["found", "no_evidence"] = "no_evidence" if end.text is None else "found"
        return Leaf(status, end.text or "", end.titles, end.citations, end.reason)

    return Tool(walk, name=name, description=description, read_only=True, uses=[trees])


def search_tools(
    store: Duplex,
    *,
    tree_options: Mapping[str, Any] | None = None,
    query_options: Mapping[str, Any] | None = None,
) -> list[Tool[..., Any]]:
    """The tree and query tools, ready for a router, or just the one that `store` supports.

    Raises `WrongTypeError` if it supports neither, or if options are given for one that it does not
    support. Bad options raise as they do in each tool's own function.

    Args:
        tree_options: keyword arguments for `tree_search_tool`.
        query_options: keyword arguments for `multistore_query_tool`.
    """
    tools = []
    if tree_options or _accepts(getattr(store, "trees", store), TreeQuery):
        tools.append(tree_search_tool(store, **(tree_options or {})))
    if query_options or _accepts(store, SearchQuery) or not tools:
        tools.append(multistore_query_tool(store, **(query_options or {})))
    return tools


def _accepts(store: object, request: type[Request[Any]]) -> bool:
    return isinstance(store, Duplex) and issubclass(request, store.accepts)


def _check_store(store: object, request: type[Request[Any]]) -> None:
    if not _accepts(store, request):
        raise WrongTypeError(
            f"store must answer {request.__name__}, and {type(store).__name__} does not: "
            "pass what `async with open_store(...)` gives"
        )
