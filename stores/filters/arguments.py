"""Checks and normal forms for what goes into a filter, whether from code, the DSL or JSON.

Each `as_*` function returns the normalised value, or raises `ArgumentError` naming the argument.
"""

import math
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime
from difflib import get_close_matches
from typing import Any

from frameweave.frames import UsageError
from frameweave.frames.base import Metadata

from ..model.documents import as_utc

MAX_DEPTH = 32
"""Levels of `and`, `or` and `not` above a condition, and of nesting in a predicate's `args`."""
MAX_CONDITIONS = 500
"""Conditions in one filter."""
MAX_VALUES = 10_000
"""Items in one list."""
MAX_LENGTH = 65_536
"""Characters in any one string of a filter."""

Scalar = str | int | float | bool
Moment = datetime | date | str | int

_SURROGATE = re.compile("[\ud800-\udfff]")
_YEAR_OR_MONTH = re.compile(r"([0-9]{4})(?:-([0-9]{2}))?")


class ArgumentError(UsageError):
    """An invalid filter argument. A parser uses the fields to point at it and suggest a fix."""

    def __init__(
        self,
        argument: str | None,
        rule: str,
        fix: str | None = None,
        expected: tuple[str, ...] | None = None,
    ) -> None:
        super().__init__(argument, rule, fix, expected)
        self.expected = expected
        self.argument = argument
        self.rule = rule
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.rule}. {self.fix}" if self.fix else self.rule


def brief(value: object) -> str:
    """A short form of any value, with control characters escaped."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"  # Python refuses to print the longest ones
    try:
        return reprlib.repr(value)
    except ValueError:
        return f"a {type(value).__name__}"


def did_you_mean(word: str, choices: Collection[str]) -> str | None:
    """Suggest the choice closest to `word`, or return None if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word[:64].lower(), by_lower, n=1)
    return f"Did you mean {by_lower[close[0]]!r}?" if close else None


def read_number(text: str) -> int | float:
    """Parse a number. One with too many digits for `int` becomes infinity, which filters reject."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def as_text(name: str, value: object) -> str:
    """Accept valid Unicode text of at most `MAX_LENGTH` characters."""
    if not isinstance(value, str):
        fix = "Put it in quotes." if isinstance(value, int | float) else None
        raise ArgumentError(name, f"{name} must be text, not {brief(value)}", fix)
    if len(value) > MAX_LENGTH:
        raise ArgumentError(name, f"{name} is longer than {MAX_LENGTH:,} characters")
    if _SURROGATE.search(value):
        raise ArgumentError(name, f"{name} holds half a surrogate pair, which is not Unicode text")
    # Filters are remembered by their `repr`, in which a subclass might hide its text.
    return str.__str__(value)


def as_name(name: str, value: object) -> str:
    """Accept text that is not empty."""
    if not (text := as_text(name, value)):
        raise ArgumentError(name, f"{name} must not be empty")
    return text


def as_flag(name: str, value: object) -> bool:
    """Accept only True or False."""
    if not isinstance(value, bool):
        raise ArgumentError(name, f"{name} must be true or false, not {brief(value)}")
    return value


def as_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Accept exactly one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        rule = f"{name} must be one of {', '.join(choices)}, not {brief(value)}"
        fix = did_you_mean(value, choices) if isinstance(value, str) else None
        raise ArgumentError(name, rule, fix)
    return value


def as_limit(name: str, value: object) -> int:
    """Accept an integer from 1 to `MAX_VALUES`."""
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MAX_VALUES:
        rule = f"{name} must be a whole number from 1 to {MAX_VALUES:,}, not {brief(value)}"
        raise ArgumentError(name, rule)
    return value


def as_degrees(name: str, value: object, most: int) -> float:
    """Accept a number from `-most` to `most`."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not -most <= value <= most:
        rule = f"{name} must be a number from -{most} to {most}, not {brief(value)}"
        raise ArgumentError(name, rule, "x is longitude and y is latitude, in degrees.")
    return float(value)


def as_time(name: str, value: object) -> datetime:
    """The moment in UTC. A year, month or day stands for its first moment."""
    try:
        return as_utc(_read_time(value))
    except (ValueError, OverflowError):
        rule = f"{name} must be a year, a date or a time, not {brief(value)}"
        fix = 'Write it like "1975", "1975-03-01" or "1975-03-01T09:30:00+01:00".'
        raise ArgumentError(name, rule, fix) from None


def _read_time(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, int) and not isinstance(value, bool):
        return datetime(value, 1, 1)
    if not isinstance(value, str):
        raise ValueError(value)
    if short := _YEAR_OR_MONTH.fullmatch(value.strip()):
        return datetime(int(short[1]), int(short[2] or 1), 1)
    return datetime.fromisoformat(value.strip())


def as_scalar(name: str, value: object) -> Scalar:
    """Accept text, a boolean or a finite 64-bit number. A date becomes its ISO text."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str):
        return as_text(name, value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    rule = f"{name} must be text, true, false or a finite 64-bit number, not {brief(value)}"
    raise ArgumentError(name, rule)


def as_list(name: str, value: object) -> tuple[Any, ...]:
    """Accept an iterable of at most `MAX_VALUES` items, other than text, bytes or a mapping."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise ArgumentError(name, f"{name} must be a list, not {brief(value)}", "Put it in [ ].")
    items = tuple(item for item, _ in zip(value, range(MAX_VALUES + 1), strict=False))
    if len(items) > MAX_VALUES:
        raise ArgumentError(name, f"{name} has more than {MAX_VALUES:,} items")
    return items


def as_path(name: str, value: object) -> tuple[str, ...]:
    """Accept a list of titles, or text with `/` between them."""
    if isinstance(value, str):
        # The root is "/". A blank, such as a setting left unset, must not open the whole tree.
        value = [segment for segment in as_name(name, value).split("/") if segment]
    return tuple(as_text(name, segment) for segment in as_list(name, value))


def as_json(name: str, value: object, depth: int = 0) -> Any:
    """A read-only copy of a JSON value: lists become tuples, and objects refuse changes."""
    if value is None:
        return None
    if not isinstance(value, Mapping | list | tuple):
        return as_scalar(name, value)
    if depth >= MAX_DEPTH:
        raise ArgumentError(name, f"{name} is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        entries = as_list(name, value.items())
        return Metadata({as_text(name, k): as_json(name, v, depth + 1) for k, v in entries})
    return tuple(as_json(name, item, depth + 1) for item in as_list(name, value))
