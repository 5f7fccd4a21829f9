"""Inspects a blackboard's type for its fields, and builds one from a call's arguments."""

import dataclasses
import inspect
from collections.abc import Collection
from functools import cached_property
from inspect import Parameter
from typing import Any, get_type_hints

import msgspec

from frameweave.frames import CallError, UsageError
from frameweave.tools.arguments import Arguments
from frameweave.tools.shapes import Shape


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
    """The fields that a caller may set: those with no default, and any named in `optional`.

    They are described and checked as a tool's arguments are.
    """

    def __init__(self, blackboard: type, optional: Collection[str]) -> None:
        self._blackboard = blackboard
        parameters = inspect.signature(blackboard).parameters if _is_record(blackboard) else {}
        self.unknown = [name for name in optional if name not in parameters]
        self._required = {
            name: parameter.default is parameter.empty
            for name, parameter in parameters.items()
            if parameter.default is parameter.empty or name in optional
        }

    @cached_property
    def _hints(self) -> dict[str, Any]:
        # Read lazily, so a blackboard only ever passed to `run()` may have any annotations.
        hints = get_type_hints(self._blackboard, include_extras=True)
        return {name: hints[name] for name in self._required}

    @cached_property
    def _objects(self) -> dict[str, Any]:
        """The inputs that JSON cannot carry. A caller in this process may still pass them."""
        return {name: hint for name, hint in self._hints.items() if not _is_json(hint)}

    @cached_property
    def _arguments(self) -> Arguments:
        parameters = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=Parameter.empty if self._required[name] else msgspec.UNSET,
                annotation=Any if name in self._objects else hint,
            )
            for name, hint in self._hints.items()
        ]
        return Arguments(parameters, {}, ())

    def schema(self) -> dict[str, Any]:
        """Return the JSON Schema of the arguments."""
        return self._arguments.schema

    def make(self, arguments: dict[str, Any]) -> Any:
        """Return a new blackboard. Raises `CallError` (`invalid_arguments`) for bad arguments."""
        _, given = self._arguments.check(arguments)
        try:
            for name in self._objects.keys() & given.keys():
                given[name] = msgspec.convert(given[name], self._objects[name])
            return self._blackboard(**given)
        except ValueError as error:
            raise CallError("invalid_arguments", str(error)) from None


def _is_json(hint: Any) -> bool:
    try:
        Shape[Any](hint)
    except UsageError:
        return False
    return True
