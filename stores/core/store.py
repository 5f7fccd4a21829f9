"""The store: text, vectors, facts and trees behind one search."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from frameweave.combinators import Call, Duplex
from frameweave.frames import CallError, InputError, UsageError, WrongTypeError
from frameweave.frames.checks import check_plain_function

from ..backends.journal_protocol import JournalBackend
from ..backends.protocol import Backend, Snapshot, ThreadedBackend
from ..backends.rows import DocumentRows, flatten, to_rows
from ..backends.where import EVERYTHING, Where
from ..filters import Filter, FilterLike, as_filter
from ..filters.reading import read_filter
from ..memory.records import Memory
from ..model.documents import Document, Fingerprint
from ..model.embedder import Embedder, embed_query
from ..model.errors import SnapshotLostError
from ..model.results import Mode, Plan, SearchQuery, SearchResult, StoreInfo
from ..model.terms import check_query, query_terms
from ..model.vectors import EMBED_BATCH, Space, Vector, check_space, embed, to_vector
from ..search.fusion import RANKERS, Search, check_search
from ..search.languages import IndexLanguages
from ..search.planner import Planner
from ..search.resolver import Predicates, Resolver, check_predicates, has_predicate
from ..search.spelling import suggest
from ..trees.ranking import Meaning
from ..trees.tree_store import TreeStore

T = TypeVar("T")

FINGERPRINT_PAGE = 1000
READ_ATTEMPTS = 5


class Store(Duplex):
    """A searchable set of documents, from `open_store`. Any number of tasks may use it at once.

    It is also the duplex for `SearchQuery` frames, as `trees` is for `TreeQuery` frames.
    `memory` lives in the same database; it is divided by tenant, and not by the scope.

    Every method that reads or writes raises `StoreUnavailableError` if the database is closed,
    down, locked or full, and `StoreFormatError` if it is damaged.
    """

    kind = "store"
    accepts = (SearchQuery,)
    idempotent = True

    def __init__(
        self,
        backend: Backend,
        *,
        embedder: Embedder | None = None,
        scope: Sequence[Filter] = (),
        predicates: Predicates | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._backend = backend
        self._threaded = backend if isinstance(backend, ThreadedBackend) else None
        self._root = self  # Holds the embedder, so that scoped views follow a change of model.
        self._embedder = embedder
        self._scope = tuple(scope)
        self._predicates = dict(predicates or {})
        if embedder is not None:
            _check_embedder(embedder)
        for key, function in self._predicates.items():
            check_plain_function(f"the predicate {key!r}", function, "it is run in a thread")
        for filter in self._scope:
            check_predicates(filter, self._predicates)
        self._languages = IndexLanguages()
        self.trees = TreeStore(self._read, self._meaning, self._languages)
        self.memory = Memory(backend.memory)

    @property
    def embedder(self) -> Embedder | None:
        """The current embedder, or None. Scoped views share it, so all follow `reembed`."""
        return self._root._embedder

    def scoped(self, scope: FilterLike) -> "Store":
        """A view that reads only what is in `scope` as well as in this store's own scope.

        It shares the connections, and is cheap enough to make for each request. DSL text is parsed
        on the spot, so in a server pass a `Filter`.

        Raises `FilterParseError` for a bad filter, and `UsageError` for None or an unknown
        predicate.
        """
        if (filter := as_filter(scope)) is None:
            raise UsageError("scoped needs a filter: an empty scope would open everything")
        view = Store(
            self._backend, scope=(*self._scope, filter), predicates=self._predicates, name=self.name
        )
        view._root, view._languages = self._root, self._languages
        return view

    async def search(
        self,
        query: str | None = "",
        *,
        filter: FilterLike | None = None,
        limit: int = 10,
        mode: Mode | None = None,
        per_document: int | None = None,
        vector: Sequence[float] | None = None,
        candidate_stores: Sequence[str] | None = None,
        candidate_limit: int | None = None,
        planner: bool = True,
        explain: bool = False,
    ) -> SearchResult:
        """The best `limit` passages among those that pass `filter`, or all if there are fewer.

        Raises `FilterParseError` for a bad filter, `EmbeddingMismatchError` for another model or
        width, `InputError` for an overlong query or a bad vector, and `UsageError` or
        `WrongTypeError` for an invalid option, an unknown predicate, or a mode that needs missing
        vectors.

        Args:
            query: only ever text. With no searchable word it finds nothing. With no query at all,
                the passages that pass `filter` come in the order they were stored.
            filter: a `Filter`, DSL text or a JSON shape.
            mode: `"text"` (BM25), `"vector"` (cosine) or `"hybrid"` (reciprocal rank fusion). The
                default is hybrid if the index has vectors and the query can be embedded.
            per_document: the most hits from one document.
            vector: the query's embedding, if you have it already.
            candidate_stores: which of `"text"` and `"vector"` offer candidates for `mode` to rank.
            candidate_limit: the most candidates from each. Without it, hybrid takes 100, or more to
                fill `limit`. A cut is reported in `truncated`, which is usual in hybrid mode.
            planner: whether to look for the fastest way. The hits are the same.
            explain: whether to fill in `plan`, which costs extra counting.
        """
        if isinstance(candidate_stores, str):
            candidate_stores = (candidate_stores,)
        request = SearchQuery(
            "" if query is None else query,
            filter,
            limit,
            mode,
            per_document,
            None if vector is None else tuple(vector),
            None if candidate_stores is None else tuple(candidate_stores),
            candidate_limit,
            planner,
            explain,
        )
        return await self._search(request)

    async def handle(self, request: SearchQuery, call: Call) -> SearchResult:
        """Answer a `SearchQuery`. Bad input raises `CallError` with `invalid_arguments`."""
        try:
            return await self._search(request)
        except (InputError, UsageError, WrongTypeError) as error:
            raise CallError("invalid_arguments", str(error)) from error

    async def _search(self, request: SearchQuery) -> SearchResult:
        check_search(request)
        filter = await read_filter(request.filter)
        check_predicates(filter, self._predicates)
        terms = query_terms(request.query)
        if terms or request.vector is not None:
            mode, space, vector = await self._choose_mode(request)
        elif filter is not None and not request.query:
            mode, space, vector = "filter", None, None
        else:
            plan = Plan(request.mode or "text", (), ()) if request.explain else None
            return SearchResult((), plan=plan)

        async def search(snapshot: Snapshot, resolver: Resolver) -> SearchResult:
            if space is not None:
                check_space((await snapshot.state()).space, *space)
            planner = Planner(snapshot, resolver, filter, enabled=request.planner)
            await planner.prepare()
            languages = await resolver.languages()
            return await Search(
                snapshot,
                resolver,
                planner,
                request,
                mode=mode,
                terms=terms,
                languages=languages,
                vector=vector,
            ).run()

        # The host's predicates may block, and must not do so in the database's thread.
        if self._threaded is None or any(map(has_predicate, (*self._scope, filter))):
            return await self._in_snapshot(search)
        return await self._threaded.read_in_thread(
            lambda snapshot: search(snapshot, self._resolver(snapshot))
        )

    async def suggest(self, query: str) -> str | None:
        """Return the query with its misspelt words corrected, or None if there is none to correct.

        A word that no passage in scope has is replaced by the nearest that one has, if that is a
        slip or two away. Raises `InputError` for an overlong query.
        """
        check_search(SearchQuery(query))
        check_query(query)
        return await self._in_snapshot(
            lambda snapshot, resolver: suggest(snapshot, resolver, query)
        )

    async def _in_snapshot(self, read: Callable[[Snapshot, Resolver], Awaitable[T]]) -> T:
        """Call `read`, and again if a process without write permission loses its snapshot."""

        async def attempt() -> T:
            async with self._backend.snapshot() as snapshot:
                return await read(snapshot, self._resolver(snapshot))

        for _ in range(READ_ATTEMPTS - 1):
            with suppress(SnapshotLostError):
                return await attempt()
        return await attempt()

    async def _choose_mode(self, request: SearchQuery) -> tuple[str, Space | None, Vector | None]:
        """Return the mode and any query vector. No snapshot is held while embedding."""
        mode = request.mode
        needed = "vector" in (*RANKERS[mode or "text"], *(request.candidate_stores or ()))
        needed = needed or (mode is None and request.vector is not None)
        if not needed and (mode or self.embedder is None):
            return "text", None, None
        if (stored := await stored_space(self)) is None:
            if not needed:
                return "text", None, None
            raise UsageError(
                "the index has no vectors: index with --embed, or call store.reembed(embedder)"
            )
        mode = mode or ("hybrid" if request.query else "vector")
        if request.vector is not None:
            return mode, Space(stored.model, len(request.vector)), to_vector(request.vector)
        if self.embedder is None:
            raise UsageError(f"to search by vector, open the store with {stored.model!r}")
        check_space(stored, self.embedder.model)
        vector = to_vector(await embed_query(self.embedder, request.query or " "))
        return mode, Space(stored.model, len(vector)), vector

    async def _meaning(self, query: str) -> tuple[Space | None, Meaning | None]:
        match_tokens = getattr(self.embedder, "match_tokens", None)
        _, space, vector = await self._choose_mode(SearchQuery(query))
        if vector is None:
            return None, None
        return space, Meaning(vector, match_tokens and partial(match_tokens, query))

    async def put(self, documents: Iterable[Document]) -> None:
        """Add documents, replacing any with the same `doc_id`: all of them, or none.

        With an embedder their passages are embedded first. The scope does not restrict writes.
        A few hundred passages a call is fastest.

        Raises `InputError` for a document that cannot be stored, `WrongTypeError` for one that is
        not a `Document`, and `EmbeddingMismatchError` if the index has another model or width.
        """
        if isinstance(documents, Document):
            raise WrongTypeError("put takes several documents: put this one in a list")
        await put_rows(self, await make_rows(documents))

    async def delete(self, doc_ids: Iterable[str]) -> int:
        """Remove documents in one transaction, and return how many of them existed.

        Raises `WrongTypeError` unless `doc_ids` is a collection of strings.
        """
        return await self._backend.delete(_ids(doc_ids))

    async def reembed(
        self, embedder: Embedder, *, on_progress: Callable[[int, int], object] | None = None
    ) -> None:
        """Give every passage a vector from `embedder`, which this store then uses.

        Searches use the old vectors until the new ones are complete. Passages that have a vector
        from this model keep it, so a run that was stopped resumes. `on_progress(done, total)` is
        called after each batch.

        Raises `WrongTypeError` if `embedder` is not an `Embedder`, and `InputError` if it returns
        bad vectors. Its own exceptions pass through.
        """
        _check_embedder(embedder)
        space, _ = await embed(embedder, ["How wide is a vector?"])
        await self._embed_missing(embedder, space, on_progress)
        await self._backend.use_space(space)
        self._root._embedder = embedder
        # Another writer may have added passages, in the old space, just before the switch.
        await self._embed_missing(embedder, space, None)

    async def _embed_missing(
        self, embedder: Embedder, space: Space, on_progress: Callable[[int, int], object] | None
    ) -> None:
        async with self._backend.snapshot() as snapshot:
            total = (await snapshot.totals(EVERYTHING)).passages
            done = await snapshot.count_embedded(space, EVERYTHING)
        after = 0
        while True:
            async with self._backend.snapshot() as snapshot:
                batch = await snapshot.unembedded(space, after, EMBED_BATCH)
            if not batch:
                return
            made, vectors = await embed(embedder, [row.embedding_text for row in batch])
            check_space(space, *made)
            keys = [row.key for row in batch]
            await self._backend.put_vectors(space, dict(zip(keys, vectors, strict=True)))
            after, done = keys[-1], done + len(keys)
            if on_progress is not None:
                on_progress(done, max(done, total))

    async def info(self) -> StoreInfo:
        """Count the documents and passages in scope, and name the trees and the embedding model."""
        return await self._in_snapshot(_read_info)

    async def fingerprints(self, origin: str | None = None) -> AsyncIterator[Fingerprint]:
        """Yield the fingerprint of each document in scope, or of one `origin`, by `doc_id`.

        It is safe to write while iterating.
        """
        after = ""
        while True:
            async with self._read() as (snapshot, scope):
                page = await snapshot.fingerprints(
                    scope, origin=origin, after=after, limit=FINGERPRINT_PAGE
                )
            for fingerprint in page:
                yield fingerprint
            if len(page) < FINGERPRINT_PAGE:
                return
            after = page[-1].doc_id

    async def fingerprints_of(self, doc_ids: Iterable[str]) -> dict[str, Fingerprint]:
        """Return the fingerprints of those of these documents that are stored and in scope.

        Raises `WrongTypeError` unless `doc_ids` is a collection of strings.
        """
        async with self._read() as (snapshot, scope):
            found = await snapshot.fingerprints_of(scope, _ids(doc_ids))
        return {fingerprint.doc_id: fingerprint for fingerprint in found}

    def _resolver(self, snapshot: Snapshot) -> Resolver:
        return Resolver(snapshot, self._predicates, self._scope, self._languages)

    @asynccontextmanager
    async def _read(self) -> AsyncIterator[tuple[Snapshot, Where]]:
        async with self._backend.snapshot() as snapshot:
            yield snapshot, await self._resolver(snapshot).scope()


async def stored_space(store: Store) -> Space | None:
    """Return the model and width of the index's vectors, or None. Cheaper than `Store.info`."""
    async with store._backend.snapshot() as snapshot:
        return (await snapshot.state()).space


async def stored_languages(store: Store) -> tuple[str, ...]:
    """Return English, then the code of each other language that a document is in."""
    return await store._in_snapshot(lambda _, resolver: resolver.languages())


async def make_rows(documents: Iterable[Document], *, checked: bool = False) -> list[DocumentRows]:
    """The first half of `Store.put`, which needs no database: check and analyse the documents."""
    return await asyncio.to_thread(
        _latest_rows, map(flatten if checked else to_rows, list(documents))
    )


async def put_rows(store: Store, rows: Sequence[DocumentRows]) -> None:
    """The second half of `Store.put`: embed and write."""
    if not rows:
        return None
    if store.embedder is None:
        return await store._backend.put(rows, None, ())
    check_space(await stored_space(store), store.embedder.model)
    texts = [passage.embedding_text for row in rows for passage in row.passages]
    return await store._backend.put(rows, *await embed(store.embedder, texts))


def journal_of(store: Store) -> JournalBackend:
    """Where the store keeps conversations. Raises `UsageError` if its backend keeps none."""
    journal: JournalBackend | None = getattr(store._backend, "journal", None)
    if journal is None:
        raise UsageError(
            f"{type(store._backend).__name__} has no `journal`, so it cannot hold conversations: "
            "keep them in a SQLite or PostgreSQL store"
        )
    return journal


async def _read_info(snapshot: Snapshot, resolver: Resolver) -> StoreInfo:
    scope, space = await resolver.scope(), (await snapshot.state()).space
    totals = await snapshot.totals(scope)
    embedded = await snapshot.count_embedded(space, scope) if space else 0
    trees = tuple(await snapshot.tree_ids(scope))
    model, dimensions = space or (None, None)
    unembedded = totals.passages - embedded
    return StoreInfo(totals.documents, totals.passages, trees, model, dimensions, unembedded)


def _latest_rows(documents: Iterable[DocumentRows]) -> list[DocumentRows]:
    """Of several documents with one id, the last wins."""
    return list({rows.document.doc_id: rows for rows in documents}.values())


def _ids(doc_ids: Iterable[str]) -> list[str]:
    ids = list(dict.fromkeys(doc_ids))
    if isinstance(doc_ids, str) or not all(isinstance(doc_id, str) for doc_id in ids):
        raise WrongTypeError("doc_ids must be a list of strings")
    return ids


def _check_embedder(embedder: object) -> None:
    if not isinstance(embedder, Embedder):
        raise WrongTypeError(
            f"an embedder needs `model` and `embed(texts)`, and {type(embedder).__name__} has not"
        )
