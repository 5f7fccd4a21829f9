"""Reads JSON Schemas, and rewrites them into the forms that model servers accept."""

from collections.abc import Iterator
from typing import Any

import msgspec

from frameweave.frames import UsageError

Schema = dict[str, Any]

_DATA_KEYWORDS = ("default", "const", "enum", "examples")
"""Keywords whose values are data, where a key named `$ref` is not a reference."""

_JSON_TYPES = {
    str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null",
    list: "array", dict: "object",
}  # fmt: skip

_MAP_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMA_KEYWORDS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")

_DROPPED_KEYWORDS = ("$defs", "$comment", "discriminator")
"""Left out when inlining. A discriminator points into `$defs`, and each choice has its own tag."""


def inline_definitions(schema: Schema, recursive: Schema) -> Schema:
    """Put each of the schema's `$defs` where it is used, since many servers do not follow `$ref`.

    A type that contains itself cannot be written out. Its references stay, and its definition is
    added to `recursive`, which the caller must publish as the `$defs` of the root schema.

    Raises `UsageError` if two different recursive types have the same name.
    """
    definitions = schema.get("$defs", {})
    self_referring: list[str] = []

    def expand(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        expanded = {
            k: keyword(k, value, inside) for k, value in node.items() if k not in _DROPPED_KEYWORDS
        }
        expanded = _enum_type(node) | expanded
        name = node.get("$ref", "").rpartition("/")[2]
        if name in inside and name not in self_referring:
            self_referring.append(name)
        if name not in definitions or name in inside:
            return expanded
        del expanded["$ref"]
        return expand(definitions[name], (*inside, name)) | expanded

    def keyword(key: str, value: Any, inside: tuple[str, ...]) -> Any:
        if key == "properties":
            return {name: expand(item, inside) for name, item in value.items()}
        return value if key in _DATA_KEYWORDS else expand(value, inside)

    inlined: Schema = expand(schema, ())
    for name in self_referring:  # Expanding one may add another.
        definition = expand(definitions[name], (name,))
        if recursive.setdefault(name, definition) != definition:
            raise UsageError(f"two different recursive types are named {name}: rename one")
    return inlined


def inline_root(schema: Schema) -> Schema:
    """Replace a root `$ref` with its definition, because servers look for `type` at the root."""
    definitions = dict(schema.get("$defs", {}))
    name = str(schema.get("$ref", "")).removeprefix("#/$defs/")
    if name not in definitions:
        return schema
    root: Schema = definitions[name]
    if f'"#/$defs/{name}"'.encode() not in msgspec.json.encode(definitions):
        del definitions[name]
    beside = {key: value for key, value in schema.items() if key not in ("$ref", "$defs")}
    return root | beside | ({"$defs": definitions} if definitions else {})


def _enum_type(node: Schema) -> Schema:
    """The `type` of an enum's values. Some servers reject an enum without one."""
    kinds = {_JSON_TYPES.get(type(choice)) for choice in node.get("enum", ())}
    return {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}


def complete(schema: Schema) -> Schema:
    """A copy in which every array has `items` and every object has `properties`.

    It allows the same values. OpenAI and Gemini refuse a whole request for one that is missing.
    """
    completed: Schema = copy_data(schema)
    for node in _subschemas(completed):
        declared = _declared_types(node)
        if "object" in declared and "properties" not in node:
            node["properties"] = {}
            # Beside `properties`, servers that compile a grammar take its absence for false.
            node.setdefault("additionalProperties", True)
        if "array" in declared and not isinstance(node.get("items"), dict | list):
            _add_items(node)
    return completed


def _add_items(array: Schema) -> None:
    first = array.get("prefixItems")
    first = first if isinstance(first, list) else []
    if array.get("items") is False:
        array.setdefault("maxItems", len(first))
    array["items"] = {}
    if first and array.get("maxItems") == len(first):
        # For the servers that know no `prefixItems`. To the rest, this applies to no item.
        distinct = [copy_data(item) for at, item in enumerate(first) if item not in first[:at]]
        array["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _subschemas(node: Any) -> Iterator[Schema]:
    """`node` and every schema inside it, but no default or example that only looks like one."""
    if isinstance(node, list):
        for item in node:
            yield from _subschemas(item)
    elif isinstance(node, dict):
        yield node
        for key, value in node.items():
            if key in _SCHEMA_KEYWORDS:
                yield from _subschemas(value)
            elif key in _MAP_KEYWORDS and isinstance(value, dict):
                yield from _subschemas(list(value.values()))


def is_open_ended(schema: Schema) -> bool:
    """Whether some part of a completed schema takes any value, as `Any` and a bare `dict` do."""
    narrowing = {"type", "enum", "const", "anyOf", "oneOf", "$ref"}
    return any(
        node.get("additionalProperties") is True or narrowing.isdisjoint(node)
        for node in _subschemas(schema)
    )


def alternatives(schema: Any, root: Schema) -> Iterator[Schema]:
    """The schemas that a value may match, with unions opened and references in `root` followed."""
    waiting, seen = [schema], set()
    while waiting:
        node = waiting.pop()
        if node is False or id(node) in seen:
            continue
        seen.add(id(node))
        if not isinstance(node, dict):
            yield {}
        elif "type" in node:
            yield node
        elif isinstance(members := node.get("anyOf") or node.get("oneOf"), list):
            waiting += members
        elif isinstance(reference := node.get("$ref"), str):
            waiting.append(_resolve(reference, root))
        else:
            yield node


def _resolve(reference: str, root: Schema) -> Any:
    document, *steps = reference.split("/")
    node: Any = root if document == "#" else None
    for step in steps:
        node = node.get(step) if isinstance(node, dict) else None
    return node


def json_types(node: Schema) -> set[str]:
    """The names of the JSON types that one of `alternatives` allows."""
    choices = [node["const"]] if "const" in node else node.get("enum")
    if isinstance(choices, list):
        return {_JSON_TYPES.get(type(choice), "string") for choice in choices}
    return _declared_types(node) or set(_JSON_TYPES.values())


def _declared_types(node: Schema) -> set[str]:
    declared = node.get("type", [])
    return set(map(str, declared)) if isinstance(declared, list) else {str(declared)}


def copy_data(value: Any) -> Any:
    """Copy the lists and dicts in `value`. Any other object is shared, as it may be a handle."""
    if type(value) is dict:
        return {key: copy_data(item) for key, item in value.items()}
    if type(value) is list:
        return [copy_data(item) for item in value]
    return value
