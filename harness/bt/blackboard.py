"""Inspects a blackboard's type for its fields, and builds one from a call's arguments."""

import dataclasses
import inspect
from collections.abc import Collection
from typing import Any, get_type_hints

import msgspec

from frameweave.frames import CallError


def field_names(blackboard: type | None) -> Collection[str] | None:
    """Return the field names of a dataclass or struct, or None for any other type."""
    if blackboard is None or not _is_record(blackboard):
        return None
    return inspect.signature(blackboard).parameters.keys() | {
        name for base in blackboard.__mro__ for name in inspect.get_annotations(base)
    }


def is_frozen(blackboard: type | None) -> bool:
    """Whether the type is a frozen dataclass or struct."""
    config = getattr(blackboard, "__struct_config__", None)
    return bool(getattr(config or getattr(blackboard, "__dataclass_params__", None), "frozen", 0))


def _is_record(blackboard: type) -> bool:
    return dataclasses.is_dataclass(blackboard) or issubclass(blackboard, msgspec.Struct)


class Inputs:
    """The fields that a caller may set: those with no default, and any named in `optional`."""

    def __init__(self, blackboard: type, optional: Collection[str]) -> None:
        self._blackboard = blackboard
        parameters = inspect.signature(blackboard).parameters if _is_record(blackboard) else {}
        self.unknown = [name for name in optional if name not in parameters]
        self._required = {
            name: parameter.default is parameter.empty
            for name, parameter in parameters.items()
            if parameter.default is parameter.empty or name in optional
        }
        self._type: type[msgspec.Struct] | None = None

    def _arguments(self) -> type[msgspec.Struct]:
        # Built lazily, so a blackboard only ever passed to `run()` may have fields of any type.
        if self._type is None:
            hints = get_type_hints(self._blackboard, include_extras=True)
            fields: list[Any] = [
                (name, hints[name]) if required else (name, hints[name], msgspec.UNSET)
                for name, required in self._required.items()
            ]
            self._type = msgspec.defstruct(
                "Arguments", fields, kw_only=True, forbid_unknown_fields=True
            )
        return self._type

    def schema(self) -> dict[str, Any]:
        """Return the JSON Schema of the arguments."""
        definitions = msgspec.json.schema(self._arguments(), schema_hook=lambda _: {})["$defs"]
        schema: dict[str, Any] = definitions.pop("Arguments")
        del schema["title"]
        for name, field in schema["properties"].items():
            if not self._required[name]:
                field.pop("default", None)
        return schema | ({"$defs": definitions} if definitions else {})

    def make(self, arguments: dict[str, Any]) -> Any:
        """Return a new blackboard. Raises `CallError` (`invalid_arguments`) if arguments are
        invalid.
        """
        try:
            given = msgspec.structs.asdict(msgspec.convert(arguments, self._arguments()))
            return self._blackboard(**{k: v for k, v in given.items() if v is not msgspec.UNSET})
        except ValueError as error:
            raise CallError("invalid_arguments", str(error)) from None
