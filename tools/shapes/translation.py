"""Restates for pydantic the parts of a type that it would refuse, or would silently skip.

Those are msgspec's structs and `Meta`, attrs classes, and before Python 3.12 `typing.TypedDict`.
`Iterable` becomes a list, since pydantic would check its items only while the tool reads them.
"""

import dataclasses
import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
import pydantic
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from .hints import (
    CONSTRAINTS,
    RecordField,
    alias_target,
    field_hints,
    is_record,
    is_typed_dict,
    parts,
    typed_dict_fields,
)

_SHARED_WITH_META = (*CONSTRAINTS, "title", "description", "examples")

_TypeArguments = dict[Any, Any]


def translate(hint: Any) -> Any:
    """A type that pydantic can check in full, and whose values are those of `hint`.

    Raises `TypeError` for the few types that cannot be restated.
    """
    return _Translator().translate(hint, {})


def _is_foreign(part: Any) -> bool:
    if part is Iterable:
        return True
    if typing.is_typeddict(part):
        return sys.version_info < (3, 12)
    is_class = isinstance(part, type)
    return isinstance(part, msgspec.Meta) or (
        is_class and (issubclass(part, msgspec.Struct) or hasattr(part, "__attrs_attrs__"))
    )


class _Translator:
    def __init__(self) -> None:
        self._records: dict[Any, Any] = {}

    def translate(self, hint: Any, variables: _TypeArguments) -> Any:
        if isinstance(hint, TypeVar):
            return variables.get(hint, hint)
        origin, args = get_origin(hint), get_args(hint)
        if origin is Annotated:
            notes = [new for note in args[1:] for new in _translate_note(note)]
            return Annotated[(self.translate(args[0], variables), *notes)]
        if origin is Literal:
            return hint
        inner = tuple(self.translate(a, variables) for a in args if a is not msgspec.UnsetType)
        if origin in (Union, UnionType):
            return Union[_with_json_form(inner)]  # noqa: UP007 - the members are computed
        base = origin or hint
        if base is Iterable:
            return GenericAlias(list, inner or Any)
        if any(map(_is_foreign, parts(base))):
            names = getattr(base, "__parameters__", ())
            if is_record(base):
                return self._record(base, dict(zip(names, inner, strict=False)))
            if (target := alias_target(base)) is not None:
                return self.translate(target, dict(zip(names, inner, strict=False)))
        return hint if inner == args else origin[inner[0] if len(inner) == 1 else inner]

    def _record(self, record: Any, variables: _TypeArguments) -> Any:
        """A `TypedDict` with the record's fields, from whose value the record is then made."""
        key = (record, repr(variables))
        if key in self._records:
            return self._records[key]
        if issubclass(record, tuple) or getattr(_config(record), "array_like", False):
            raise TypeError(f"{record.__name__} is an array that mixes msgspec's types with others")
        stand_in = cast(Any, TypedDict)(record.__name__, {})
        stand_in.__doc__ = None if dataclasses.is_dataclass(record) else record.__doc__
        if (config := getattr(record, "__pydantic_config__", None)) is not None:
            stand_in.__pydantic_config__ = config
        if getattr(_config(record), "forbid_unknown_fields", False):
            stand_in.__pydantic_config__ = pydantic.ConfigDict(extra="forbid", strict=True)
        # Registered before its fields are read, since they may lead back to it.
        self._records[key] = Annotated[stand_in, pydantic.AfterValidator(_constructor(record))]
        fields = list(_fields(record))
        stand_in.__annotations__ = {f.key: self.translate(f.hint, variables) for f in fields}
        stand_in.__required_keys__ = frozenset(f.key for f in fields if f.required)
        return self._records[key]


def _with_json_form(members: tuple[Any, ...]) -> tuple[Any, ...]:
    """The members that a caller can send: of `Version | str`, only `str`.

    If that leaves only None, all are kept, so that the error names the type.
    """
    usable = tuple(member for member in members if not _is_opaque(member))
    return usable if any(member is not NoneType for member in usable) else members


def _is_opaque(hint: Any) -> bool:
    # A record with one such field is more likely a mistake, and is reported.
    if isinstance(hint, type) and not is_record(hint):
        try:
            pydantic.TypeAdapter(hint)
        except pydantic.PydanticSchemaGenerationError:
            return True
    return False


def _translate_note(note: Any) -> list[Any]:
    if not isinstance(note, msgspec.Meta):
        return [note]
    given = {
        name: value for name in _SHARED_WITH_META if (value := getattr(note, name)) is not None
    }
    if note.pattern is not None:
        given["pattern"] = re.compile(note.pattern)  # Or pydantic would refuse a look-ahead.
    field = pydantic.Field(**given, json_schema_extra=note.extra_json_schema)
    if note.tz is None:
        return [field]

    def check_zone(value: Any) -> Any:
        return msgspec.convert(value, Annotated[type(value), msgspec.Meta(tz=note.tz)])

    return [field, pydantic.AfterValidator(check_zone)]


def _config(record: Any) -> Any:
    return getattr(record, "__struct_config__", None)


def _fields(record: Any) -> Iterator[RecordField]:
    hints = field_hints(record)
    if is_typed_dict(record):
        yield from typed_dict_fields(record)
    elif (config := _config(record)) is not None:
        if config.tag is not None:
            yield RecordField(config.tag_field, Literal[config.tag], True)
        for field in msgspec.structs.fields(record):
            yield RecordField(field.encode_name, field.type, field.required)
    else:
        if any(isinstance(value, _DECORATED) for _, value in inspect.getmembers_static(record)):
            raise TypeError(f"{record.__name__} has pydantic validators: make it a pydantic model")
        for name, parameter in inspect.signature(record).parameters.items():
            hint, default = hints.get(name, parameter.annotation), parameter.default
            hint = hint.type if isinstance(hint, dataclasses.InitVar) else hint
            if isinstance(default, FieldInfo):
                yield RecordField(name, Annotated[hint, default], default.is_required())
            else:
                yield RecordField(name, hint, default is parameter.empty)


_DECORATED = type(pydantic.model_validator(mode="after")(lambda self: self))
"""What pydantic's decorators leave on a class. A stand-in would lose those validators."""


def _constructor(record: Any) -> Callable[[dict[str, Any]], Any]:
    if _config(record) is None:
        return lambda values: record(**values)
    names = {field.encode_name: field.name for field in msgspec.structs.fields(record)}
    return lambda values: record(**{names[key]: v for key, v in values.items() if key in names})
