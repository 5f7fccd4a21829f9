"""Filters as JSON objects, in the shapes of the JavaScript package."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import asdict

from .algebra import (
    AndFilter,
    Filter,
    NotFilter,
    OrFilter,
    and_filters,
    not_a_filter,
    not_filter,
    or_filters,
    too_deep,
    too_many,
)
from .arguments import MAX_CONDITIONS, MAX_DEPTH, ArgumentError, as_list, brief
from .conditions import (
    FieldFilter,
    GraphFilter,
    HeadingFilter,
    PredicateFilter,
    SpatialFilter,
    TemporalFilter,
    TextFilter,
    TreeFilter,
)
from .errors import FilterParseError
from .forms import FORMS, OPERATORS, build, find_name
from .printer import plain_path, plain_time

_SOURCES: dict[type[Filter], str] = {
    TextFilter: "text",
    HeadingFilter: "heading",
    GraphFilter: "graph",
    TreeFilter: "tree",
    PredicateFilter: "predicate",
}
_CAMEL = {
    "tree_id": "treeId",
    "node_id": "nodeId",
    "min_x": "minX",
    "min_y": "minY",
    "max_x": "maxX",
    "max_y": "maxY",
}
_KEYS = ("op", "source", "temporal", "spatial")
_EXAMPLE = 'Write it like {"source": "text", "query": "..."} or {"op": "and", "filters": [...]}.'


def filter_to_json(filter: Filter) -> dict[str, Any]:
    """Return plain data for `json.dumps`, which `filter_from_json` reads back as an equal filter.

    Keys are written in camelCase, and `filter_from_json` reads them in snake_case too.

    Raises `WrongTypeError` for anything but the built-in filter classes.
    """
    match filter:
        case AndFilter(filters) | OrFilter(filters):
            op = "and" if isinstance(filter, AndFilter) else "or"
            return {"op": op, "filters": [filter_to_json(part) for part in filters]}
        case NotFilter(inner):
            return {"op": "not", "filter": filter_to_json(inner)}
        case FieldFilter(name, comparison, value):
            return {"source": "field", "name": name, comparison: _plain(value)}
        case TemporalFilter():
            return {"temporal": _plain(filter)}
        case SpatialFilter():
            return {"spatial": _plain(filter)}
    if type(filter) not in _SOURCES:
        raise not_a_filter(filter)
    return {"source": _SOURCES[type(filter)], **_plain(filter)}


def _plain(value: object) -> Any:
    match value:
        case Filter():
            fields = asdict(value)
            if isinstance(value, TreeFilter):
                fields["path"] = plain_path(value.path)
            return {_CAMEL.get(k, k): _plain(v) for k, v in fields.items() if v is not None}
        case datetime():
            return plain_time(value)
        case tuple():
            return [_plain(item) for item in value]
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
    return value


def read_shape(data: object) -> Filter:
    """Read a filter from decoded JSON. Raises `FilterParseError` with the path of the mistake."""
    return _JsonReader().filter(data, "$", 0)


class _JsonReader:
    """Counts conditions as it goes, so that a huge object is refused before it is all read."""

    def __init__(self) -> None:
        self.conditions = 0

    def filter(self, data: object, path: str, depth: int) -> Filter:
        try:
            if depth > MAX_DEPTH:
                raise too_deep()
            if not isinstance(data, Mapping):
                raise ArgumentError(None, "a filter must be an object", _EXAMPLE)
            if "op" in data and "source" not in data:
                return self._operator(data, path, depth)
            self._count()
            return _condition(data)
        except ArgumentError as error:
            if isinstance(data, Mapping) and error.argument and error.argument in data:
                path, data = f"{path}.{error.argument[:40]}", data[error.argument]
            raise FilterParseError(
                error.rule, expected=error.expected, you_wrote=brief(data), fix=error.fix, path=path
            ) from error

    def _operator(self, data: Mapping[Any, Any], path: str, depth: int) -> Filter:
        op = _kind(data, "op", OPERATORS)
        key = "filter" if op == "not" else "filters"
        if set(data) != {"op", key}:
            raise ArgumentError(None, f"{op} takes {key!r} and nothing else", _EXAMPLE)
        if op == "not":
            return not_filter(self.filter(data[key], f"{path}.filter", depth + 1))
        parts = [
            self.filter(part, f"{path}.filters[{index}]", depth + 1)
            for index, part in enumerate(as_list(key, data[key]))
            if part is not None
        ]
        if not parts:
            self._count()
        return and_filters(parts) if op == "and" else or_filters(parts)

    def _count(self) -> None:
        self.conditions += 1
        if self.conditions > MAX_CONDITIONS:
            raise too_many()


def _condition(data: Mapping[Any, Any]) -> Filter:
    if "source" in data:
        entries = ((key, value) for key, value in data.items() if key != "source")
        return build(_kind(data, "source", tuple(FORMS)), entries)
    if not data or any(key not in _KEYS for key in data):
        raise ArgumentError(None, "a filter needs an 'op' or a 'source'", _EXAMPLE, _KEYS)
    graph = build("graph", data.items())
    match graph:
        case GraphFilter(_, _, Filter() as alone, None) | GraphFilter(
            _, _, None, Filter() as alone
        ):
            return alone
    return graph


def _kind(data: Mapping[Any, Any], key: str, choices: tuple[str, ...]) -> str:
    try:
        return find_name(data[key], choices, f"a known {key}")
    except ArgumentError as error:
        error.argument = key
        raise
