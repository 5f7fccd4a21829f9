"""Schemas and conversion for the types that need pydantic. Importing this module imports it."""

import json
from functools import cached_property
from inspect import Parameter
from typing import Annotated, Any

import pydantic
from pydantic.fields import FieldInfo

from frameweave.frames import InputError

from ..schemas import Schema, copy_data
from .hints import parts
from .translation import translate

_ERRORS_SHOWN = 4
_ABOUT_THE_TYPE = (
    "title", "description", "examples", "json_schema_extra", "discriminator", "deprecated",
)  # fmt: skip


class PydanticCheck:
    """Checks values of one type. Raises `TypeError` if pydantic cannot check or describe it.

    A model is checked by its own configuration, and all else in strict mode, as msgspec would.
    """

    def __init__(self, hint: Any) -> None:
        # Inside a tuple, because pydantic takes no configuration for a class at the top.
        self._hint: Any = tuple[translate(hint)]  # type: ignore[misc]
        # What such a validator returns is no longer JSON, so strict mode would refuse a date in it.
        strict = not any(map(_sees_raw_input, parts(hint)))
        try:
            self._adapter = self._new_adapter(strict)
            whole = self._adapter.json_schema()
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            raise TypeError(error.message) from None
        definitions = {"$defs": whole["$defs"]} if "$defs" in whole else {}
        self.schema: Schema = whole["prefixItems"][0] | definitions

    def _new_adapter(self, strict: bool) -> pydantic.TypeAdapter[Any]:
        return pydantic.TypeAdapter(self._hint, config=pydantic.ConfigDict(strict=strict))

    @cached_property
    def _lax_adapter(self) -> pydantic.TypeAdapter[Any]:
        return self._new_adapter(strict=False)

    def convert(self, value: Any, path: str, strict: bool) -> Any:
        """Convert `value`, or raise an `InputError` that says what is wrong where, below `path`."""
        try:
            text = json.dumps([value])
        except (TypeError, ValueError):
            text = None  # A caller in this process has passed Python objects.
        try:
            if text is None:
                return self._lax_adapter.validate_python((copy_data(value),))[0]
            # As JSON, where even a strict type takes a string for a date and a list for a tuple.
            return (self._adapter if strict else self._lax_adapter).validate_json(text)[0]
        except pydantic.ValidationError as error:
            # Several, because each member of a union has its own reason.
            problems = (
                f"{each['msg']} - at `{_location(path, each['loc'][1:])}`"
                for each in error.errors(include_url=False)[:_ERRORS_SHOWN]
            )
            raise InputError("; ".join(problems)) from None


def _sees_raw_input(part: Any) -> bool:
    mode = getattr(getattr(part, "decorator_info", None), "mode", None)
    return mode in ("before", "wrap") or isinstance(
        part, pydantic.BeforeValidator | pydantic.WrapValidator
    )


def _location(path: str, steps: tuple[int | str, ...]) -> str:
    # A step such as `list[int]` is pydantic's label for a member of a union, and not a key.
    return ".".join([path, *(str(step) for step in steps if not str(step).endswith("]"))])


def split_field(parameter: Parameter) -> tuple[Any, FieldInfo]:
    """Merge a parameter's `Field`s, whether in `Annotated` or given as its default.

    Returns its type with the constraints, and the `Field`, which has the default and the alias.
    """
    if parameter.default is Parameter.empty:
        field = FieldInfo.from_annotation(parameter.annotation)
    else:
        field = FieldInfo.from_annotated_attribute(parameter.annotation, parameter.default)
    about = {name: value for name in _ABOUT_THE_TYPE if (value := getattr(field, name)) is not None}
    notes = [*field.metadata, *([pydantic.Field(**about)] if about else [])]
    return Annotated[(field.annotation, *notes)] if notes else field.annotation, field
