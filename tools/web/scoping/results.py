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
    """A page. `id` depends only on `url`, so it is the same in every result.

    URLs that differ in fragment, default port, tracking parameters or host case are one source. So
    are those found, on reading, to end at one page, whose URL the source then has.
    """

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
    """The findings for a question. Each of a finding's `source_ids` is in `sources`.

    `summary` is the provider's answer, or else the first finding (`derived`). A provider's answer
    is not used if a domain rule removed one of its hits. With `raw_passthrough`, `raw` holds the
    provider's reply to each query.
    """

    summary: str | None = None
    summary_origin: Literal["provider", "derived"] | None = None
    findings: tuple[WebFinding, ...]
    sources: tuple[WebSource, ...]
    meta: WebMeta
    raw: dict[str, Any] | None = None


class WebFailure(Struct, frozen=True, omit_defaults=True):
    """Why a question has no context.

    | `reason` | When |
    |---|---|
    | `search_failed` | A query failed, and no other found anything. `cause` says why |
    | `no_queries` | The question is empty, too long or lacks a field, or `redact` left no query |
    | `no_adapter` | The scoper has no provider |
    | `not_eligible` | `is_eligible` refused the question |
    | `error` | A hook raised |

    If one query fails and another finds something, the failure is in the context's `meta.warnings`.
    """

    reason: Reason
    message: str
    cause: ErrorInfo | None = None


class ResolvedFrom(Struct, frozen=True):
    """The path in the snapshot or record that answered a question, and the value found there."""

    mapped_property: str
    value: Any


class WebResult(Struct, frozen=True, omit_defaults=True):
    """One question's outcome. A part that does not apply is None, and is left out of the JSON.

    | `status` | Then |
    |---|---|
    | `web` | It was searched, and `context` has the findings, which may be none |
    | `resolved_from_cache` | `context` came from the cache |
    | `resolved_from_snapshot` | `resolved_from` has the `mapped_property` and its `value` |
    | `miss` | It failed, and `error` says why |
    """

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
