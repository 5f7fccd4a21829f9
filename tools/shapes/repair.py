"""Undoes two habits of models and clients, where a schema leaves no doubt about what was meant."""

from typing import Any

import msgspec

from ..schemas import Schema, alternatives, json_types

REPAIR_DEPTH = 32
"""Levels of a value that are repaired. Deeper ones are checked as they came."""


def repair(value: Any, schema: Schema) -> Any:
    """`value`, with `2.0` as an integer and with a list or object that came as a string decoded.

    Each is done only where `schema` does not allow what came. `value` is never changed, and any
    schema will do, even a malformed one.
    """
    return _repair(value, [schema], schema, REPAIR_DEPTH)


def _repair(value: Any, schemas: list[Any], root: Schema, depth: int) -> Any:
    if not (depth and schemas and isinstance(value, str | float | list | dict)):
        return value
    # Members of a union often lead to one definition, and would multiply at each level.
    choices = {id(node): node for schema in schemas for node in alternatives(schema, root)}
    typed = [(node, json_types(node)) for node in choices.values()]
    allowed = {name for _, names in typed for name in names}
    if isinstance(value, str) and "string" not in allowed:
        value = _decoded(value, allowed)
    if isinstance(value, float) and value.is_integer() and "number" not in allowed:
        return int(value) if "integer" in allowed else value
    if isinstance(value, list):
        arrays = [node for node, names in typed if "array" in names]
        return [
            _repair(item, [_item_schema(node, at) for node in arrays], root, depth - 1)
            for at, item in enumerate(value)
        ]
    if isinstance(value, dict):
        objects = [node for node, names in typed if "object" in names]
        return {
            key: _repair(item, _property_schemas(objects, key), root, depth - 1)
            for key, item in value.items()
        }
    return value


def _decoded(text: str, allowed: set[str]) -> Any:
    if {"[": "array", "{": "object"}.get(text.lstrip()[:1]) not in allowed:
        return text
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def _item_schema(array: Schema, at: int) -> Any:
    first = array.get("prefixItems")
    return first[at] if isinstance(first, list) and at < len(first) else array.get("items", True)


def _property_schemas(objects: list[Schema], key: Any) -> list[Any]:
    found = []
    for node in objects:
        properties = node.get("properties")
        if isinstance(properties, dict) and key in properties:
            found.append(properties[key])
        elif "patternProperties" in node:
            found.append(True)
        elif "additionalProperties" in node or not properties:
            found.append(node.get("additionalProperties", True))
        # Otherwise this is a class without the field, which has no say in what it holds.
    return found
