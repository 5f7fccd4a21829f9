"""`Filter`, and the three ways to combine filters."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import force_setattr

from frameweave.frames import UsageError, WrongTypeError

from .arguments import MAX_CONDITIONS, MAX_DEPTH, ArgumentError, brief
from .misuse import is_discarded_by_and
from .printer import format_call


class Filter(Struct, frozen=True, repr_omit_defaults=True):
    """Selects a set of passages. A condition on a document holds for all of its passages.

    Filters are frozen, hashable values, checked and normalised when they are made. Combine them
    with `&`, `|` and `~`. Logic has two values: a passage is selected or not, never "unknown".

    `str(filter)` is its DSL text. Building one raises `UsageError` for an invalid argument or past
    a size limit, and `WrongTypeError` for an operand that is not a filter.
    """

    def __bool__(self) -> bool:
        """Always true. Warns if this is `a` in `a and b`, which would search by `b` alone."""
        caller = sys._getframe().f_back
        if caller is not None and is_discarded_by_and(caller.f_code, caller.f_lasti):
            warnings.warn("`a and b` ignores the filter a: write `a & b`", stacklevel=2)
        return True

    def __and__(self, other: "Filter | None") -> "Filter":
        return and_filters(self, other)

    def __rand__(self, other: "Filter | None") -> "Filter":
        return and_filters(other, self)

    def __or__(self, other: "Filter | None") -> "Filter":
        return or_filters(self, other)

    def __ror__(self, other: "Filter | None") -> "Filter":
        return or_filters(other, self)

    def __invert__(self) -> "Filter":
        return not_filter(self)

    def _format_negated(self) -> str:
        """The DSL text of `~self`. A subclass overrides this if it has a shorter spelling."""
        return format_call("not", self)


class AndFilter(Filter, frozen=True):
    """The passages that all of `filters` select. With none, every passage."""

    filters: tuple[Filter, ...]

    def __post_init__(self) -> None:
        force_setattr(self, "filters", tuple(self.filters))
        _check_size(self)

    def __str__(self) -> str:
        return format_call("and", *self.filters)


class OrFilter(Filter, frozen=True):
    """The passages that any of `filters` selects. With none, no passage."""

    filters: tuple[Filter, ...]

    def __post_init__(self) -> None:
        force_setattr(self, "filters", tuple(self.filters))
        _check_size(self)

    def __str__(self) -> str:
        return format_call("or", *self.filters)


class NotFilter(Filter, frozen=True):
    """Every passage that `filter` does not select, so also those that lack the field or fact."""

    filter: Filter

    def __post_init__(self) -> None:
        _check_size(self)

    def __str__(self) -> str:
        return self.filter._format_negated()


Operand: TypeAlias = "Filter | Iterable[Operand] | None"


def and_filters(*filters: Operand) -> Filter:
    """Select what all operands select. With no operands, matches every passage.

    Lists are flattened and `None` is skipped. Raises `WrongTypeError` for any other operand that is
    not a filter, and `UsageError` if the result is too large or too deep.
    """
    return _combine(AndFilter, filters)


def or_filters(*filters: Operand) -> Filter:
    """Select what any operand selects. With none, matches nothing, so an empty allow-list denies.

    Takes operands and raises as `and_filters` does.
    """
    return _combine(OrFilter, filters)


def not_filter(filter: Filter) -> Filter:
    """Select every passage that `filter` does not.

    Raises `UsageError` for `None`, which could mean either everything or nothing, or if the result
    is too deep. Raises `WrongTypeError` for anything else that is not a filter.
    """
    if filter is None:
        raise UsageError("not_filter needs a filter, not None")
    return filter.filter if isinstance(filter, NotFilter) else NotFilter(filter)


def format_filter(filter: Filter) -> str:
    """Return the shortest DSL text that parses back to an equal filter, as one printable line."""
    return str(filter)


def _combine(kind: type[AndFilter] | type[OrFilter], operands: Iterable[Operand]) -> Filter:
    parts: list[Filter] = []
    for operand in _flatten(operands, 0):
        parts += operand.filters if isinstance(operand, kind) else (operand,)
        if len(parts) > MAX_CONDITIONS:
            raise too_many()
    return parts[0] if len(parts) == 1 else kind(tuple(parts))


def _flatten(operands: Iterable[Operand], depth: int) -> Iterator[Filter]:
    if depth > MAX_DEPTH:
        raise too_deep()
    for operand in operands:
        if isinstance(operand, Filter):
            yield operand
        elif isinstance(operand, Iterable) and not isinstance(operand, str | bytes | dict):
            yield from _flatten(operand, depth + 1)
        elif operand is not None:
            raise not_a_filter(operand)


def _check_size(root: Filter) -> None:
    """Enforce the limits on depth and size, so that code can safely recurse over any filter."""
    conditions = 0
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(node, NotFilter):
            pending.append((node.filter, depth + 1))
        elif isinstance(node, AndFilter | OrFilter) and node.filters:
            pending += [(part, depth + 1) for part in node.filters]
        elif not isinstance(node, Filter):
            raise not_a_filter(node)
        elif (conditions := conditions + 1) > MAX_CONDITIONS:
            raise too_many()


def too_deep() -> ArgumentError:
    """The error for a filter nested deeper than `MAX_DEPTH`."""
    return ArgumentError(None, f"a filter may nest at most {MAX_DEPTH} levels deep")


def too_many() -> ArgumentError:
    """The error for a filter with more than `MAX_CONDITIONS` conditions."""
    rule = f"a filter may have at most {MAX_CONDITIONS} conditions"
    return ArgumentError(None, rule, "To allow many values of a field, give one list to 'in'.")


def not_a_filter(value: object) -> WrongTypeError:
    """The error for a value that was given where a filter is needed."""
    hint = ": read it with as_filter() first" if isinstance(value, str | dict) else ""
    return WrongTypeError(f"expected a filter, not {brief(value)}{hint}")
