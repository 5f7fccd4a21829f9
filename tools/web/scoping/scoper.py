"""The web scoper: from a question and what is already known, to sourced web context."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any, Self

from msgspec.structs import replace

from frameweave.frames import CallError, InputError, UsageError, WrongTypeError, new_id
from frameweave.frames.checks import check_callable

from ...definition import Tool
from ..common.queries import QueryLimits
from ..common.urls import in_domains
from ..pages.reader import PageReader
from ..providers import Provider
from .answering import Answerer, Hook, render_question
from .cache import WebCache
from .packs import PackRun, requests_of
from .planner import plan_queries
from .requests import DEFAULTS, Topic, WebOptions, WebPack, WebRequest, check_type
from .results import WebContext, WebEvent, WebPackResult, WebPlan, WebResult

_CONCURRENCY = 3


class WebScoper:
    """Plans queries, searches, reads pages, and gives findings with their sources.

    Identical questions that are asked at the same time share one search. Hooks may be plain or
    async. Closing the scoper closes its provider and its reader.

    Construction raises `WrongTypeError` if the provider, cache, defaults or a hook has the wrong
    type.

    Args:
        provider: without one, `plan` and snapshots work, and the rest misses with `no_adapter`.
        reader: by default, a `PageReader` for the public internet.
        defaults: options for every question.
        cache: where to cache results, such as a `MemoryCache`. Failures are never saved.
        planner: turns a request into a `WebPlan`.
        redact: gets each query before it is sent, and returns the text to send, or None to drop it.
            A query may be only a part of the question.
        is_eligible: says whether a question may go to the web, or to the cache.
        on_event: is called with a `WebEvent` before each phase. Its errors are logged.
        query_limits: what queries are fitted to; by default the provider's `limits`.
        raw_passthrough: whether `context.raw` holds the provider's reply to each query.
    """

    def __init__(
        self,
        provider: Provider | None = None,
        *,
        reader: PageReader | None = None,
        defaults: WebOptions | None = None,
        cache: WebCache | None = None,
        planner: Hook[WebRequest, WebPlan] = plan_queries,
        redact: Hook[str, str | None] | None = None,
        is_eligible: Hook[WebRequest, bool] | None = None,
        on_event: Hook[WebEvent, object] | None = None,
        query_limits: QueryLimits | None = None,
        raw_passthrough: bool = False,
    ) -> None:
        if provider is not None and not (hasattr(provider, "search") and hasattr(provider, "name")):
            raise WrongTypeError(f"a provider has a name and a search method, unlike {provider!r}")
        if cache is not None and not (hasattr(cache, "get") and hasattr(cache, "save")):
            raise WrongTypeError("a cache has get and save methods: try MemoryCache(store.memory)")
        hooks = {"redact": redact, "is_eligible": is_eligible, "on_event": on_event}
        for name, hook in {"planner": planner, **hooks}.items():
            if hook is not None:
                check_callable(name, hook)
        self.defaults = DEFAULTS.overlay(defaults)
        self._closed = False
        self._answerer = Answerer(
            provider,
            reader or PageReader(),
            query_limits or getattr(provider, "limits", None) or QueryLimits(),
            planner,
            redact,
            is_eligible,
            on_event,
            cache,
            raw_passthrough,
        )

    async def plan(
        self,
        question: str,
        *,
        record: Mapping[str, Any] | None = None,
        options: WebOptions | None = None,
    ) -> WebPlan:
        """The queries that `search` would use, without sending them.

        If the question cannot be rendered, the plan has no queries and `warnings` says why. Raises
        `WrongTypeError` for an argument of the wrong type, and whatever the planner or `redact`
        raises.
        """
        return await self._preview(self._request(question, record, options, None))

    async def plan_many(self, pack: WebPack) -> dict[str, WebPlan]:
        """The plan of each question in a pack, by id. Sends nothing, and raises as `plan` does."""
        pairs = requests_of(pack, self.defaults)
        return {question.id: await self._preview(request) for question, request in pairs}

    async def search(
        self,
        question: str,
        *,
        record: Mapping[str, Any] | None = None,
        options: WebOptions | None = None,
        request_id: str | None = None,
        force_web: bool = False,
    ) -> WebResult:
        """Answer one question. `force_web` skips the cache lookup.

        A failure is returned as a result that is not `ok`. Finding nothing is `ok`. Raises
        `UsageError` if the scoper is closed, and `WrongTypeError` for an argument of the wrong
        type.
        """
        self._check_open()
        request = await self._answerer.admit(self._request(question, record, options, request_id))
        if isinstance(request, WebResult):
            return request
        gatherer = self._answerer.gatherer(_CONCURRENCY)
        return await self._answerer.answer(
            request, gatherer, force_web=force_web, dedupe="normalized"
        )

    async def search_many(self, pack: WebPack) -> WebPackResult:
        """Answer every question of a pack, reading each distinct URL at most once.

        A question that fails is a miss, and does not affect the others. Raises `UsageError` if the
        scoper is closed, and `WrongTypeError` if `pack` is not a `WebPack`.
        """
        self._check_open()
        if not isinstance(pack, WebPack):
            raise WrongTypeError(f"search_many takes a WebPack, not {type(pack).__name__}")
        return await PackRun(self._answerer, pack, self.defaults).run()

    def as_tool(self, *, name: str = "web_search") -> Tool[..., Any]:
        """A tool for a router. A model can narrow the host's domain rules, but not widen them.

        It takes `question`, `include_domains`, `freshness_days` and `topic`. The `reason` of a miss
        becomes the call's error code. Raises `UsageError` if `name` is not a valid tool name.
        """

        async def web_search(
            question: str,
            include_domains: list[str] | None = None,
            freshness_days: int | None = None,
            topic: Topic | None = None,
        ) -> WebContext | None:
            """Search the web. Gives findings, each with the ids of its sources, and the sources.

            Args:
                question: what to find out, with any names and identifiers in full.
                include_domains: search only these domains, such as python.org.
                freshness_days: look for pages of the last so many days.
                topic: the kind of source to search.
            """
            try:
                options = self._tool_options(include_domains, freshness_days, topic)
            except UsageError as error:
                raise CallError("invalid_arguments", str(error)) from None
            # A model has no record, so braces in its question are only text.
            result = await self.search(question.replace("{{", r"\{{"), options=options)
            if (failure := result.error) is not None:
                retryable = failure.cause is not None and failure.cause.retryable
                raise CallError(failure.reason, failure.message, retryable)
            return result.context

        return Tool(web_search, name=name, read_only=True)

    async def aclose(self) -> None:
        """Close the reader and the provider, even if one raises. Later searches are refused."""
        self._closed = True
        async with AsyncExitStack() as stack:
            for part in (self._answerer.provider, self._answerer.reader):
                if close := getattr(part, "aclose", None):
                    stack.push_async_callback(close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()

    def _request(
        self,
        question: str,
        record: Mapping[str, Any] | None,
        options: WebOptions | None,
        request_id: str | None,
    ) -> WebRequest:
        check_type("record", record, Mapping)
        options = self.defaults.overlay(options)
        options = replace(options, fetch_pages=bool(options.fetch_pages))
        return WebRequest(request_id or new_id(), question, dict(record or {}), options)

    async def _preview(self, request: WebRequest) -> WebPlan:
        try:
            request = render_question(request)
        except InputError as error:
            return WebPlan((), warnings=(str(error),))
        return await self._answerer.plan(request)

    def _tool_options(
        self, domains: list[str] | None, days: int | None, topic: Topic | None
    ) -> WebOptions:
        options = WebOptions(include_domains=domains or None, freshness_days=days, topic=topic)
        allowed = self.defaults.include_domains
        if allowed and not all(in_domains(d, allowed) for d in options.include_domains or ()):
            raise UsageError(f"include_domains must be within {', '.join(allowed)}")
        return options

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("the scoper is closed")
