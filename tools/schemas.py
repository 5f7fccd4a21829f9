"""Makes generated JSON Schemas self-contained, since many model servers do not follow `$ref`."""

from typing import Any

import msgspec

from frameweave.frames import UsageError

Schema = dict[str, Any]

_DATA = ("default", "const", "enum", "examples")
"""Keywords whose values are data, where a key named `$ref` is not a reference."""

_JSON_TYPES = {str: "string", int: "integer"}

_DROPPED = ("$defs", "$comment", "discriminator")
"""A discriminator points into `$defs`, and each of its choices shows its own tag anyway."""


def inline_definitions(schema: Schema, recursive: Schema) -> Schema:
    """Put each of the schema's `$defs` where it is used.

    A type that contains itself cannot be written out. Its references stay, and its definition is
    added to `recursive`, which the caller must publish as the `$defs` of the root schema.
    """
    definitions = schema.get("$defs", {})
    looped: list[str] = []

    def expand(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        expanded = {k: keyword(k, value, inside) for k, value in node.items() if k not in _DROPPED}
        expanded = _enum_type(node) | expanded
        name = node.get("$ref", "").rpartition("/")[2]
        if name in inside and name not in looped:
            looped.append(name)
        if name not in definitions or name in inside:
            return expanded
        del expanded["$ref"]
        return expand(definitions[name], (*inside, name)) | expanded

    def keyword(key: str, value: Any, inside: tuple[str, ...]) -> Any:
        if key == "properties":
            return {name: expand(item, inside) for name, item in value.items()}
        return value if key in _DATA else expand(value, inside)

    inlined: Schema = expand(schema, ())
    for name in looped:  # Expanding one may add another.
        definition = expand(definitions[name], (name,))
        if recursive.setdefault(name, definition) != definition:
            raise UsageError(f"two different recursive types are named {name}: rename one")
    return inlined


def inline_root(schema: Schema) -> Schema:
    """Generators make the root a `$ref`, and servers want to find its `type` there."""
    definitions = dict(schema.get("$defs", {}))
    name = str(schema.get("$ref", "")).removeprefix("#/$defs/")
    if name not in definitions:
        return schema
    root: Schema = definitions[name]
    if f'"#/$defs/{name}"'.encode() not in msgspec.json.encode(definitions):
        del definitions[name]
    return root | ({"$defs": definitions} if definitions else {})


def _enum_type(node: Schema) -> Schema:
    """Some servers refuse choices that do not state their type."""
    kinds = {_JSON_TYPES.get(type(choice)) for choice in node.get("enum", ())}
    return {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
