"""Looks inside type annotations, down to the fields of the classes that they name."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import msgspec

CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")
"""What both `msgspec.Meta` and `pydantic.Field` take, under the same names."""

_QUALIFIERS = ("Required", "NotRequired", "ReadOnly")
_PYDANTIC_PACKAGES = ("pydantic", "pydantic_core", "annotated_types")
_PYDANTIC_HOOKS = ("__pydantic_validator__", "__pydantic_config__", "__get_pydantic_core_schema__")


class RecordField(NamedTuple):
    """One field of a class, under the key that it has in JSON."""

    key: str
    hint: Any
    required: bool


def parts(hint: Any) -> Iterator[Any]:
    """`hint`, and every type, `Annotated` note and class attribute inside it, each once.

    A pydantic model is not entered, since it checks its own fields. Raises `NameError` if a field's
    annotation cannot be evaluated.
    """
    seen: dict[int, Any] = {}  # Holds each part too, so that no id is used again.
    waiting = [hint]
    while waiting:
        part = waiting.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            yield part
            waiting += _children(part)


def _children(hint: Any) -> list[Any]:
    if (origin := get_origin(hint)) is not None:
        return [] if origin is Literal else [origin, *get_args(hint)]
    if is_record(hint):
        # A dataclass can have pydantic's `Field` as a default, and its validators as methods.
        attributes = [value for base in hint.__mro__ for value in vars(base).values()]
        return [*field_hints(hint).values(), *filter(_is_from_pydantic, attributes)]
    if isinstance(hint, dataclasses.InitVar):
        return [hint.type]
    return [] if (target := alias_target(hint)) is None else [target]


def alias_target(hint: Any) -> Any:
    """What a `NewType` or a `type` statement stands for, or None for any other annotation."""
    if type(hint).__name__ == "TypeAliasType":  # From `typing` or from `typing_extensions`.
        return hint.__value__
    return getattr(hint, "__supertype__", None)


def is_typed_dict(hint: Any) -> bool:
    """Unlike `typing.is_typeddict`, this knows those of `typing_extensions` too."""
    return isinstance(hint, type) and hasattr(hint, "__required_keys__")


def is_record(hint: Any) -> bool:
    """Whether `hint` is a class with annotated fields, other than one of pydantic's."""
    if not isinstance(hint, type) or hasattr(hint, "__pydantic_validator__"):
        return False
    return (
        dataclasses.is_dataclass(hint)
        or is_typed_dict(hint)
        or issubclass(hint, msgspec.Struct)
        or hasattr(hint, "__attrs_attrs__")
        or (issubclass(hint, tuple) and hasattr(hint, "_fields"))
    )


def field_hints(record: type) -> dict[str, Any]:
    """The evaluated annotations of a class. Raises `NameError` if one names an unknown type."""
    try:
        return get_type_hints(record, include_extras=True)
    except NameError:
        # A class that is defined in a function may still refer to itself.
        return get_type_hints(record, localns={record.__name__: record}, include_extras=True)


def typed_dict_fields(record: Any) -> Iterator[RecordField]:
    """The keys of a `TypedDict`. `__required_keys__` alone is wrong under postponed annotations."""
    for key, hint in field_hints(record).items():
        required = key in record.__required_keys__
        while (qualifier := getattr(get_origin(hint), "_name", None)) in _QUALIFIERS:
            required = required if qualifier == "ReadOnly" else qualifier == "Required"
            (hint,) = get_args(hint)
        yield RecordField(key, hint, required)


def needs_pydantic(hint: Any) -> bool:
    """Whether `hint` holds a model, constraint or validator that msgspec would silently skip."""
    return any(
        _is_from_pydantic(part) or any(hasattr(part, hook) for hook in _PYDANTIC_HOOKS)
        for part in parts(hint)
    )


def _is_from_pydantic(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return any(base.__module__.partition(".")[0] in _PYDANTIC_PACKAGES for base in kind.__mro__)
