"""Conditions as a backend receives them: filters with the scope added and predicates evaluated.

Words have become terms, and predicates, headings and `text(limit=)` have become sets of keys. A
bare time or place has become a `GraphFilter`. A database can evaluate all that remains.
"""

from typing import TypeAlias

from msgspec import Struct

from ..filters import FieldFilter, GraphFilter, TreeFilter


class AllOf(Struct, frozen=True):
    """Passages that match every part. With no parts, every passage."""

    parts: tuple["Where", ...]


class AnyOf(Struct, frozen=True):
    """Passages that match any part. With no parts, no passage."""

    parts: tuple["Where", ...]


class Not(Struct, frozen=True):
    """Passages that do not match `part`."""

    part: "Where"


class Keys(Struct, frozen=True):
    """These passages. In an `AllOf`, start from them and check the other parts on each."""

    keys: frozenset[int]


class Terms(Struct, frozen=True):
    """Passages with all of these terms, in their text or titles. There is at least one."""

    terms: tuple[str, ...]


Where: TypeAlias = AllOf | AnyOf | Not | Keys | Terms | GraphFilter | TreeFilter | FieldFilter

EVERYTHING = AllOf(())
NOTHING = AnyOf(())


def all_of(*parts: Where) -> Where:
    """Combine the parts with AND, flattening any that is itself an `AllOf`."""
    flat: list[Where] = []
    for part in parts:
        flat += part.parts if isinstance(part, AllOf) else (part,)
    return flat[0] if len(flat) == 1 else AllOf(tuple(flat))
