"""A filter as DSL text."""

import json
from collections.abc import Mapping
from datetime import datetime, time
from typing import Any

from msgspec.structs import asdict

from .algebra import AndFilter, Filter, NotFilter, OrFilter
from .arguments import MAX_LENGTH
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


def format_filter(filter: Filter) -> str:
    """One line of printable text, in the shortest form, which parses back to an equal filter."""
    match filter:
        case AndFilter(filters):
            return _call("and", *filters)
        case OrFilter(filters):
            return _call("or", *filters)
        case NotFilter(FieldFilter(name, "eq", value)):
            return _call("field", name, ne=value)
        case NotFilter(FieldFilter(name, "exists")):
            return _call("field", name, exists=False)
        case NotFilter(inner):
            return _call("not", inner)
    return _condition(filter)


def _condition(filter: Filter) -> str:
    match filter:
        case TextFilter(query, limit):
            return _call("text", query, limit=limit)
        case HeadingFilter(query):
            return _call("heading", query)
        case FieldFilter(name, op, value):
            return _call("field", name, **{op: value})
        case PredicateFilter(name, args):
            return _call("predicate", name=name, args=args)
        case TreeFilter(tree_id, path, prefix, node_id):
            form = "leaf_scope" if prefix else "tree"
            return _call(form, tree_id=tree_id, path=plain_path(path), node_id=node_id)
        case GraphFilter():
            return _graph(filter)
        case TemporalFilter():
            return _call("temporal", **_arguments(filter))
        case SpatialFilter():
            return _call("spatial", **_arguments(filter))
    return repr(filter)


def _graph(filter: GraphFilter) -> str:
    match filter:
        case GraphFilter(str(doc_id), "cites", None, None):
            return _call("cites", doc_id)
        case GraphFilter(None, "written_at", TemporalFilter(relation="overlaps") as period, None):
            return _call("written_between", **_arguments(period))
        case GraphFilter(None, "located_in", None, SpatialFilter() as box):
            return _call("located_in", **_arguments(box))
    return _call("graph", **asdict(filter))


def _arguments(filter: TemporalFilter | SpatialFilter) -> dict[str, Any]:
    usual = filter.relation in ("overlaps", "intersects")
    return asdict(filter) | {"relation": None if usual else filter.relation}


def _call(form: str, /, *values: object, **named: object) -> str:
    pairs = [f"{key}={_value(value)}" for key, value in named.items() if value is not None]
    return f"{form}({', '.join([*map(_value, values), *pairs])})"


def _value(value: object) -> str:
    match value:
        case Filter():
            return format_filter(value)
        case str():
            return quote(value)
        case datetime():
            return quote(plain_time(value))
        case tuple():
            return f"[{', '.join(map(_value, value))}]"
        case Mapping():
            return "{" + ", ".join(f"{quote(k)}: {_value(v)}" for k, v in value.items()) + "}"
    return json.dumps(value)


def quote(text: str) -> str:
    """A JSON string that keeps letters of every script, and escapes what a terminal might obey."""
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
