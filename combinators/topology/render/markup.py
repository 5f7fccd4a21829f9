"""Turns names into HTML. Every name on a page goes through here, so it stays text."""

from html import escape

from .formatting import visible


def text(raw: str, limit: int | None = None) -> str:
    """Escape `raw` for an element or a quoted attribute, cut to about `limit` characters."""
    shown = visible(raw)
    if limit is not None and not shown.isascii():
        limit = limit * 2 // 3  # Other scripts tend to be wider.
    return escape(shown if limit is None or len(shown) <= limit else f"{shown[: limit - 1]}…")


def file_and_line(place: str, limit: int) -> str:
    """Escape `folder/file.py:12` without its folder. If it is too long, its end is kept."""
    shown = visible(place).rpartition("/")[2]
    return escape(shown if len(shown) <= limit else f"…{shown[1 - limit :]}")
