"""Turns names into HTML. Every name on a page goes through here, so it stays text."""

import re
from html import escape

from .formatting import visible

_PLACE = re.compile(r"(?<=at )(/\S+:\d+)")


def text(raw: str, limit: int | None = None) -> str:
    """Escape `raw` for an element or a quoted attribute, cut to about `limit` characters."""
    shown = visible(raw)
    if limit is not None and not shown.isascii():
        limit = limit * 2 // 3  # Other scripts tend to be wider.
    return escape(shown if limit is None or len(shown) <= limit else f"{shown[: limit - 1]}…")


def sentences(message: str) -> str:
    """Escape a finding's message. Each long path in it is shortened, and whole in a tooltip."""
    parts = _PLACE.split(message)
    return "".join(place(part, 60) if at % 2 else text(part) for at, part in enumerate(parts))


def place(path: str, limit: int) -> str:
    """An element for `folder/file.py:12` that shows the folder only in its tooltip."""
    return f'<code title="{text(path)}">{file_and_line(path, limit)}</code>'


def file_and_line(path: str, limit: int) -> str:
    """Escape `folder/file.py:12` without its folder. If it is too long, its end is kept."""
    shown = visible(path).rpartition("/")[2]
    return escape(shown if len(shown) <= limit else f"…{shown[1 - limit :]}")
