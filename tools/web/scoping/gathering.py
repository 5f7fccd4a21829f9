"""From planned queries to a context: discover, read, map."""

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
from .findings import allows, clip, map_sources, rank_sources
from .requests import WebOptions, WebRequest
from .results import WebContext, WebFinding, WebMeta, WebPlan, WebResult, miss
from .sharing import Shared

MAX_PAGE_CHARACTERS = 200_000
"""How much of each page a pack holds on to, and looks through for findings."""

MAX_SUMMARY_LENGTH = 4000

# After one of these, the question's other queries would only be refused too.
_HOPELESS = ("unauthorized", "quota", "rate_limited")

Announce = Callable[[Literal["search", "fetch", "map"]], Awaitable[None]]


class Gatherer:
    """Does the web work of one search or one pack, in which no URL is read twice."""

    def __init__(
        self, provider: Provider, reader: PageReader, *, concurrency: int, keep_raw: bool
    ) -> None:
        self._provider = provider
        self._reader = reader
        self._keep_raw = keep_raw
        self._searches = asyncio.Semaphore(concurrency)
        self._reads = asyncio.Semaphore(concurrency)
        self._pages = Shared[Page | ErrorInfo](keep=True)

    async def gather(
        self, request: WebRequest, plan: WebPlan, announce: Announce
    ) -> tuple[WebResult, bool]:
        """The result, and whether it is whole: nothing failed that might work another time."""
        began, options = clock(), request.options
        await announce("search")
        outcomes = await self._discover(plan.queries, options)
        replies = {query: o for query, o in outcomes.items() if isinstance(o, WebHits)}
        errors = {query: o for query, o in outcomes.items() if isinstance(o, ErrorInfo)}
        discovered, removed = rank_sources(replies.values(), options)
        if errors and not discovered:
            error = next(iter(errors.values()))
            return miss(request.request_id, "search_failed", error.message, error), False
        kept, pages = discovered[: options.max_sources], {}
        if options.fetch_pages and (urls := [s.url for s in kept[: options.fetch_top_k]]):
            await announce("fetch")
            read = await asyncio.gather(*(self._page(url, options) for url in urls))
            pages = dict(zip(urls, read, strict=True))
        await announce("map")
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
        whole = not errors and not any(s.fetch_error and s.fetch_error.retryable for s in sources)
        return WebResult(request.request_id, True, "web", context), whole

    async def _discover(
        self, queries: Sequence[str], options: WebOptions
    ) -> dict[str, WebHits | ErrorInfo]:
        # The first goes alone, so that a bad key or a spent quota is met only once.
        first = await self._search(queries[0], options)
        if isinstance(first, ErrorInfo) and first.code in _HOPELESS:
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
            return _info(error)
        except Exception as error:  # A host's own provider may raise anything.
            return ErrorInfo("error", f"{self._provider.name} failed: {cause(error)}")
        if not isinstance(reply, WebHits):
            kind = type(reply).__name__
            return ErrorInfo("bad_reply", f"{self._provider.name} returned {kind}, not WebHits")
        return reply

    async def _page(self, url: str, options: WebOptions) -> Page | ErrorInfo:
        page = await self._pages.run(url, partial(self._read, url))
        if isinstance(page, Page) and not allows(options, page.url):
            return ErrorInfo("blocked", f"{url} leads to {page.url}, which domain rules exclude")
        return page

    async def _read(self, url: str) -> Page | ErrorInfo:
        try:
            async with self._reads:
                page = await self._reader.read(url)
        except PageError as error:
            return _info(error)
        except MissingExtraError:
            raise  # No later try could go better, so it must not pass for one page's failure.
        except Exception as error:  # A host's resolver or transport may raise anything.
            return ErrorInfo("error", f"cannot read {url}: {cause(error)}", True)
        return replace(page, text=page.text[:MAX_PAGE_CHARACTERS])


def _info(error: CallError) -> ErrorInfo:
    return ErrorInfo(error.code, error.message, error.retryable)


def _summary(
    answers: Sequence[str], findings: Sequence[WebFinding]
) -> tuple[str | None, Literal["provider", "derived"] | None]:
    if answers:
        return clip(answers[0], MAX_SUMMARY_LENGTH), "provider"
    return (findings[0].text, "derived") if findings else (None, None)
