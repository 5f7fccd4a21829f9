"""Forgiving readers for providers' replies: absent and null are alike, and extras are ignored."""

import html
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from ..common.queries import QueryLimits, tidy
from .protocol import WebQuery

_HIGHLIGHT = re.compile(r"</?(?:strong|span|b|em)\b[^<>]{0,100}>")


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *path: str) -> str:
    found = at(value, *path)
    return tidy(found) if isinstance(found, str) else ""


def unmarked(value: Any, *path: str) -> str:
    """Text that came as HTML, with the query's words highlighted."""
    return tidy(html.unescape(_HIGHLIGHT.sub("", text(value, *path))))


def rows(value: Any, *path: str, having: str) -> list[Any]:
    """The entries of a list that have the field `having`. A non-list is a `ValidationError`."""
    found = msgspec.convert(at(value, *path), list[Any] | None)
    return [row for row in found or () if text(row, having)]


def moment(written: str) -> datetime | None:
    """A time in ISO or HTTP form, in UTC."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            found = parse(written)
            return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            continue
    return None


def with_sites(query: WebQuery, limits: QueryLimits) -> str:
    """The text, with as many of the domain rules as fit, for engines that take only `site:`."""
    # Part of an allow-list would hide the rest of it, so that goes whole or not at all.
    wanted = " OR ".join(f"site:{domain}" for domain in query.include_domains)
    result = query.text
    for rule in filter(None, (wanted, *(f"-site:{domain}" for domain in query.exclude_domains))):
        if limits.allow(f"{result} {rule}"):
            result = f"{result} {rule}"
    return result
