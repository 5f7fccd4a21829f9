"""The steps that one question goes through, whether it comes alone or in a pack."""

import hashlib
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from frameweave.frames import InputError, WrongTypeError

from ..common.bodies import cause
from ..common.queries import QueryLimits, fit
from ..pages.reader import PageReader
from ..providers import Provider
from .cache import WebCache
from .gathering import Gatherer
from .requests import WebRequest, normalized
from .results import WebContext, WebEvent, WebPlan, WebResult, miss
from .sharing import Shared
from .templates import render

T = TypeVar("T")
R = TypeVar("R")
Hook = Callable[[T], R | Awaitable[R]]

log = logging.getLogger("frameweave")


@dataclass
class Steps:
    """A scoper's parts and hooks, and what it does with them."""

    provider: Provider | None
    reader: PageReader
    limits: QueryLimits
    planner: Hook[WebRequest, WebPlan]
    redact: Hook[str, str | None] | None
    is_eligible: Hook[WebRequest, bool] | None
    on_event: Hook[WebEvent, object] | None
    cache: WebCache | None
    keep_raw: bool
    running: Shared[WebResult] = field(default_factory=Shared)

    def gatherer(self, concurrency: int) -> Gatherer | None:
        if self.provider is None:
            return None
        return Gatherer(self.provider, self.reader, concurrency=concurrency, keep_raw=self.keep_raw)

    async def admit(self, request: WebRequest) -> WebRequest | WebResult:
        """The request with its question rendered, or the reason that it goes no further."""
        try:
            request = rendered(request)
        except InputError as error:
            return miss(request.request_id, "no_queries", str(error))
        try:
            if self.is_eligible is None or await _call(self.is_eligible, request):
                return request
        except Exception as error:
            return _broken(request, error)
        return miss(request.request_id, "not_eligible", "is_eligible refused the question")

    async def plan(self, request: WebRequest) -> WebPlan:
        """The queries exactly as the provider will be given them."""
        await self._announce(request, "plan")
        plan = await _call(self.planner, request)
        if not isinstance(plan, WebPlan) or isinstance(plan.queries, str):
            raise WrongTypeError("a planner must return a WebPlan with a tuple of queries")
        queries: dict[str, str] = {}
        for query in plan.queries:
            if len(queries) == request.options.max_queries:
                break
            # Redacted first: once a secret has been cut short, the hook might not know it.
            allowed = query if self.redact is None else await _call(self.redact, query)
            if any(map(str.isalnum, text := fit(allowed or "", self.limits))):
                queries.setdefault(normalized(text), text)
        return replace(plan, queries=tuple(queries.values()))

    async def answer(
        self, request: WebRequest, gatherer: Gatherer | None, *, force_web: bool, dedupe: str
    ) -> WebResult:
        """The outcome for a request that was admitted. Only cancellation is raised."""
        try:
            plan = await self.plan(request)
            if not plan.queries:
                message = "; ".join(("no query is left to send", *plan.warnings))
                return miss(request.request_id, "no_queries", message)
            key = self._key(request, plan, exact=dedupe != "normalized")
            work = partial(self._recall_or_gather, key, request, plan, gatherer, force_web)
            result = await (work() if dedupe == "off" else self.running.run((key, force_web), work))
        except Exception as error:
            return _broken(request, error)
        return _revised(replace(result, request_id=request.request_id))

    async def _recall_or_gather(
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
        result, whole = await gatherer.gather(request, plan, partial(self._announce, request))
        if self.cache is not None and whole and result.context is not None:
            try:
                await self.cache.save(key, request, result.context)
            except Exception as error:
                warnings.append(f"the cache could not be written: {cause(error)}")
        return _revised(result, *warnings)

    def _key(self, request: WebRequest, plan: WebPlan, *, exact: bool) -> str:
        """The queries stand for the planner and for `redact`, which have no form to digest."""
        provider = [getattr(self.provider, name, None) for name in ("name", "base_url")]
        reader = self.reader._settings() if request.options.fetch_pages else None
        queries = plan.queries if exact else [normalized(query) for query in plan.queries]
        return digest(identity(request, exact=exact), queries, provider, reader, self.keep_raw)

    async def _announce(
        self, request: WebRequest, phase: Literal["plan", "search", "fetch", "map"]
    ) -> None:
        if self.on_event is not None:
            try:
                await _call(self.on_event, WebEvent(phase, request.request_id, request.question))
            except Exception:
                log.exception("on_event failed, and the search goes on")


def rendered(request: WebRequest) -> WebRequest:
    if not isinstance(request.question, str):
        raise WrongTypeError(f"question must be text, not {type(request.question).__name__}")
    if not (question := render(request.question, request.record)):
        raise InputError("the question is empty")
    return replace(request, question=question)


def identity(request: WebRequest, *, exact: bool) -> str:
    question = request.question if exact else normalized(request.question)
    return digest(question, request.record, request.options)


def digest(*parts: object) -> str:
    """The same for equal data, in whatever order its keys were written."""
    return hashlib.sha256(ascii(_settled(parts)).encode()).hexdigest()


def _settled(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        return {key: _settled(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return [_settled(item) for item in value] if isinstance(value, list | tuple) else value


async def _call(hook: Hook[T, R], argument: T) -> R:
    outcome = hook(argument)
    return await outcome if inspect.isawaitable(outcome) else outcome


def _broken(request: WebRequest, error: Exception) -> WebResult:
    return miss(request.request_id, "error", f"{type(error).__name__}: {error}")


def _revised(result: WebResult, *warnings: str) -> WebResult:
    """With its own id in its context, which may have been gathered for another request."""
    if (context := result.context) is None:
        return result
    warnings = context.meta.warnings + warnings
    meta = replace(context.meta, request_id=result.request_id, warnings=warnings)
    return replace(result, context=replace(context, meta=meta))
