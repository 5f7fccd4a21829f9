"""Fields at the top of a document: front matter, and mail-style headers."""

import json
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from ..structure.outline import Block

FRONT_MATTER_LIMIT = 65_536
"""The most characters of front matter, or of mail-style headers. A longer block is read as text."""

_YAML_DEPTH = 32
_CLOSERS = {"---": ("---", "..."), "+++": ("+++",), "{": ("}",)}
_HEADER = re.compile(r"([A-Za-z][\w-]{0,40}):(?:[ \t]+(.*))?")
_FIELD_START = re.compile(r"""["']?([^\s:="'-][^:="']*?)["']?[ \t]*(?::(?:\s|$)|=)|[#\[]""")
_KNOWN_HEADERS = {"author", "created", "date", "from", "subject", "title"}


def front_matter(lines: Sequence[str]) -> tuple[dict[str, Any], int]:
    """The opening fields in YAML (`---`), TOML (`+++`) or JSON, and the index of the next line.

    Returns `({}, 0)` if there is no front matter, or it cannot be parsed.
    """
    start = _first_text(lines)
    fence = lines[start].strip()
    if fence not in _CLOSERS:
        return {}, 0
    size = 0
    for stop in range(start + 1, len(lines)):
        if lines[stop].rstrip() in _CLOSERS[fence]:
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
    size = 0
    while stop < len(lines) and lines[stop].strip():
        size += len(lines[stop]) + 1
        if size > FRONT_MATTER_LIMIT:
            return {}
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
    text = "\n".join(lines)
    try:
        fields = (
            _yaml(text) if fence == "---" else _json(text) if fence == "{" else tomllib.loads(text)
        )
    except (ValueError, RecursionError):
        return _one_by_one(text) if fence == "---" else None
    if not isinstance(fields, dict):
        return None if text.strip() else {}
    return {str(name): value for name, value in fields.items()}


def _json(text: str) -> Any:
    """Hugo's third form. An object with no title is more likely the document's own content."""
    fields = json.loads(f"{{{text}}}")
    return fields if "title" in fields else None


def _yaml(text: str) -> Any:
    """Raises `ValueError` if `text` is not YAML, or is not safe to load."""
    import yaml

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    depth = 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            # A few nested aliases can expand to gigabytes, and the C loader recurses unchecked.
            if isinstance(event, yaml.AliasEvent) or depth > _YAML_DEPTH:
                raise ValueError(event)
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise ValueError(text) from error


def _one_by_one(text: str) -> dict[str, Any] | None:
    """People write `title: Rust: a tour`, which is invalid YAML. It spoils no other field."""
    fields: dict[str, Any] = {}
    for entry in re.split(r"\n(?=[^\s-])", text.strip()):
        try:
            parsed = _yaml(entry)
        except ValueError:
            name = _HEADER.match(entry)
            parsed = {name[1]: " ".join(entry.partition(":")[2].split())} if name else entry
        if not isinstance(parsed, dict | None):
            return None
        fields |= {str(name): value for name, value in (parsed or {}).items()}
    return fields
