"""Turns planned queries into a context: searches, reads pages and extracts findings."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from time import perf_counter as clock
from typing import Literal

from anyio import to_thread
from msgspec.structs import replace

from frameweave.frames import CallError, ErrorInfo, MissingExtraError

from ..common.bodies import cause
from ..common.errors import PageError
from ..pages.reader import Page, PageReader
from ..providers import Provider, WebHits, WebQuery
from .findings import clip, map_sources, merge_redirected, rank_sources, url_allowed
from .requests import WebOptions, WebRequest
from .results import Phase, WebContext, WebFinding, WebMeta, WebPlan, WebResult, miss
from .sharing import SingleFlight

MAX_PAGE_CHARACTERS = 200_000
"""How much of each page a pack keeps, and searches for findings."""

MAX_SUMMARY_LENGTH = 4000

# After one of these, the question's other queries would fail the same way.
_FATAL_CODES = ("unauthorized", "quota", "rate_limited")

EmitEvent = Callable[[Phase], Awaitable[None]]


class Gatherer:
    """Runs the searches and page reads of one question or one pack, reading each URL once."""

    def __init__(
        self, provider: Provider, reader: PageReader, *, concurrency: int, keep_raw: bool
    ) -> None:
        self._provider = provider
        self._reader = reader
        self._keep_raw = keep_raw
        self._searches = asyncio.Semaphore(concurrency)
        self._reads = asyncio.Semaphore(concurrency)
        self._pages = SingleFlight[Page | ErrorInfo](keep=True)

    async def gather(
        self, request: WebRequest, plan: WebPlan, emit_event: EmitEvent
    ) -> tuple[WebResult, bool]:
        """Return the result, and whether it is complete enough to cache.

        It is not if a query failed, or a page failed in a way that a retry might fix. Such failures
        are reported in the result. Raises `MissingExtraError` if the reader lacks the `web` extra.
        """
        began, options = clock(), request.options
        await emit_event("search")
        outcomes = await self._search_all(plan.queries, options)
        replies = {query: o for query, o in outcomes.items() if isinstance(o, WebHits)}
        errors = {query: o for query, o in outcomes.items() if isinstance(o, ErrorInfo)}
        discovered, removed = rank_sources(replies.values(), options)
        if errors and not discovered:
            error = next(iter(errors.values()))
            return miss(request.request_id, "search_failed", error.message, error), False
        kept = discovered[: options.max_sources]
        pages: dict[str, Page | ErrorInfo] = {}
        if options.fetch_pages and (urls := [s.url for s in kept[: options.fetch_top_k]]):
            await emit_event("fetch")
            read = await asyncio.gather(*(self._page(url, options) for url in urls))
            discovered, pages = merge_redirected(discovered, dict(zip(urls, read, strict=True)))
            kept = discovered[: options.max_sources]
        await emit_event("map")
        mapping = partial(map_sources, kept, pages, " ".join([request.question, *replies]), options)
        sources, findings = await to_thread.run_sync(mapping) if pages else mapping()
        failures = (f"the query {query!r} failed: {e.message}" for query, e in errors.items())
        meta = WebMeta(
            request_id=request.request_id,
            queries_used=tuple(outcomes),
            retrieved_at=datetime.now(UTC),
            source_count=len(sources),
            evidence_count=sum(source.fetched for source in sources),
            discovered_count=len(discovered),
            intent=plan.intent,
            strategy=plan.strategy,
            shape=plan.shape,
            timing_ms=round((clock() - began) * 1000, 1),
            warnings=(*plan.warnings, *failures),
        )
        # A provider's summary may rest on pages that the domain rules have ruled out.
        answers = [r.answer for r in replies.values() if r.answer and r.hits and not removed]
        raw = {query: reply.raw for query, reply in replies.items()} if self._keep_raw else None
        summary, origin = _summary(answers, findings)
        context = WebContext(
            summary=summary,
            summary_origin=origin,
            findings=findings,
            sources=sources,
            meta=meta,
            raw=raw,
        )
        complete = not errors and not any(
            s.fetch_error and s.fetch_error.retryable for s in sources
        )
        return WebResult(request.request_id, True, "web", context), complete

    async def _search_all(
        self, queries: Sequence[str], options: WebOptions
    ) -> dict[str, WebHits | ErrorInfo]:
        # Send the first alone, so that a bad key or an exhausted quota costs one request.
        first = await self._search(queries[0], options)
        if isinstance(first, ErrorInfo) and first.code in _FATAL_CODES:
            return {queries[0]: first}
        others = await asyncio.gather(*(self._search(query, options) for query in queries[1:]))
        return dict(zip(queries, [first, *others], strict=True))

    async def _search(self, text: str, options: WebOptions) -> WebHits | ErrorInfo:
        query = WebQuery(
            text,
            options.max_results_per_query or 1,
            tuple(options.include_domains or ()),
            tuple(options.exclude_domains or ()),
            options.freshness_days,
            options.topic,
        )
        try:
            async with self._searches:
                reply = await self._provider.search(query)
        except CallError as error:
            return _error_info(error)
        except Exception as error:  # A host's own provider may raise anything.
            return ErrorInfo("error", f"{self._provider.name} failed: {cause(error)}")
        if not isinstance(reply, WebHits):
            kind = type(reply).__name__
            return ErrorInfo("bad_reply", f"{self._provider.name} returned {kind}, not WebHits")
        return reply

    async def _page(self, url: str, options: WebOptions) -> Page | ErrorInfo:
        page = await self._pages.run(url, partial(self._read, url))
        if isinstance(page, Page) and not url_allowed(options, page.url):
            return ErrorInfo("blocked", f"{url} leads to {page.url}, which domain rules exclude")
        return page

    async def _read(self, url: str) -> Page | ErrorInfo:
        try:
            async with self._reads:
                page = await self._reader.read(url)
        except PageError as error:
            return _error_info(error)
        except MissingExtraError:
            raise  # Every page would fail this way, so do not report it as one page's failure.
        except Exception as error:  # A host's resolver or transport may raise anything.
            return ErrorInfo("error", f"cannot read {url}: {cause(error)}", True)
        return replace(page, text=page.text[:MAX_PAGE_CHARACTERS])


def _error_info(error: CallError) -> ErrorInfo:
    return ErrorInfo(error.code, error.message, error.retryable)


def _summary(
    answers: Sequence[str], findings: Sequence[WebFinding]
) -> tuple[str | None, Literal["provider", "derived"] | None]:
    if answers:
        return clip(answers[0], MAX_SUMMARY_LENGTH), "provider"
    return (findings[0].text, "derived") if findings else (None, None)
