"""`Shape`: one type's JSON Schema, and the parser that enforces it."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from frameweave.frames import InputError, UsageError

from ..schemas import Schema, complete, copy_data, inline_root, is_open_ended
from . import with_msgspec
from .hints import needs_pydantic
from .repair import repair

if TYPE_CHECKING:
    from .with_pydantic import PydanticCheck

T = TypeVar("T")


class Shape(Generic[T]):
    """A type that JSON can carry. Making one is slow beside using it, so keep it.

    `schema` describes the type, with any named types under `$defs`. `native` says that msgspec
    checks it, so it can be a field of a struct. `open_ended` says that some part takes any value.

    Raises `UsageError` for a type that JSON cannot carry, with a message that starts with `what`.
    """

    def __init__(self, hint: type[T] | Any, what: str = "the value") -> None:
        self.hint = hint
        self._pydantic: PydanticCheck | None = None
        try:
            schema = self._choose_library()
        except (TypeError, NameError) as error:
            reason = str(error).partition(" - ")[0].partition(". ")[0]
            raise UsageError(f"{what} has a type that JSON cannot carry ({reason})") from None
        self.schema = complete(inline_root(schema))
        self.native = self._pydantic is None
        self.open_ended = is_open_ended(self.schema)

    def _choose_library(self) -> Schema:
        native = None
        if not needs_pydantic(self.hint):
            # Such as for a union of dataclasses, which pydantic can tell apart.
            with suppress(TypeError, NameError):
                native = with_msgspec.schema_of(self.hint)
        if native is not None and not with_msgspec.is_too_strict(self.hint):
            return native
        try:
            from .with_pydantic import PydanticCheck
        except ModuleNotFoundError:
            if native is not None:
                return native  # A check that is too strict is better than no tool.
            raise TypeError("more types work with frameweave's 'pydantic' extra") from None
        self._pydantic = PydanticCheck(self.hint)
        return self._pydantic.schema

    def parse(self, data: Any, *, strict: bool = True) -> T:
        """Convert JSON data to the type. The result shares no list or dict with `data`.

        `2.0` is an integer, and a list or object that comes as a JSON string is decoded where the
        schema allows no string. `"3"` is a number only as a last resort, with `strict=False`.

        Raises `InputError`, which says what is wrong and where.
        """
        try:
            return self.convert(data)
        except InputError:
            data = repair(data, self.schema)
        try:
            return self.convert(data)
        except InputError:
            if strict:
                raise
        return self.convert(data, strict=False)

    def convert(self, data: Any, *, path: str = "$", strict: bool = True) -> T:
        """One attempt of `parse`, with no repairs. Errors are located below `path`."""
        value: T
        try:
            if self._pydantic is not None:
                value = self._pydantic.convert(data, path, strict)
            else:
                data = copy_data(data) if self.open_ended else data
                value = with_msgspec.convert(data, self.hint, strict)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InputError(_located(str(error), path)) from None
        except RecursionError:
            raise InputError(f"The value is nested too deeply - at `{path}`") from None
        return value


def _located(message: str, path: str) -> str:
    """Put msgspec's message below `path`. It names no place for a fault in the value itself."""
    if path == "$":
        return message
    problem, found, below = message.rpartition("`$")
    return f"{problem}`{path}{below}" if found else f"{message} - at `{path}`"
