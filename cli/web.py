"""`frameweave web`: gather sourced web context for a question, or for a pack of them."""

import asyncio
from contextlib import AsyncExitStack
from json import loads
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from msgspec.structs import replace

from frameweave.frames import InputError, UsageError
from frameweave.tools.web import PROVIDERS, MemoryCache, PageReader, WebOptions, WebScoper
from frameweave.tools.web.common.bodies import default_user_agent
from frameweave.tools.web.scoping.packfiles import parse_options, read_pack
from frameweave.tools.web.scoping.results import WebContext, WebPackResult, WebPlan, WebResult

from ._terminal import print_json, safe, warn

Outcome = WebResult | WebPackResult | WebPlan | dict[str, WebPlan]


def command(
    question: str | None = None,
    /,
    *,
    provider: Literal["tavily", "brave", "searxng", "wikipedia"] | None = None,
    base_url: str | None = None,
    pack: Path | None = None,
    plan: bool = False,
    record: str | None = None,
    template: list[str] | None = None,
    hint: list[str] | None = None,
    include_domain: list[str] | None = None,
    exclude_domain: list[str] | None = None,
    prefer_domain: list[str] | None = None,
    freshness_days: int | None = None,
    topic: Literal["general", "news", "finance"] | None = None,
    max_queries: int | None = None,
    max_sources: int | None = None,
    fetch_pages: Annotated[bool | None, Parameter(negative="--no-fetch-pages")] = None,
    options: str = "{}",
    allow_origin: list[str] | None = None,
    db: str | None = None,
    ttl: float = 86_400,
    force_web: bool = False,
    timeout: float = 20,
    request_id: str | None = None,
    json: bool = False,
    contact: Annotated[str | None, Parameter(env_var="FRAMEWEAVE_CONTACT")] = None,
) -> int:
    """Gather sourced web context for a question.

    The exit status is 0 even if nothing is found. It is 1 if the search fails, or every question of
    a pack does, and 2 for bad input, such as a question that gives no query.

    Args:
        question: What to find out. It may hold {{field}} templates.
        provider: The search service. Keys are read from TAVILY_API_KEY and BRAVE_API_KEY.
        base_url: Where the service is. searxng needs it.
        pack: A JSON file of several questions, in place of QUESTION. It has the fields of a
            WebPack, in snake_case or camelCase.
        plan: Show the queries and send nothing.
        record: Known facts, as a JSON object.
        template: A query to send in place of the planned ones. May be repeated.
        hint: Words to add to a query. May be repeated.
        include_domain: Keep only sources in this domain. May be repeated.
        exclude_domain: Drop sources in this domain. May be repeated.
        prefer_domain: Put sources in this domain first. May be repeated.
        freshness_days: Look for pages of the last so many days.
        topic: The kind of source to search.
        max_queries: Queries for each question; 3 by default.
        max_sources: Sources for each question; 10 by default.
        fetch_pages: Read the best pages. By default a pack does, and one question does not.
        options: Any other options, as a JSON object: {"max_findings": 3, "gap_fill": true}.
        allow_origin: An origin to read even though it is not public. May be repeated.
        db: A store in which to remember results.
        ttl: Seconds for which a remembered result is used.
        force_web: Search even if the answer is remembered, or in the pack's snapshot.
        timeout: Seconds for each request and each page.
        request_id: The id that the result carries. By default it is a new one.
        json: Print the result as JSON.
        contact: Your email address or URL, to send in the User-Agent. Wikipedia asks for one.
    """
    if (question is None) == (pack is None):
        raise UsageError("give either a QUESTION or --pack FILE")
    if provider is None and not plan:
        raise UsageError(f"choose a --provider: {', '.join(PROVIDERS)}")
    flags = WebOptions(
        query_templates=template,
        hints=hint,
        include_domains=include_domain,
        exclude_domains=exclude_domain,
        preferred_domains=prefer_domain,
        freshness_days=freshness_days,
        topic=topic,
        max_queries=max_queries,
        max_sources=max_sources,
        fetch_pages=fetch_pages,
    )
    facts, chosen = _parse_record(record), parse_options(options).overlay(flags)
    if (questions := None if pack is None else read_pack(pack)) is not None:
        questions = replace(
            questions,
            record={**(questions.record or {}), **facts},
            options=(questions.options or WebOptions()).overlay(chosen),
            force_web=force_web or questions.force_web,
            request_id=request_id or questions.request_id,
        )

    async def run() -> Outcome:
        if plan or provider is None:
            limits = PROVIDERS[provider].limits if provider else None
            async with WebScoper(query_limits=limits) as scoper:
                if questions is not None:
                    return await scoper.plan_many(questions)
                return await scoper.plan(question or "", record=facts, options=chosen)
        async with AsyncExitStack() as stack:
            shared: dict[str, Any] = {"timeout": timeout, "user_agent": default_user_agent(contact)}
            reader = PageReader(allow_origins=allow_origin or (), **shared)
            service = PROVIDERS[provider](base_url=base_url, **shared)
            scoper = WebScoper(service, reader=reader, cache=await _cache(stack, db, ttl))
            await stack.enter_async_context(scoper)
            if questions is not None:
                return await scoper.search_many(questions)
            return await scoper.search(
                question or "",
                record=facts,
                options=chosen,
                request_id=request_id,
                force_web=force_web,
            )

    outcome = asyncio.run(run())
    if json:
        print_json(outcome)
    return _report(outcome, quiet=json)


def _parse_record(record: str | None) -> dict[str, Any]:
    try:
        facts = loads(record or "{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"--record is not JSON: {error}") from None
    if not isinstance(facts, dict):
        raise InputError('--record takes a JSON object, such as {"product": "log4j"}')
    return facts


async def _cache(stack: AsyncExitStack, db: str | None, ttl: float) -> MemoryCache | None:
    if db is None:
        return None
    from frameweave.stores import open_store

    store = await stack.enter_async_context(open_store(db))
    return MemoryCache(store.memory, ttl=ttl)


def _report(outcome: Outcome, *, quiet: bool, label: str = "") -> int:
    """Print the outcome unless `quiet`, warn of failures, and return the exit status."""
    if isinstance(outcome, WebPackResult | dict):
        parts = outcome if isinstance(outcome, dict) else outcome.results
        statuses: list[int] = []
        for name, part in parts.items():
            if not quiet:
                print("\n" * bool(statuses) + safe(f"== {name} =="))
            statuses.append(_report(part, quiet=quiet, label=f"{name}: "))
        return min(statuses)
    shown = _format_plan(outcome) if isinstance(outcome, WebPlan) else _format_result(outcome)
    lines, warnings, status = shown
    for line in () if quiet else lines:
        print(safe(line))
    for warning in dict.fromkeys(warnings):
        warn(label + warning)
    return status


def _format_plan(plan: WebPlan) -> tuple[list[str], list[str], int]:
    """The lines to print, the warnings and the exit status."""
    if not plan.queries:
        return [], list(plan.warnings) or ["no query is left to send"], 2
    about = f"(intent {plan.intent}, strategy {plan.strategy}, shape {plan.shape})"
    return [*plan.queries, about], list(plan.warnings), 0


def _format_result(result: WebResult) -> tuple[list[str], list[str], int]:
    """The lines to print, the warnings and the exit status."""
    if (error := result.error) is not None:
        return [], [f"{error.reason}: {error.message}"], 2 if error.reason == "no_queries" else 1
    if (known := result.resolved_from) is not None:
        return [f"{known.mapped_property} = {known.value!r} (from the snapshot)"], [], 0
    assert result.context is not None
    lines = _context_lines(result.context)
    if result.status == "resolved_from_cache":
        lines.append(f"(remembered from {result.context.meta.retrieved_at:%Y-%m-%d %H:%M} UTC)")
    unread = [source.fetch_error.message for source in result.context.sources if source.fetch_error]
    return lines, [*result.context.meta.warnings, *unread], 0


def _context_lines(context: WebContext) -> list[str]:
    if not context.sources:
        return ["Nothing was found."]
    numbers = {source.id: f"[{n}]" for n, source in enumerate(context.sources, 1)}
    lines = [context.summary or "", ""] if context.summary_origin == "provider" else []
    for finding in context.findings:
        marks = "".join(numbers[name] for name in finding.source_ids)
        lines.append(f"- {' '.join(finding.text.split())} {marks} ({finding.origin})")
    return [*lines, "", *(f"{numbers[s.id]} {s.title}  {s.url}" for s in context.sources)]
