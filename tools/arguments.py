"""Turns a function's signature into a JSON Schema, and checks a call's arguments against it."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from inspect import Parameter
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Optional, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec import UNSET, ValidationError
from msgspec.structs import asdict

from frameweave.frames import CallError, UsageError

from .schemas import Schema, inline_definitions

MESSAGE_LIMIT = 500
"""Characters kept of a validation message, which can quote whatever the caller sent."""


def bound_names(function: Callable[..., Any]) -> Collection[str]:
    """The keywords that a `functools.partial` has bound. Callers may not see or override them."""
    return function.keywords if isinstance(function, functools.partial) else ()


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """The parameters that are not yet bound, with their annotations evaluated.

    Raises `UsageError` if the signature cannot be read or an annotation names an unknown type.
    """
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        raise UsageError("its signature cannot be read: wrap it in a typed function") from None
    inner = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    module = sys.modules.get(getattr(inner, "__module__", ""))
    names = getattr(inner, "__globals__", None) or getattr(module, "__dict__", {})
    return [
        parameter.replace(annotation=_evaluate(parameter, names))
        for parameter in parameters
        if parameter.name not in bound_names(function)
    ]


def _evaluate(parameter: Parameter, names: dict[str, Any]) -> Any:
    if parameter.annotation is Parameter.empty:
        return Any
    # One at a time, so that a return type imported only for type checkers does no harm.
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        hint = get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise UsageError(
            f"the annotation of {parameter.name!r} cannot be evaluated ({error}): "
            "import or define the type at the top level of the module"
        ) from None
    return _nullable(hint) if parameter.default is None else hint


def _nullable(hint: Any) -> Any:
    """`limit: int = None` shows a model the default null, so null must be accepted."""
    if get_origin(hint) is Annotated:
        inner = get_args(hint)[0]
        if _nullable(inner) == inner:
            return hint
    return hint if hint in (Any, object) else Optional[hint]  # noqa: UP045 - not all take `|`


class Arguments:
    """The arguments of one function: `schema` describes them, and `check` enforces it.

    Construction raises `UsageError` for `*args`, a pydantic `Field` used as a default, or a type
    that JSON cannot carry. Names in `hidden` are rejected even if the function takes `**kwargs`.
    """

    def __init__(
        self, parameters: list[Parameter], descriptions: Mapping[str, str], hidden: Collection[str]
    ) -> None:
        self._hidden = frozenset(hidden)
        self._positional = [p for p in parameters if p.kind is Parameter.POSITIONAL_ONLY]
        self._validators: dict[str, Callable[[Any], Any]] = {}
        self._extra_type: Any = None
        self.schema: Schema = {"type": "object", "properties": {}, "required": []}
        definitions: Schema = {}
        fields: list[tuple[str, Any, Any]] = []
        extra: Schema | bool = False
        for parameter in parameters:
            if parameter.kind is Parameter.VAR_POSITIONAL:
                raise UsageError(f"arguments go by name, so *{parameter.name} must become a list")
            if parameter.kind is Parameter.VAR_KEYWORD:
                self._extra_type = dict[str, parameter.annotation]  # type: ignore[name-defined]
                extra = inline_definitions(_msgspec_schema(parameter), definitions) or True
            else:
                description = descriptions.get(parameter.name)
                fields.append(self._add_field(parameter, description, definitions))
        self.schema["additionalProperties"] = extra
        if definitions:
            self.schema["$defs"] = definitions
        self._names = tuple(name for name, _, _ in fields)
        self._optional = tuple(name for name, _, absent in fields if absent is UNSET)
        self._struct = msgspec.defstruct(
            "Arguments", fields, kw_only=True, forbid_unknown_fields=self._extra_type is None
        )

    def _add_field(
        self, parameter: Parameter, description: str | None, definitions: Schema
    ) -> tuple[str, Any, Any]:
        name, hint, default = parameter.name, parameter.annotation, parameter.default
        if _is_pydantic_field(default):
            raise UsageError(f"write {name}: Annotated[TYPE, Field(...)], with a plain default")
        if _mentions_pydantic(hint):
            # Its constraints and validators mean nothing to msgspec, which would skip them.
            from pydantic import TypeAdapter

            adapter = TypeAdapter(hint)
            schema, self._validators[name] = adapter.json_schema(), adapter.validate_python
        else:
            schema = _msgspec_schema(parameter)
        schema = inline_definitions(schema, definitions)
        if description := _annotated_text(hint) or description:
            schema["description"] = description
        self.schema["properties"][name] = schema | _default_schema(default)
        if default is Parameter.empty:
            self.schema["required"].append(name)
        # An argument that was left out stays out, so that the function's own default applies.
        absent = msgspec.NODEFAULT if default is Parameter.empty else UNSET
        return name, Any if name in self._validators else hint, absent

    def check(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Convert `arguments` to the annotated types, and return them as `(args, kwargs)`.

        Raises `CallError` (`invalid_arguments`), saying what is wrong and what the tool takes.
        """
        try:
            named = self._convert(arguments)
        except (ValidationError, UnicodeError):
            try:
                named = self._convert(_whole_floats_as_ints(arguments))
            except (ValidationError, UnicodeError) as error:
                raise self._invalid(str(error)) from None
        for name, validate in self._validators.items():
            if name in named:
                named[name] = self._validate(name, validate, named[name])
        if not self._positional:
            return [], named
        return [named.pop(p.name, p.default) for p in self._positional], named

    def _convert(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        named = asdict(msgspec.convert(arguments, self._struct, dec_hook=_decode, str_keys=True))
        for name in self._optional:
            if named[name] is UNSET:
                del named[name]
        if self._extra_type is not None:
            extra = {n: v for n, v in arguments.items() if n not in self._names}
            if taken := self._hidden & extra.keys():
                raise ValidationError(f"Object contains unknown field `{min(taken)}`")
            named |= msgspec.convert(extra, self._extra_type, dec_hook=_decode, str_keys=True)
        return named

    def _validate(self, name: str, validate: Callable[[Any], Any], value: Any) -> Any:
        import pydantic

        try:
            return validate(value)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, (name, *first["loc"])))
            raise self._invalid(f"{first['msg']} - at `$.{where}`") from None

    def _invalid(self, problem: str) -> CallError:
        required = self.schema["required"]
        names = [name if name in required else f"{name} (optional)" for name in self._names]
        if self._extra_type is not None:
            names.append("arguments by any name")
        takes = ", ".join(names) or "no arguments"
        return CallError("invalid_arguments", f"{problem[:MESSAGE_LIMIT]}. The tool takes {takes}.")


def _msgspec_schema(parameter: Parameter) -> Schema:
    try:
        return msgspec.json.schema(parameter.annotation, schema_hook=_custom_schema)
    except (TypeError, NameError) as error:
        reason = str(error).partition(" - ")[0].partition(". ")[0]
        raise UsageError(
            f"{parameter.name!r} has a type that JSON cannot carry ({reason}): "
            "change it, or give it a value with functools.partial"
        ) from None


def _custom_schema(kind: type) -> Schema:
    if kind is Path:
        return {"type": "string"}
    if kind is object:
        return {"$comment": "any value"}  # msgspec reads {} as "unsupported type".
    raise TypeError(kind.__name__)


def _decode(kind: type, value: Any) -> Any:
    if kind is Path and not isinstance(value, str | Path):
        raise TypeError(f"Expected `str`, got `{type(value).__name__}`")
    return Path(value) if kind is Path else value


def _default_schema(value: Any) -> Schema:
    if value is Parameter.empty:
        return {}
    try:
        shown = msgspec.json.decode(msgspec.json.encode(value))
    except TypeError:
        return {}  # For example a sentinel. The argument is still optional.
    # Infinity is written as null, which the argument would not take.
    return {"default": shown} if shown is not None or value is None else {}


def _annotated_text(hint: Any) -> str | None:
    if get_origin(hint) is Union:
        return next(filter(None, map(_annotated_text, get_args(hint))), None)
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return next((note for note in notes if isinstance(note, str)), None)


def _is_pydantic_field(value: Any) -> bool:
    return type(value).__module__ == "pydantic.fields"


def _mentions_pydantic(hint: Any) -> bool:
    kind = hint if isinstance(hint, type) else type(hint)
    return (
        hasattr(kind, "__pydantic_validator__")
        or kind.__module__.partition(".")[0] in ("pydantic", "annotated_types")
        or any(map(_mentions_pydantic, get_args(hint)))
    )


def _whole_floats_as_ints(value: Any, depth: int = 32) -> Any:
    """JSON has one type of number: by the schema 2.0 is an integer, and some models send it."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if depth and isinstance(value, list):
        return [_whole_floats_as_ints(item, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {key: _whole_floats_as_ints(item, depth - 1) for key, item in value.items()}
    return value
