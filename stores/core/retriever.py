"""The SLEUTH retriever: a question in, pages out, with the search set up once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from frameweave.combinators.runtime.callbacks import MaybeAwaitable, call_hook
from frameweave.frames import InputError, WrongTypeError
from frameweave.frames.checks import check_callable, check_count

from ..filters import Filter, FilterLike, and_filters, as_filter
from ..filters.reading import read_filter
from ..memory.records import MemoryRecord
from ..model.embedder import Embedder, embed_query
from ..model.results import Hit, Mode, SearchQuery
from ..model.terms import query_terms
from ..model.vectors import check_space
from ..search.fusion import check_search
from .store import Store, stored_space

FilterBuilder: TypeAlias = Callable[[str, Mapping[str, Any]], MaybeAwaitable[FilterLike | None]]

_PAYLOAD_NAMES = {
    "question": "query",
    "topK": "limit",
    "top_k": "limit",
    "filters": "filter",
    "useEmbeddings": "use_embeddings",
}


class TextStore(Protocol):
    """Looks up a document's page by its id. A dict or a `Memory` will do."""

    def get(self, doc_id: str, /) -> Any:
        """Return text, something with a `text`, or None. The method may be plain or async."""


class Pages(list[Any]):
    """The pages, best first. `truncated` names each candidate store whose list was cut short."""

    truncated: tuple[str, ...] = ()


class _Payload(Struct, frozen=True):
    query: str = ""
    limit: int | None = None
    filter: Any = None
    pages: list[Any] | None = None
    use_embeddings: bool | None = None


class Retriever:
    """Call it with a question to get pages: `Hit`s, unless `resolve_page` makes something else.

    The store's scope always holds. `mode`, `candidate_stores`, `candidate_limit`, `per_document`
    and `planner` go to `Store.search`. Each function may be plain or async.

    An invalid option raises `UsageError`, `WrongTypeError` or `FilterParseError` at once.

    Args:
        text_store: where a hit's text is looked up by `doc_id`. Without an entry it keeps its own.
            The citation stays the passage's.
        embedder: embeds the question, in place of the store's. It must be the index's model.
        resolve_page: turns each hit into a page, or into None to leave it out.
        default_limit: how many pages a call gets if it gives no `limit`.
        use_provided_pages: whether a call that brings `pages` gets them back, with no search.
        use_embeddings: whether to search by vectors as well as by text. A `mode` or a candidate
            store that needs vectors turns it on.
        filter: applies to every search. A call's own filter narrows it further.
        filter_builder: called as `(query, payload)`. What it returns takes the place of `filter`.
    """

    def __init__(
        self,
        store: Store,
        *,
        text_store: TextStore | None = None,
        embedder: Embedder | None = None,
        resolve_page: Callable[[Hit], Any] | None = None,
        default_limit: int = 5,
        use_provided_pages: bool = True,
        use_embeddings: bool = False,
        mode: Mode | None = None,
        filter: FilterLike | None = None,
        filter_builder: FilterBuilder | None = None,
        candidate_stores: Sequence[str] | None = None,
        candidate_limit: int | None = None,
        per_document: int | None = None,
        planner: bool = True,
    ) -> None:
        _check_method("store", store, "search")
        if text_store is not None:
            _check_method("text_store", text_store, "get")
        if embedder is not None:
            _check_method("embedder", embedder, "embed")
        for name, hook in (("resolve_page", resolve_page), ("filter_builder", filter_builder)):
            if hook is not None:
                check_callable(name, hook)
        if isinstance(candidate_stores, str):
            candidate_stores = (candidate_stores,)
        self._search = SearchQuery(
            limit=check_count("default_limit", default_limit),
            mode=mode,
            per_document=per_document,
            candidate_stores=None if candidate_stores is None else tuple(candidate_stores),
            candidate_limit=candidate_limit,
            planner=planner,
        )
        check_search(self._search)
        self._store = store
        self._text_store = text_store
        self._embedder = embedder
        self._resolve_page = resolve_page
        self._use_provided_pages = use_provided_pages
        self._use_embeddings = (
            use_embeddings or mode in ("vector", "hybrid") or "vector" in (candidate_stores or ())
        )
        self._filter = as_filter(filter)
        self._filter_builder = filter_builder

    async def __call__(
        self,
        query: str | Mapping[str, Any] = "",
        *,
        limit: int | None = None,
        filter: FilterLike | None = None,
        pages: Iterable[Any] | None = None,
        use_embeddings: bool | None = None,
    ) -> Pages:
        """Retrieve pages for a question, or for a payload.

        A payload may hold any of these arguments, also as `question`, `topK`, `top_k`, `filters`
        and `useEmbeddings`, and anything else that `filter_builder` needs. An argument overrides
        the payload's, except that both filters apply.

        Raises `InputError` for a malformed payload, and whatever `Store.search` or the functions
        raise.
        """
        if isinstance(pages, str):
            raise WrongTypeError("pages must be a list: put this one in [ ]")
        given = {
            "limit": limit,
            "pages": None if pages is None else list(pages),
            "use_embeddings": use_embeddings,
        }
        payload = dict(query) if isinstance(query, Mapping) else {"query": query}
        payload |= {name: value for name, value in given.items() if value is not None}
        request = _read_payload(payload)
        if request.pages and self._use_provided_pages:
            return Pages(request.pages)
        default = self._filter
        if self._filter_builder is not None:
            built = await call_hook(self._filter_builder, request.query, payload)
            default = await read_filter(built)
        parts = [default, await read_filter(request.filter), await read_filter(filter)]
        return await self._retrieve(request, and_filters(parts) if any(parts) else None)

    async def _retrieve(self, request: _Payload, filter: Filter | None) -> Pages:
        search = self._search
        vectors = self._use_embeddings if request.use_embeddings is None else request.use_embeddings
        result = await self._store.search(
            request.query,
            filter=filter,
            limit=search.limit if request.limit is None else request.limit,
            mode=(search.mode or "hybrid") if vectors else "text",
            per_document=search.per_document,
            vector=await self._vector(request.query) if vectors else None,
            candidate_stores=search.candidate_stores if vectors else None,
            candidate_limit=search.candidate_limit,
            planner=search.planner,
        )
        pages = Pages(await self._with_texts(result.hits))
        if self._resolve_page is not None:
            resolved = [await call_hook(self._resolve_page, hit) for hit in pages]
            pages = Pages(page for page in resolved if page is not None)
        pages.truncated = result.truncated
        return pages

    async def _vector(self, query: str) -> Sequence[float] | None:
        """Embed the query, or return None to leave that, and any error, to the store."""
        if self._embedder is None or not query_terms(query):
            return None
        if (stored := await stored_space(self._store)) is None:
            return None
        # Given a bare vector, the store could check only its width.
        check_space(stored, self._embedder.model)
        return await embed_query(self._embedder, query)

    async def _with_texts(self, hits: Sequence[Hit]) -> Sequence[Hit]:
        if self._text_store is None:
            return hits
        doc_ids = dict.fromkeys(hit.doc_id for hit in hits)
        texts = {
            key: _page_text(key, await call_hook(self._text_store.get, key)) for key in doc_ids
        }
        return [
            hit if (text := texts[hit.doc_id]) is None else replace(hit, text=text) for hit in hits
        ]


def _check_method(name: str, value: object, method: str) -> None:
    if not callable(getattr(value, method, None)):
        raise WrongTypeError(f"{name} must have {method}(), and {type(value).__name__} has not")


def _read_payload(payload: Mapping[str, Any]) -> _Payload:
    named = {name: payload[name] for name in _Payload.__struct_fields__ if name in payload}
    if payload.get("filter") is not None and payload.get("filters") is not None:
        raise InputError("a payload may have 'filter' or 'filters', not both")
    for other, name in _PAYLOAD_NAMES.items():
        if named.get(name) is None and other in payload:
            named[name] = payload[other]
    try:
        return convert({k: v for k, v in named.items() if v is not None}, _Payload)
    except ValidationError as error:
        raise InputError(f"the retriever cannot use this request: {error}") from None


def _page_text(doc_id: str, page: object) -> str | None:
    if isinstance(page, MemoryRecord):
        page = page.value
    if page is None or isinstance(page, str):
        return page
    text = page.get("text") if isinstance(page, Mapping) else getattr(page, "text", None)
    if not isinstance(text, str):
        raise WrongTypeError(f"text_store gave {type(page).__name__} for {doc_id!r}, with no text")
    return text
