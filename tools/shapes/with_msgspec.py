"""Schemas and conversion for the types that msgspec can check by itself."""

from collections.abc import Iterator
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import inspect as info

from ..schemas import Schema, alternatives
from .hints import CONSTRAINTS, alias_target, parts


def convert(value: Any, hint: Any, strict: bool = True) -> Any:
    """Convert JSON data to `hint`. Raises `msgspec.ValidationError` if it does not fit."""
    return msgspec.convert(value, hint, strict=strict, dec_hook=_decode, str_keys=True)


def _decode(kind: type, value: Any) -> Any:
    if kind is Path and not isinstance(value, str | Path):
        raise TypeError(f"Expected `str`, got `{type(value).__name__}`")
    return Path(value) if kind is Path else value


def schema_of(hint: Any) -> Schema:
    """The JSON Schema of `hint`. Raises `TypeError` if msgspec cannot check that type."""
    if any(map(_crashes, parts(hint))):
        raise TypeError("msgspec cannot check this union")
    schema = msgspec.json.schema(hint, schema_hook=_custom_schema)
    _add_time_formats(info.type_info(hint), schema)
    return schema


def _crashes(hint: Any) -> bool:
    """In msgspec 0.23, a union of a constrained member and a fixed tuple crashes the process."""
    members = list(_members(hint, constrained=False))
    has_tuple = any(get_origin(m) is tuple and ... not in get_args(m) for m, _ in members)
    return has_tuple and any(constrained for _, constrained in members)


def is_too_strict(hint: Any) -> bool:
    """Whether msgspec would refuse some values of `hint`.

    It tries only one member of a union for each JSON type, so `Literal[5] | float` refuses 2, and
    one `int`'s constraint binds another.
    """
    return any(map(_has_overlap, parts(hint)))


def _has_overlap(hint: Any) -> bool:
    members = list(_members(hint, constrained=False))
    kinds = [get_origin(member) or member for member, _ in members]
    for kind, (member, constrained) in zip(kinds, members, strict=True):
        some_ints = (constrained and kind is int) or int in map(type, get_args(member))
        if (some_ints and float in kinds) or (constrained and kinds.count(kind) > 1):
            return True
    return False


def _members(hint: Any, constrained: bool) -> Iterator[tuple[Any, bool]]:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        notes = [note for note in args if isinstance(note, msgspec.Meta)]
        limits = [getattr(note, name) for note in notes for name in CONSTRAINTS]
        yield from _members(args[0], constrained or any(limit is not None for limit in limits))
    elif origin in (Union, UnionType):
        for member in args:
            yield from _members(member, constrained)
    elif (target := alias_target(origin or hint)) is not None:
        yield from _members(target, constrained)
    else:
        yield hint, constrained


def _custom_schema(kind: type) -> Schema:
    if kind is Path:
        return {"type": "string"}
    if kind is object:
        return {"$comment": "any value"}  # msgspec reads {} as "unsupported type".
    raise TypeError(kind.__name__)


def _add_time_formats(root_type: info.Type, root: Schema) -> None:
    """msgspec names a format only if a time zone is required, yet it always demands RFC 3339."""
    waiting, seen = [(root_type, root)], set()
    while waiting:
        kind, schema = waiting.pop()
        for node in alternatives(schema, root):
            if (id(kind), id(node)) in seen:
                continue
            seen.add((id(kind), id(node)))
            if isinstance(kind, info.DateTimeType | info.TimeType) and node.get("type") == "string":
                name = "time" if isinstance(kind, info.TimeType) else "date-time"
                node.setdefault("format", f"{name}-local" if kind.tz is False else name)
            waiting += [(part, sub) for part, sub in _paired(kind, node) if isinstance(sub, dict)]


def _paired(kind: Any, node: Schema) -> list[tuple[info.Type, Any]]:
    """Pair each type inside `kind` with the part of `node` that describes it, if any does."""
    if isinstance(kind, info.Metadata):
        return [(kind.type, node)]
    if isinstance(kind, info.UnionType):
        return [(member, node) for member in kind.types]
    if isinstance(kind, info.CollectionType):
        return [(kind.item_type, node.get("items"))]
    if isinstance(kind, info.DictType):
        return [(kind.value_type, node.get("additionalProperties"))]
    items, properties = node.get("prefixItems", []), node.get("properties", {})
    if isinstance(kind, info.TupleType):
        return list(zip(kind.item_types, items, strict=False))
    if getattr(kind, "tag", None) is not None:
        tag, items = items[0] if items else properties.get(kind.tag_field, {}), items[1:]
        if tag.get("enum") != [kind.tag]:
            return []  # Another struct of the same union.
    fields = getattr(kind, "fields", ())
    if isinstance(kind, info.NamedTupleType) or getattr(kind, "array_like", False):
        return [(field.type, item) for field, item in zip(fields, items, strict=False)]
    return [(field.type, properties.get(field.encode_name)) for field in fields]
