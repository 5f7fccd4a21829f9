"""The results of a research run, and the check that every quote must pass."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta, Struct

from frameweave.stores.ingest.formats import line_range, page_name

from ..quoting import misquotes

Label = Literal["document", "knowledge-internal", "knowledge-external", "web"]
Stage = Literal["queries", "evidence"]
Status = Literal["completed", "partial", "no-evidence"]


class Location(Struct, frozen=True, omit_defaults=True):
    """The position of a text in its source.

    `start` and `end` are character offsets in the snapshot, as in a slice. Lines, pages and
    `start_column` count from 1, and `end_line` is inclusive.

    | The evidence's `source` | Also has |
    |---|---|
    | `document` | `start_line` and `end_line`, or `page` |
    | `knowledge-internal` | `key` |
    | `knowledge-external` | `target`, `table`, `row` and `column` |
    | `web` | `url` |
    """

    start: int | None = None
    end: int | None = None
    start_line: int | None = None
    end_line: int | None = None
    start_column: int | None = None
    page: int | None = None
    key: str | None = None
    target: str | None = None
    table: str | None = None
    row: str | None = None
    column: str | None = None
    url: str | None = None


class Evidence(Struct, frozen=True):
    """A passage that `queries` found. `snapshot` is the SHA-256 of its source's archived text."""

    id: str
    source: Label
    uri: str
    title: str
    text: str
    location: Location
    snapshot: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    queries: tuple[str, ...]


class Finding(Struct, frozen=True):
    """An exact quote from the evidence whose `id` is `source_id`."""

    source_id: str
    quote: str


class Failure(Struct, frozen=True):
    """A source that could not be read."""

    source: Label
    uri: str
    code: str
    message: str


class Report(Struct, frozen=True):
    """The result of a finished run. Its quotes are exact, but the sources may be wrong."""

    request_id: str
    status: Status
    question: str
    queries: tuple[str, ...]
    evidence: tuple[Evidence, ...]
    findings: tuple[Finding, ...]
    failures: tuple[Failure, ...]


class Checkpoint(Struct, frozen=True, kw_only=True):
    """The result of a run that `stop_after` ended once `stage` was committed."""

    status: Literal["checkpoint"] = "checkpoint"
    stage: Stage


def digest(text: str) -> str:
    """Return the SHA-256 of the text's UTF-8, in hexadecimal."""
    return sha256(text.encode()).hexdigest()


def status_of(findings: tuple[Finding, ...], failures: tuple[Failure, ...]) -> Status:
    """Return a report's status. Any failure makes it `partial`."""
    return "partial" if failures else "completed" if findings else "no-evidence"


def bad_quotes(findings: Iterable[Finding], evidence: Iterable[Evidence]) -> Iterator[str]:
    """Yield a message for each finding that is not an exact, non-empty part of its evidence."""
    texts = {item.id: item.text for item in evidence}
    return misquotes(((found.source_id, found.quote) for found in findings), texts, kind="finding")


def place_of(evidence: Evidence) -> str:
    """Describe the evidence's location for a reader, as in `notes.md, lines 3-5`."""
    at = evidence.location
    parts = [at.key or at.target or evidence.uri]
    if at.page is not None:
        parts.append(f"{page_name(evidence.uri)} {at.page}")
    elif at.start_line is not None:
        parts.append(line_range(evidence.uri, at.start_line, at.end_line))
    named = ("table", at.table), ("row", at.row), ("column", at.column or at.start_column)
    return ", ".join(parts + [f"{name} {value}" for name, value in named if value is not None])
