"""The tree store: a duplex that answers `TreeQuery` with `TreeResult`."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias

from msgspec.structs import replace

from frameweave.combinators import Call, Duplex
from frameweave.frames import CallError, InputError, UsageError, WrongTypeError
from frameweave.frames.checks import check_choice, check_count
from frameweave.frames.trees import Evidence, TreeNode, TreePage, TreeQuery

from ..backends.protocol import Snapshot, Totals
from ..backends.where import EVERYTHING, Not, Where, all_of
from ..filters import TreeFilter
from ..model.documents import ROOT
from ..model.lru import LruCache
from ..model.terms import query_words
from ..model.vectors import Space, check_space
from ..search.languages import IndexLanguages
from .ranking import Meaning, Ranking, rank_tree

MAX_PAGE = 1000
CACHED_QUESTIONS = 16
PREVIEW_LENGTH = 200

Read: TypeAlias = Callable[[], AbstractAsyncContextManager[tuple[Snapshot, Where]]]
Embed: TypeAlias = Callable[[str], Awaitable[tuple[Space | None, Meaning | None]]]


class TreeStore(Duplex):
    """A store's trees, as `store.trees`: the duplex that answers `TreeQuery`.

    Children come in pages, and best first if there is a `query`. A node's `score` is then that of
    the best passage below it, and its `text` previews that passage. A tree is ranked once for a
    question, however many steps a walk takes.

    A node with no passage in scope below it is `not_found`, like one that does not exist. A
    summary is shown only if every passage below it is in scope, since it may tell of any of them.
    """

    kind = "tree_store"
    accepts = (TreeQuery,)
    idempotent = True

    def __init__(self, read: Read, embed: Embed, languages: IndexLanguages) -> None:
        super().__init__()
        self._read = read
        self._embed = embed
        self._languages = languages
        self._rankings: LruCache[tuple[int, Where, str], Ranking] = LruCache(CACHED_QUESTIONS)
        self._totals: tuple[int, Where, Totals] | None = None

    async def handle(self, request: TreeQuery, call: Call) -> TreePage:
        """Return one page, or raise `CallError`, such as `not_found` or `invalid_arguments`."""
        try:
            return await self._answer(request)
        except (InputError, UsageError, WrongTypeError) as error:
            raise CallError("invalid_arguments", str(error)) from error

    async def _answer(self, request: TreeQuery) -> TreePage:
        offset = _check(request)
        query = request.query or ""
        embedded: tuple[Space | None, Meaning | None] | None = None
        while True:
            async with self._read() as (snapshot, scope):
                key = await _find(snapshot, scope, request)
                if not query:
                    return await _page(snapshot, scope, request, key, offset, None)
                tree = all_of(scope, TreeFilter(request.tree_id))
                if ranking := await self._ranking(snapshot, tree, query, embedded):
                    return await _page(snapshot, scope, request, key, offset, ranking)
            # The embedder may be slow, so it is not called with a snapshot held. Matching
            # tokens is the exception: that is a few passages, by a local model that is loaded.
            embedded = await self._embed(query)

    async def _ranking(
        self,
        snapshot: Snapshot,
        tree: Where,
        query: str,
        embedded: tuple[Space | None, Meaning | None] | None,
    ) -> Ranking | None:
        """Return a cached or new ranking, or None if the question must be embedded first."""
        version, stored = await snapshot.state()
        cache_key = (version, tree, query)
        if ranking := self._rankings.get(cache_key):
            return ranking
        if embedded is None and stored is not None and query_words(query):
            return None
        space, meaning = embedded or (None, None)
        if space is not None:
            check_space(stored, *space)
        if (totals := self._totals) is None or totals[:2] != (version, tree):
            totals = self._totals = (version, tree, await snapshot.totals(tree))
        languages = await self._languages.of(snapshot)
        ranking = await rank_tree(snapshot, tree, totals[2], query, meaning, languages)
        self._rankings.put(cache_key, ranking)
        return ranking


def _check(request: TreeQuery) -> int:
    """Validate the request, and return the offset that its cursor encodes."""
    check_choice("op", request.op, ("node", "children", "path"))
    if check_count("limit", request.limit) > MAX_PAGE:
        raise UsageError(f"limit must be at most {MAX_PAGE:,}: follow the cursor for more")
    cursor = "0" if request.cursor is None else request.cursor
    if not (isinstance(cursor, str) and cursor.isdecimal() and len(cursor) <= 12):
        raise UsageError("cursor must be one that an earlier page gave")
    return int(cursor)


async def _find(snapshot: Snapshot, scope: Where, request: TreeQuery) -> int:
    async def visible(node_id: str) -> int | None:
        key = await snapshot.find_node(request.tree_id, node_id)
        if key is None or scope == EVERYTHING:
            return key
        return key if await _any_below(snapshot, request.tree_id, node_id, scope) else None

    if (key := await visible(request.node_id or ROOT)) is not None:
        return key
    if await visible(ROOT) is not None:
        raise CallError("not_found", f"tree {request.tree_id!r} has no node {request.node_id!r}")
    known = ", ".join(map(repr, (await snapshot.tree_ids(scope))[:10])) or "none"
    raise CallError("not_found", f"there is no tree {request.tree_id!r}. Trees: {known}")


async def _any_below(snapshot: Snapshot, tree_id: str, node_id: str, where: Where) -> bool:
    below = TreeFilter(tree_id, prefix=True, node_id=node_id)
    return bool(await snapshot.select(all_of(below, where), 1))


async def _page(
    snapshot: Snapshot,
    scope: Where,
    request: TreeQuery,
    key: int,
    offset: int,
    ranking: Ranking | None,
) -> TreePage:
    keys, cursor = [key], None
    if request.op == "path":
        while above := await snapshot.parents(keys[:1]):
            keys.insert(0, above[keys[0]])
    elif request.op == "children":
        ranked = ranking.children.get(key, []) if ranking else []
        # One more than a page, to know whether another follows.
        keys = ranked[offset : offset + request.limit + 1]
        if room := request.limit + 1 - len(keys):
            start = max(offset - len(ranked), 0)
            keys += await snapshot.children(key, scope, skip=ranked, offset=start, limit=room)
        if len(keys) > request.limit:
            keys, cursor = keys[:-1], str(offset + request.limit)
    best = {key: ranking.best[key].key for key in keys if ranking and key in ranking.best}
    nodes = await snapshot.nodes({*keys, *best.values()})
    for key in keys:
        node = nodes[key]
        if node.summary and scope != EVERYTHING:
            hidden = await _any_below(snapshot, request.tree_id, node.node_id, Not(scope))
            nodes[key] = replace(node, summary="") if hidden else node
    if ranking is None:
        return TreePage(tuple(nodes[key] for key in keys), cursor)
    scored = tuple(_scored(key, nodes, ranking) for key in keys)
    return TreePage(scored, cursor, ranking.terms, ranking.passages)


def _scored(key: int, nodes: dict[int, TreeNode], ranking: Ranking) -> TreeNode:
    if (match := ranking.best.get(key)) is None:
        return replace(nodes[key], score=0.0)
    leaf = nodes[match.key]
    evidence = Evidence(
        leaf.node_id,
        match.matched,
        match.in_titles,
        match.in_section,
        match.similarity,
        match.closeness,
        match.language,
    )
    text = leaf.text if key == match.key else leaf.text[:PREVIEW_LENGTH]
    return replace(nodes[key], text=text, score=match.score, evidence=evidence)
