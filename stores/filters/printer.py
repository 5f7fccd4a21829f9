"""Quoting and formatting for the DSL. Each filter class uses these in its own `__str__`."""

import json
from collections.abc import Mapping
from datetime import datetime, time

from .arguments import MAX_LENGTH


def format_call(form: str, /, *values: object, **named: object) -> str:
    """Return `form(value, name=value)` in the DSL, leaving out named values that are None."""
    pairs = [f"{key}={_format_value(value)}" for key, value in named.items() if value is not None]
    return f"{form}({', '.join([*map(_format_value, values), *pairs])})"


def _format_value(value: object) -> str:
    match value:
        case None | int() | float():
            return json.dumps(value)
        case str():
            return quote(value)
        case datetime():
            return quote(plain_time(value))
        case tuple():
            return f"[{', '.join(map(_format_value, value))}]"
        case Mapping():
            pairs = (f"{quote(key)}: {_format_value(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
    return str(value)  # A nested filter, which prints itself.


def quote(text: str) -> str:
    """Return a JSON string that keeps letters of every script and escapes control characters."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in quoted)


def plain_time(moment: datetime) -> str:
    """ISO 8601, without the time of day at midnight."""
    if moment.time() == time():
        return moment.date().isoformat()
    return moment.isoformat().replace("+00:00", "Z")


def plain_path(path: tuple[str, ...] | None) -> str | tuple[str, ...] | None:
    """The path as `a/b`, unless that would be read back as another."""
    if path and all(segment and "/" not in segment for segment in path):
        joined = "/".join(path)
        return joined if len(joined) <= MAX_LENGTH else path
    return path
