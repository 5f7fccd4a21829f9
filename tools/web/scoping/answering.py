"""The steps that one question goes through, whether it is asked alone or in a pack."""

import hashlib
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from frameweave.combinators.runtime.callbacks import call_hook
from frameweave.frames import InputError, WrongTypeError

from ..common.bodies import cause
from ..common.queries import QueryLimits, fit
from ..pages.reader import PageReader, cache_key_of
from ..providers import Provider
from .cache import WebCache
from .gathering import Gatherer
from .requests import WebRequest, normalized
from .results import Phase, WebContext, WebEvent, WebPlan, WebResult, miss
from .sharing import SingleFlight
from .templates import render

T = TypeVar("T")
R = TypeVar("R")
Hook = Callable[[T], R | Awaitable[R]]

log = logging.getLogger("frameweave")


@dataclass
class Answerer:
    """Takes a question through a scoper's hooks, planner, cache, provider and reader."""

    provider: Provider | None
    reader: PageReader
    limits: QueryLimits
    planner: Hook[WebRequest, WebPlan]
    redact: Hook[str, str | None] | None
    is_eligible: Hook[WebRequest, bool] | None
    on_event: Hook[WebEvent, object] | None
    cache: WebCache | None
    keep_raw: bool
    running: SingleFlight[WebResult] = field(default_factory=SingleFlight)

    def gatherer(self, concurrency: int) -> Gatherer | None:
        """A new `Gatherer` for one search or one pack, or None if there is no provider."""
        if self.provider is None:
            return None
        return Gatherer(self.provider, self.reader, concurrency=concurrency, keep_raw=self.keep_raw)

    async def admit(self, request: WebRequest) -> WebRequest | WebResult:
        """Return the request with its question rendered, or a miss if it may not be searched.

        Raises `WrongTypeError` if the question is not a string.
        """
        try:
            request = render_question(request)
        except InputError as error:
            return miss(request.request_id, "no_queries", str(error))
        try:
            if self.is_eligible is None or await call_hook(self.is_eligible, request):
                return request
        except Exception as error:
            return _error_result(request, error)
        return miss(request.request_id, "not_eligible", "is_eligible refused the question")

    async def plan(self, request: WebRequest) -> WebPlan:
        """The queries exactly as they will be sent: redacted, shortened and deduplicated.

        Raises whatever the planner or `redact` raises, and `WrongTypeError` for a malformed plan.
        """
        await self._emit_event(request, "plan")
        plan = await call_hook(self.planner, request)
        if not isinstance(plan, WebPlan) or isinstance(plan.queries, str):
            raise WrongTypeError("a planner must return a WebPlan with a tuple of queries")
        queries: dict[str, str] = {}
        for query in plan.queries:
            if len(queries) == request.options.max_queries:
                break
            # Redact before shortening: the hook might not recognize a truncated secret.
            allowed = query if self.redact is None else await call_hook(self.redact, query)
            if any(map(str.isalnum, text := fit(allowed or "", self.limits))):
                queries.setdefault(normalized(text), text)
        return replace(plan, queries=tuple(queries.values()))

    async def answer(
        self, request: WebRequest, gatherer: Gatherer | None, *, force_web: bool, dedupe: str
    ) -> WebResult:
        """Answer an admitted request. Failures become a miss: only cancellation is raised."""
        try:
            plan = await self.plan(request)
            if not plan.queries:
                message = "; ".join(("no query is left to send", *plan.warnings))
                return miss(request.request_id, "no_queries", message)
            key = self._cache_key(request, plan, exact=dedupe != "normalized")
            work = partial(self._cached_or_gather, key, request, plan, gatherer, force_web)
            result = await (work() if dedupe == "off" else self.running.run((key, force_web), work))
        except Exception as error:
            return _error_result(request, error)
        return _update_meta(replace(result, request_id=request.request_id))

    async def _cached_or_gather(
        self, key: str, request: WebRequest, plan: WebPlan, gatherer: Gatherer | None, force: bool
    ) -> WebResult:
        warnings = []
        if self.cache is not None and not force:
            try:
                if isinstance(context := await self.cache.get(key, request), WebContext):
                    return WebResult(request.request_id, True, "resolved_from_cache", context)
            except Exception as error:
                warnings.append(f"the cache could not be read: {cause(error)}")
        if gatherer is None:
            return miss(request.request_id, "no_adapter", "the scoper has no provider")
        result, complete = await gatherer.gather(request, plan, partial(self._emit_event, request))
        if self.cache is not None and complete and result.context is not None:
            try:
                await self.cache.save(key, request, result.context)
            except Exception as error:
                warnings.append(f"the cache could not be written: {cause(error)}")
        return _update_meta(result, *warnings)

    def _cache_key(self, request: WebRequest, plan: WebPlan, *, exact: bool) -> str:
        """The planner and `redact` cannot be hashed, so the queries that they produced are."""
        provider = [getattr(self.provider, name, None) for name in ("name", "base_url")]
        reader = cache_key_of(self.reader) if request.options.fetch_pages else None
        queries = plan.queries if exact else [normalized(query) for query in plan.queries]
        return _digest(request_key(request, exact=exact), queries, provider, reader, self.keep_raw)

    async def _emit_event(self, request: WebRequest, phase: Phase) -> None:
        if self.on_event is not None:
            try:
                event = WebEvent(phase, request.request_id, request.question)
                await call_hook(self.on_event, event)
            except Exception:
                log.exception("on_event failed, and the search goes on")


def render_question(request: WebRequest) -> WebRequest:
    """Fill the question's `{{fields}}` from the record.

    Raises `InputError` if it cannot be rendered or is empty, and `WrongTypeError` for a non-string.
    """
    if not isinstance(request.question, str):
        raise WrongTypeError(f"question must be text, not {type(request.question).__name__}")
    if not (question := render(request.question, request.record)):
        raise InputError("the question is empty")
    return replace(request, question=question)


def request_key(request: WebRequest, *, exact: bool) -> str:
    """A hash shared by duplicate requests. Unless `exact`, the question is normalized first."""
    question = request.question if exact else normalized(request.question)
    return _digest(question, request.record, request.options)


def _digest(*parts: object) -> str:
    """Hash data regardless of key order. Stored cache entries depend on this exact form."""
    return hashlib.sha256(ascii(_canonical(parts)).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        return {key: _canonical(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return [_canonical(item) for item in value] if isinstance(value, list | tuple) else value


def _error_result(request: WebRequest, error: Exception) -> WebResult:
    return miss(request.request_id, "error", f"{type(error).__name__}: {error}")


def _update_meta(result: WebResult, *warnings: str) -> WebResult:
    """Add `warnings`, and put the result's id in its context, which may be another request's."""
    if (context := result.context) is None:
        return result
    warnings = context.meta.warnings + warnings
    meta = replace(context.meta, request_id=result.request_id, warnings=warnings)
    return replace(result, context=replace(context, meta=meta))
