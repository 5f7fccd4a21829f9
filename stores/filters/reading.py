"""The entry points that read a filter from DSL text or JSON."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias, overload

from anyio import to_thread

from frameweave.frames import WrongTypeError

from .algebra import Filter, too_deep
from .arguments import brief, read_number
from .errors import FilterErrorLayer, FilterParseError
from .shapes import read_shape

MAX_DSL_LENGTH = 16_384
MAX_JSON_LENGTH = 262_144

FilterLike: TypeAlias = Filter | str | Mapping[str, Any]
"""A filter, its DSL text, or its JSON as text or as an object."""

FILTER_SYNTAX = """\
text("a b") has every word; text("a b", limit=5) is the five best such passages
field("status", eq="Final") compares metadata: eq, ne, lt, lte, gt, gte, in=[...], contains, exists
leaf_scope(path="folder/file.md/Heading") is everything under that folder, file or heading
heading("Rationale") is everything under a heading with these words, in any document
cites("doc id") is the documents that cite that one
written_between("1975-01-01", "1976-01-01") has an exclusive end; null leaves an end open
located_in(min_x=5.9, min_y=45.8, max_x=10.5, max_y=47.8) is a box; x is longitude
graph(entity="x", relation="y", temporal=temporal(...), spatial=spatial(...)) is one fact
predicate(name="x", args={"key": 1}) is a test that the host has registered
and(a, b, ...), or(a, b, ...) and not(a) combine filters"""
"""A short guide to the DSL, for a tool's description or a command's help."""


def parse_filter(text: str) -> Filter:
    """Parse the DSL. Raises `FilterParseError` for any bad text, `WrongTypeError` for non-text."""
    from .parser import read_dsl  # Lark takes a while to load

    if not isinstance(text, str):
        raise WrongTypeError(f"parse_filter needs text, not {type(text).__name__}")
    _check_length(text, MAX_DSL_LENGTH)
    return read_dsl(text)


def filter_from_json(data: Mapping[str, Any] | str) -> Filter:
    """Read a filter from a JSON object or its text. Any bad input raises `FilterParseError`.

    Unknown and repeated keys are refused: a condition that was ignored would select too much.
    """
    return read_shape(_decode(data) if isinstance(data, str) else data)


@overload
def as_filter(filter: FilterLike) -> Filter: ...
@overload
def as_filter(filter: None) -> None: ...
def as_filter(filter: FilterLike | None) -> Filter | None:
    """Convert a filter, DSL text or JSON to a `Filter`. Raises `FilterParseError` for bad input.

    Only None means no filter: `""` and `{}` are errors.
    """
    if filter is None or isinstance(filter, Filter):
        return filter
    if isinstance(filter, str) and not filter.lstrip("\ufeff \t\r\n").startswith("{"):
        return parse_filter(filter)
    return filter_from_json(filter)


async def read_filter(filter: FilterLike | None) -> Filter | None:
    """Run `as_filter` in a thread, since loading Lark or parsing long text would block."""
    if filter is None or isinstance(filter, Filter):
        return filter
    return await to_thread.run_sync(as_filter, filter)


def _check_length(text: str, most: int) -> None:
    if len(text) > most:
        rule = f"the text of a filter may have at most {most:,} characters, not {len(text):,}"
        raise FilterParseError(rule, fix="Shorten it, or build the filter in code.")


def _decode(text: str) -> object:
    _check_length(text, MAX_JSON_LENGTH)
    text = text.removeprefix("\ufeff")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_int=read_number)
    except json.JSONDecodeError as error:
        span = error.pos, min(error.pos + 1, len(text))
        rule = f"this is not JSON ({error.msg.removesuffix(' at').lower()})"
        raise FilterParseError.at(text, span, rule, layer=FilterErrorLayer.SYNTAX) from error
    except RecursionError:
        raise FilterParseError(too_deep().rule) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise FilterParseError(f"{brief(key)} is given twice", fix="Remove one.")
        entries[key] = value
    return entries
