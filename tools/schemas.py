"""Makes generated JSON Schemas self-contained, since many model servers do not follow `$ref`."""

from typing import Any

import msgspec

from frameweave.frames import UsageError

Schema = dict[str, Any]

_DATA_KEYWORDS = ("default", "const", "enum", "examples")
"""Keywords whose values are data, where a key named `$ref` is not a reference."""

_JSON_TYPES = {str: "string", int: "integer"}

_DROPPED_KEYWORDS = ("$defs", "$comment", "discriminator")
"""Left out when inlining. A discriminator points into `$defs`, and each choice has its own tag."""


def inline_definitions(schema: Schema, recursive: Schema) -> Schema:
    """Put each of the schema's `$defs` where it is used.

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
    return root | ({"$defs": definitions} if definitions else {})


def _enum_type(node: Schema) -> Schema:
    """The `type` of an enum's values. Some servers reject an enum without one."""
    kinds = {_JSON_TYPES.get(type(choice)) for choice in node.get("enum", ())}
    return {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
