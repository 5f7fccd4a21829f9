"""Converts the fields of a record, or of front matter, to facts and metadata."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from typing import Any

from frameweave.frames import InputError

from ...model.documents import Box, Fact
from ..dates import Order, parse_date

Warn = Callable[[str], None]

RECORD_DATES = ("date",)
DOCUMENT_DATES = ("date", "created", "published", "pubdate", "publishdate", "written")
LATITUDES = ("lat", "latitude")
LONGITUDES = ("lon", "lng", "longitude", "long")
MISSING = frozenset(("", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"))
"""How people and programs write that there is no value."""

_ACCOUNTS_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_DEGREES = re.compile(r"([+-]?\d*[.,]?\d+(?:e[+-]?\d+)?) ?\u00b0? ?([nsew]?)")


def take(fields: dict[str, Any], *names: str) -> Any:
    """Remove and return the first of these fields that has a value. None if none has."""
    for name in names:
        if fields.get(name) not in (None, ""):
            return fields.pop(name)
    return None


def with_known_names(fields: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    """A copy with known names normalized, so `Title` becomes `title`. Others are unchanged."""
    renamed = {}
    for name, value in fields.items():
        usual = name.strip().lower()
        renamed[usual if usual in known and usual not in fields else name] = value
    return renamed


def take_facts(
    fields: dict[str, Any],
    date_names: tuple[str, ...],
    warn: Warn,
    order: Order | None = None,
    links: Iterable[str] = (),
) -> list[Fact]:
    """The citations, date and place in `fields`. It removes `cites`, and normalizes the others.

    `links` are further ids to cite. A value that cannot be read gives no fact, and goes to `warn`.
    """
    ids = dict.fromkeys([*_cited(fields.pop("cites", None), warn), *links])
    cites = [Fact("cites", entity) for entity in ids]
    return cites + _written_at(fields, date_names, warn, order) + _located_in(fields, warn)


def _written_at(
    fields: dict[str, Any], names: tuple[str, ...], warn: Warn, order: Order | None
) -> list[Fact]:
    """A `written_at` fact for the first date field, which is rewritten in ISO 8601 form.

    An unreadable date is reported to `warn`, stays as written and gives no fact.
    """
    name = _first(fields, names)
    if name is None:
        return []
    try:
        dated = parse_date(fields[name], order)
    except InputError as error:
        warn(f"{error}; indexed without a date")
        return []
    fields[name] = dated.iso
    return [Fact("written_at", time=dated.period)]


def _located_in(fields: dict[str, Any], warn: Warn) -> list[Fact]:
    """A `located_in` fact for the latitude and longitude, which are rewritten as numbers.

    An incomplete or unreadable pair is reported to `warn` and gives no fact.
    """
    lat, lon = _first(fields, LATITUDES), _first(fields, LONGITUDES)
    # One that can be read is a number for filters, whatever is wrong with the other.
    for name in filter(None, (lat, lon if lat or lon != "long" else None)):
        with suppress(InputError):
            if isinstance(fields[name], str) and math.isfinite(degrees := _degrees(fields[name])):
                fields[name] = degrees
    if lat is None or lon is None:
        if lat or lon not in (None, "long"):
            warn("a place needs both lat and lon; indexed without one")
        return []
    try:
        place = Box.at(lon=_degrees(fields[lon]), lat=_degrees(fields[lat]))
    except InputError as error:
        warn(f"{error}; indexed without a place")
        return []
    fields[lat], fields[lon] = place.min_y, place.min_x
    return [Fact("located_in", place=place)]


def _cited(value: Any, warn: Warn) -> list[str]:
    """The ids in a `cites` field: a list, or a cell such as `a; b` or `["a", "b"]`.

    Entries that are not ids are left out and reported to `warn`.
    """
    if isinstance(value, str):
        value = _split_ids(value.strip())
    items = value if isinstance(value, list) else [value]
    ids = [as_id(item) for item in items if item not in (None, "")]
    if None in ids:
        warn("cites must hold ids; indexed without the entries that are not")
    return [name for name in ids if name]


def as_id(value: object) -> str | None:
    """Text or a number as a document id. None for a value of any other type."""
    if isinstance(value, float) and value.is_integer():
        # A data frame with a gap in a column of ids writes 7 as 7.0.
        value = int(value)
    return str(value) if type(value) in (str, int, float) else None


def as_json(value: Any) -> Any:
    """Convert `value` to JSON types: dates to ISO text, NaN and infinity to None."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case str() | int() | float() | None:
            return value
        case dict():
            return {str(name): as_json(item) for name, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
        case date() | time():
            return value.isoformat()
    return str(value)


def plain_digits(text: str) -> str:
    """Normalize a number's digits and sign. Accountants write -5 as (5) or 5-."""
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    negative = _ACCOUNTS_NEGATIVE.fullmatch(text)
    return f"-{negative[1] or negative[2]}" if negative else text


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    for name in names:
        if name in fields and str(fields[name]).strip().lower() not in MISSING:
            return name
    return None


def _degrees(value: object) -> float:
    if type(value) is float:
        return value
    match = _DEGREES.fullmatch(plain_digits(str(value)).lower())
    if match is None:
        raise InputError(f"cannot read {str(value)[:40]!r} as degrees")
    return float(match[1].replace(",", ".")) * (-1 if match[2] in ("s", "w") else 1)


def _split_ids(text: str) -> list[Any]:
    if text.lower() in MISSING:
        return []
    if text.startswith("[") and text.endswith("]"):
        try:
            return list(json.loads(text))
        except ValueError:
            return [item.strip(" '\"") for item in text[1:-1].split(",")]
    separator = next((mark for mark in ";|\n," if mark in text), ",")
    return [item.strip() for item in text.split(separator)]
