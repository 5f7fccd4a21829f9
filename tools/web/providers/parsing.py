"""Forgiving readers for providers' replies: absent and null are alike, and extras are ignored."""

import html
import re
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from ..common.queries import QueryLimits, tidy
from .protocol import WebHit, WebQuery

_HIGHLIGHT = re.compile(r"</?(?:strong|span|b|em)\b[^<>]{0,100}>")


def value_at(value: Any, *path: str) -> Any:
    """The value under a path of keys, or None if any of them is missing."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *path: str) -> str:
    """The string at `path` as one clean line, or an empty one if there is no string."""
    found = value_at(value, *path)
    return tidy(found) if isinstance(found, str) else ""


def html_text(value: Any, *path: str) -> str:
    """Like `text`, for HTML: highlighting tags are removed and entities decoded."""
    return tidy(html.unescape(_HIGHLIGHT.sub("", text(value, *path))))


def rows(value: Any, *path: str, having: str) -> list[Any]:
    """The list's entries that have the field `having`. A non-list raises `ValidationError`."""
    found = msgspec.convert(value_at(value, *path), list[Any] | None)
    return [row for row in found or () if text(row, having)]


def read_hits(
    value: Any, *path: str, snippet: str, date: str, read: Callable[..., str] = text
) -> tuple[WebHit, ...]:
    """The hits in the list at `path` that have a `url`. Raises as `rows` does.

    `snippet` and `date` are the service's names for those fields. `read` cleans title and snippet.
    """
    return tuple(
        WebHit(
            text(hit, "url"), read(hit, "title"), read(hit, snippet), parse_time(text(hit, date))
        )
        for hit in rows(value, *path, having="url")
    )


def parse_time(written: str) -> datetime | None:
    """A time in ISO or HTTP form, in UTC, or None if it is neither."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            found = parse(written)
            return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            continue
    return None


def with_sites(query: WebQuery, limits: QueryLimits) -> str:
    """The text, with as many of the domain rules as fit, for engines that take only `site:`."""
    # Part of an allow-list would hide the rest of it, so that goes whole or not value_at all.
    wanted = " OR ".join(f"site:{domain}" for domain in query.include_domains)
    result = query.text
    for rule in filter(None, (wanted, *(f"-site:{domain}" for domain in query.exclude_domains))):
        if limits.allow(f"{result} {rule}"):
            result = f"{result} {rule}"
    return result
