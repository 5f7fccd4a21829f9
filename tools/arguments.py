"""Turns a function's parameters into a JSON Schema, and checks a call's arguments against it."""

from collections.abc import Collection, Iterator, Mapping
from inspect import Parameter
from keyword import iskeyword
from typing import Annotated, Any, Optional, Union, get_args, get_origin

import msgspec
from msgspec import UNSET, ValidationError
from msgspec.structs import asdict

from frameweave.frames import CallError, InputError, UsageError

from .schemas import Schema, inline_definitions
from .shapes import Shape
from .shapes.hints import is_typed_dict, typed_dict_fields
from .shapes.repair import repair
from .shapes.with_msgspec import convert

MESSAGE_LIMIT = 500
"""Characters kept of a validation message, which can quote whatever the caller sent."""

_INVALID = (ValidationError, InputError, UnicodeError)


class Arguments:
    """The arguments of one function: `schema` describes them, and `check` enforces it.

    Construction raises `UsageError` for `*args` or a type that JSON cannot carry. Names in `hidden`
    are rejected even if the function takes `**kwargs`.
    """

    def __init__(
        self, parameters: list[Parameter], descriptions: Mapping[str, str], hidden: Collection[str]
    ) -> None:
        self._hidden = frozenset(hidden)
        self._positional = [p for p in parameters if p.kind is Parameter.POSITIONAL_ONLY]
        # One struct checks most arguments in a single call. These need a step of their own.
        self._shapes: dict[str, Shape[Any]] = {}
        self._extra: Shape[dict[str, Any]] | None = None
        # From pydantic's `Field`: the parameter that each alias stands for, and defaults.
        self._aliases: dict[str, str] = {}
        self._default_fields: dict[str, Any] = {}
        self.schema: Schema = {"type": "object", "properties": {}, "required": []}
        definitions: Schema = {}
        fields: list[tuple[str, Any, Any]] = []
        extra: Schema | bool = False
        for parameter in _unpacked(parameters, self._hidden):
            if parameter.kind is Parameter.VAR_POSITIONAL:
                raise UsageError(f"arguments go by name, so *{parameter.name} must become a list")
            if parameter.kind is Parameter.VAR_KEYWORD:
                hint = dict[str, parameter.annotation]  # type: ignore[name-defined]
                self._extra = _shape(parameter.name, hint)
                whole = inline_definitions(self._extra.schema, definitions)
                extra = whole["additionalProperties"] or True
            else:
                description = descriptions.get(parameter.name)
                fields.append(self._add_field(parameter, description, definitions))
        self.schema["additionalProperties"] = extra
        if definitions:
            self.schema["$defs"] = definitions
        self._names = tuple(name for name, _, _ in fields)
        self._optional = tuple(name for name, _, absent in fields if absent is UNSET)
        self._struct = msgspec.defstruct(
            "Arguments",
            fields,
            kw_only=True,
            forbid_unknown_fields=self._extra is None,
            rename={name: alias for alias, name in self._aliases.items()},
        )
        self._is_plain = not (self._shapes or self._extra or self._default_fields)

    def _add_field(
        self, parameter: Parameter, description: str | None, definitions: Schema
    ) -> tuple[str, Any, Any]:
        name = parameter.name
        key, hint, default = self._read_parameter(parameter)
        if key in self.schema["properties"]:
            raise UsageError(f"two arguments are named {key!r}: change an alias")
        shape = _shape(name, _nullable(hint) if default is None else hint)
        if shape.open_ended or not shape.native:
            self._shapes[name] = shape
        schema = inline_definitions(shape.schema, definitions)
        if description := _annotated_text(hint) or description:
            schema["description"] = description
        self.schema["properties"][key] = schema | _default_schema(default)
        if default is Parameter.empty:
            self.schema["required"].append(key)
        # An argument that was left out stays out, so that the function's own default applies.
        absent = msgspec.NODEFAULT if default is Parameter.empty else UNSET
        return name, Any if name in self._shapes else shape.hint, absent

    def _read_parameter(self, parameter: Parameter) -> tuple[str, Any, Any]:
        """Its name in JSON, its type and its default, any of which a pydantic `Field` may give."""
        name, hint, default = parameter.name, parameter.annotation, parameter.default
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        if not any(type(value).__module__ == "pydantic.fields" for value in (default, *notes)):
            return name, hint, default
        from .shapes.with_pydantic import split_field

        hint, field = split_field(parameter)
        key = field.validation_alias if isinstance(field.validation_alias, str) else name
        if key != name:
            self._aliases[key] = name
        if field.is_required():
            return key, hint, Parameter.empty
        if field.default is not default:
            self._default_fields[name] = field
        return key, hint, UNSET if field.default_factory else field.default

    def check(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Convert `arguments` to the annotated types, and return them as `(args, kwargs)`.

        The result shares no list or dict with `arguments`, so a tool may change what it is given.
        Raises `CallError` (`invalid_arguments`), saying what is wrong and what the tool takes.
        """
        if self._aliases:
            arguments = self._by_alias(arguments)
        try:
            named = self._convert(arguments)
        except _INVALID:
            try:
                named = self._convert(repair(arguments, self.schema))
            except _INVALID as error:
                raise self._invalid(str(error)) from None
        if not self._positional:
            return [], named
        return [named.pop(p.name, p.default) for p in self._positional], named

    def _by_alias(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The schema shows an alias, but the parameter's own name is understood as well."""
        shown = self.schema["properties"]
        keys = {n: a for a, n in self._aliases.items() if a not in arguments and n not in shown}
        return {keys.get(name, name): value for name, value in arguments.items()}

    def _convert(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        named = asdict(convert(arguments, self._struct))
        for name in self._optional:
            if named[name] is UNSET:
                del named[name]
        if self._is_plain:
            return named
        for name, shape in self._shapes.items():
            if name in named:
                named[name] = shape.convert(named[name], path=f"$.{name}")
        for name, field in self._default_fields.items():
            if name not in named:
                named[name] = field.get_default(call_default_factory=True, validated_data=named)
        if self._extra is not None:
            extra = {n: v for n, v in arguments.items() if n not in self.schema["properties"]}
            if taken := extra.keys() & {*self._hidden, *self._names}:
                raise InputError(f"Object contains unknown field `{min(taken)}`")
            named |= self._extra.convert(extra)
        return named

    def _invalid(self, problem: str) -> CallError:
        required = self.schema["required"]
        names = [n if n in required else f"{n} (optional)" for n in self.schema["properties"]]
        if self._extra is not None:
            names.append("arguments by any name")
        takes = ", ".join(names) or "no arguments"
        return CallError("invalid_arguments", f"{problem[:MESSAGE_LIMIT]}. The tool takes {takes}.")


def _unpacked(parameters: list[Parameter], hidden: Collection[str]) -> Iterator[Parameter]:
    """The parameters, with `**options: Unpack[Options]` written out as the keys of `Options`."""
    for parameter in parameters:
        args = get_args(parameter.annotation)
        unpacks = getattr(get_origin(parameter.annotation), "_name", None) == "Unpack"
        if not (unpacks and is_typed_dict(args[0])):
            yield parameter
            continue
        for key, hint, required in typed_dict_fields(args[0]):
            if not key.isidentifier() or iskeyword(key):
                raise UsageError(f"{key!r} cannot name a parameter: take the TypedDict as one")
            if key not in hidden:
                default = Parameter.empty if required else UNSET
                yield Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _shape(name: str, hint: Any) -> Shape[Any]:
    try:
        return Shape(hint, repr(name))
    except UsageError as error:
        raise UsageError(f"{error}: change it, or give it a value with functools.partial") from None


def _nullable(hint: Any) -> Any:
    """`limit: int = None` shows a model the default null, so null must be accepted."""
    if get_origin(hint) is Annotated:
        inner = get_args(hint)[0]
        if _nullable(inner) == inner:
            return hint
    return hint if hint in (Any, object) else Optional[hint]  # noqa: UP045 - not all take `|`


def _default_schema(value: Any) -> Schema:
    if value is Parameter.empty:
        return {}
    try:
        shown = msgspec.json.decode(msgspec.json.encode(value))
    except (TypeError, ValueError):
        return {}  # For example a sentinel. The argument is still optional.
    # Infinity is written as null, which the argument would not take.
    return {"default": shown} if shown is not None or value is None else {}


def _annotated_text(hint: Any) -> str | None:
    if get_origin(hint) is Union:
        return next(filter(None, map(_annotated_text, get_args(hint))), None)
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return next((note for note in notes if isinstance(note, str)), None)
