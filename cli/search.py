"""`frameweave search`: search an index."""

import asyncio
from typing import Any

from msgspec.structs import asdict

from frameweave.frames import FrameweaveError, UsageError
from frameweave.stores import Embedder, Store, open_store
from frameweave.stores.core.store import stored_languages
from frameweave.stores.embeddings import load_embedder
from frameweave.stores.filters import Filter, as_filter
from frameweave.stores.model.results import Mode, SearchResult
from frameweave.stores.search.resolver import conjuncts

from ._terminal import print_json, warn


def command(
    query: str | None = None,
    /,
    *,
    db: str,
    filter: str | None = None,
    limit: int = 10,
    per_document: int | None = None,
    mode: Mode | None = None,
    explain: bool = False,
    queries: str | None = None,
    embed_model: str | None = None,
    embed_base_url: str | None = None,
    json: bool = False,
) -> None:
    """Search an index by text, meaning and filters.

    Args:
        query: The words to look for. Without them, the passages that pass --filter are listed.
            Put `--` before words that start with a dash.
        db: An index made by `frameweave index`.
        filter: Search only these passages, as in 'field("status", eq="Final")'.
        limit: The most hits.
        per_document: The most hits from one document.
        mode: How to rank. The default is hybrid if the index has vectors, and otherwise text.
        explain: Show how the search was run, with the number of passages at each step.
        queries: A JSON Lines file of `_id` and `text`. One JSON object is printed for each, with
            `query_id`.
        embed_model: What to embed the query with. The default is the model that the index records.
        embed_base_url: The address of the OpenAI-compatible server, if the index was made with one.
        json: Print an object with `hits`, and any `did_you_mean`. A hit has `doc_id`, `score`,
            `text`, `source`, `start_line`, `end_line`, `page`, `title`, `path`, `metadata`,
            `node_id` and `tree_id`.
    """
    if query is not None and queries is not None:
        raise UsageError("give a query or --queries, not both")
    if query is None and queries is None and filter is None:
        raise UsageError("give a query, --filter or --queries")
    parsed = as_filter(filter)
    asked: list[tuple[str | None, str]] = [(None, query or "")]
    if queries is not None:
        from ._queries import read_queries

        asked = list(read_queries(queries))

    async def run() -> None:
        ranks_by_meaning = mode != "text" and any(text for _, text in asked)
        embedder = (
            await embedder_for(db, embed_model, embed_base_url, mode) if ranks_by_meaning else None
        )
        async with open_store(db, embedder=embedder, create=False) as store:
            for query_id, text in asked:
                result = await store.search(
                    text,
                    filter=parsed,
                    limit=limit,
                    mode=mode,
                    per_document=per_document,
                    explain=explain,
                )
                if query_id is not None:
                    print_json({"query_id": query_id, **_as_json(result)})
                    continue
                meant = await store.suggest(text)
                if json:
                    print_json(_as_json(result) | ({"did_you_mean": meant} if meant else {}))
                else:
                    from ._hits import show

                    show(result, text, await stored_languages(store))
                    if not result.hits:
                        warn(await _why_no_hits(store, parsed))
                    if meant:
                        warn(f"did you mean: {meant}")

    asyncio.run(run())


async def embedder_for(
    db: str, model: str | None, base_url: str | None, mode: Mode | None
) -> Embedder | None:
    """Load `model`, or else the index's own embedding model. None if there is neither.

    If loading fails and no `model`, `base_url` or `mode` was given, it warns and returns None, so
    that the search uses text only. Otherwise the `FrameweaveError` is raised.
    """
    async with open_store(db, create=False) as store:
        name = model or (await store.info()).model
    if name is None:
        return None
    try:
        embedder = load_embedder(name, base_url=base_url)
        await embedder.embed(["Is the model there?"])
    except FrameweaveError as error:
        if mode or model or base_url:
            raise
        warn(f"searching by text only: {error}")
        return None
    return embedder


async def _why_no_hits(store: Store, filter: Filter | None) -> str:
    """Name a condition that no passage meets, which suggests a mistyped field, id or path."""
    for condition in conjuncts(filter):
        if not (await store.search(filter=condition, limit=1)).hits:
            return f"no hits: nothing in the index passes {condition}"
    return "no hits"


def _as_json(result: SearchResult) -> dict[str, Any]:
    return {name: value for name, value in asdict(result).items() if value or name == "hits"}
