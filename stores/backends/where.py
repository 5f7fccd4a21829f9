"""Conditions as a backend gets them: filters with the scope added and the host's part done.

Words have become terms, and predicates, headings and `text(limit=)` have become sets of keys. A
bare time or place has become a `GraphFilter`. What is left, a database can answer by itself.
"""

from typing import TypeAlias

from msgspec import Struct

from ..filters import FieldFilter, GraphFilter, TreeFilter


class AllOf(Struct, frozen=True):
    """With no parts, every passage."""

    parts: tuple["Where", ...]


class AnyOf(Struct, frozen=True):
    """With no parts, no passage."""

    parts: tuple["Where", ...]


class Not(Struct, frozen=True):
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
    """The parts as one flat condition."""
    flat: list[Where] = []
    for part in parts:
        flat += part.parts if isinstance(part, AllOf) else (part,)
    return flat[0] if len(flat) == 1 else AllOf(tuple(flat))
