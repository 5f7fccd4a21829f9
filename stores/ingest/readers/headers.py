"""Fields at the top of a document: front matter, and mail-style headers."""

import re
import tomllib
from collections.abc import Sequence
from typing import Any

from ..structure.outline import Block

FRONT_MATTER_LIMIT = 65_536
"""The most characters of front matter. A longer block is read as text."""

_HEADER = re.compile(r"([A-Za-z][\w-]{0,40}):(?:[ \t]+(.*))?")
_FIELD_START = re.compile(r"""["']?([^\s:="'-][^:="']*?)["']?[ \t]*(?::(?:\s|$)|=)|[#\[]""")
_KNOWN_HEADERS = {"author", "created", "date", "from", "subject", "title"}


def front_matter(lines: Sequence[str]) -> tuple[dict[str, Any], int]:
    """The fields between `---` or `+++` fences, and the index of the line after them.

    Returns `({}, 0)` if there is no front matter, or it cannot be parsed.
    """
    start = _first_text(lines)
    fence = lines[start].strip()
    if fence not in ("---", "+++"):
        return {}, 0
    size = 0
    for stop in range(start + 1, len(lines)):
        if lines[stop].rstrip() in (fence, "..."):
            fields = _parse(fence, lines[start + 1 : stop])
            return ({}, 0) if fields is None else (fields, stop + 1)
        size += len(lines[stop]) + 1
        if size > FRONT_MATTER_LIMIT:
            break
    return {}, 0


def field_lines(lines: Sequence[str], name: str) -> Block | None:
    """The lines on which a top-level field of the front matter is written, or None."""
    opening = _first_text(lines)
    if not lines or (fence := lines[opening].strip()) not in ("---", "+++"):
        return None
    start = None
    for index in range(opening + 1, len(lines)):
        field = _FIELD_START.match(lines[index])
        is_end = lines[index].rstrip() in (fence, "...")
        if start is not None and (field or is_end):
            return Block(start, index)
        if is_end:
            break
        if field and field[1] == name:
            start = index
    return None


def mail_headers(lines: Sequence[str]) -> dict[str, Any]:
    """The `Name: value` lines that open a PEP or a message, by lower-case name. Empty if none."""
    start = stop = _first_text(lines)
    while stop < len(lines) and lines[stop].strip():
        stop += 1
    fields = _pairs(lines[start:stop]) or {}
    # A first paragraph such as "Note: this is a draft" is prose.
    if _KNOWN_HEADERS.isdisjoint(name.lower() for name in fields):
        return {}
    return {name.lower(): value for name, value in fields.items()}


def _first_text(lines: Sequence[str]) -> int:
    return next((index for index, line in enumerate(lines) if line.strip()), 0)


def _pairs(lines: Sequence[str]) -> dict[str, Any] | None:
    fields: dict[str, Any] = {}
    name = None
    for line in lines:
        if match := _HEADER.fullmatch(line.rstrip()):
            name = match[1]
            fields[name] = match[2] or ""
        elif name and line[:1] in " \t":
            fields[name] = f"{fields[name]} {line.strip()}".strip()
        else:
            return None
    return fields


def _parse(fence: str, lines: Sequence[str]) -> dict[str, Any] | None:
    """The fields, or None if there are none: `---` may also be a horizontal rule."""
    import yaml

    text = "\n".join(lines)
    try:
        if fence == "+++":
            return tomllib.loads(text)
        # A few nested aliases can expand to gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
            return _pairs(lines)
        fields = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        # People write `title: Rust: a tour`, which is invalid YAML with a clear meaning.
        return _pairs(lines)
    if not isinstance(fields, dict):
        return None if text.strip() else {}
    return {str(name): value for name, value in fields.items()}
