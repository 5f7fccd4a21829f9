"""A scoper's results. In JSON, a part of a result that does not apply is left out."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from frameweave.frames import ErrorInfo

Phase = Literal["plan", "search", "fetch", "map"]
Status = Literal["resolved_from_snapshot", "resolved_from_cache", "web", "miss"]
Reason = Literal["no_queries", "no_adapter", "search_failed", "not_eligible", "error"]


class WebPlan(Struct, frozen=True):
    """The queries to send. `intent`, `strategy` and `shape` describe them and are not sent."""

    queries: tuple[str, ...]
    intent: str = "general"
    strategy: str = "direct"
    shape: str = "text"
    warnings: tuple[str, ...] = ()


class WebSource(Struct, frozen=True):
    """A page. `id` depends only on `url`, so it is the same in every result."""

    id: str
    url: str
    domain: str
    title: str
    published_at: datetime | None = None
    snippet: str | None = None
    fetched: bool = False
    fetch_error: ErrorInfo | None = None


class WebFinding(Struct, frozen=True):
    """An exact excerpt of a fetched page, or a provider's snippet, which may not be verbatim."""

    text: str
    source_ids: tuple[str, ...]
    origin: Literal["snippet", "page"]


class WebMeta(Struct, frozen=True):
    """How a context was gathered.

    `discovered_count` is the distinct, allowed pages that were found; `source_count` is how many
    of those were kept; `evidence_count` is how many of those were read.
    """

    request_id: str
    queries_used: tuple[str, ...]
    retrieved_at: datetime
    source_count: int
    evidence_count: int
    discovered_count: int
    intent: str
    strategy: str
    shape: str
    timing_ms: float
    warnings: tuple[str, ...] = ()


class WebContext(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The findings for a question. Each of a finding's `source_ids` is in `sources`."""

    summary: str | None = None
    summary_origin: Literal["provider", "derived"] | None = None
    findings: tuple[WebFinding, ...]
    sources: tuple[WebSource, ...]
    meta: WebMeta
    raw: dict[str, Any] | None = None


class WebFailure(Struct, frozen=True, omit_defaults=True):
    """Why a question has no context. For `search_failed`, `cause` is the provider's error."""

    reason: Reason
    message: str
    cause: ErrorInfo | None = None


class ResolvedFrom(Struct, frozen=True):
    """The path in the snapshot or record that answered a question, and the value found there."""

    mapped_property: str
    value: Any


class WebResult(Struct, frozen=True, omit_defaults=True):
    """One question's outcome: a `context`, a value from the snapshot, or an `error`."""

    request_id: str
    ok: bool
    status: Status
    context: WebContext | None = None
    resolved_from: ResolvedFrom | None = None
    error: WebFailure | None = None


class PackScope(Struct, frozen=True):
    """A question's summary. `duplicate_of` names the earlier one whose outcome it shares."""

    question: str
    purpose: str | None
    status: Status
    summary: str | None
    duplicate_of: str | None


class PackOverview(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The primary question's context, if it has one, and a summary of every question by id."""

    primary_question_id: str
    primary: WebContext | None = None
    scopes: dict[str, PackScope]


class WebPackResult(Struct, frozen=True):
    """The outcomes by id, in the pack's order. `ok` is false only if every question missed."""

    request_id: str
    ok: bool
    results: dict[str, WebResult]
    pack: PackOverview


class WebEvent(Struct, frozen=True):
    """A question is about to enter a phase."""

    phase: Phase
    request_id: str
    question: str


def miss(
    request_id: str, reason: Reason, message: str, cause: ErrorInfo | None = None
) -> WebResult:
    """Build the result of a question that could not be answered."""
    return WebResult(request_id, False, "miss", error=WebFailure(reason, message, cause))
