"""The user's choice of which fields are searched, and which are left out altogether."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any


class FieldSelection:
    """Matches fields by name, in any case and at any depth: `email`, or `customer.email`.

    It remembers which names have matched, so that a misspelt one can be reported.
    """

    def __init__(self, search: Iterable[str] = (), exclude: Iterable[str] = ()) -> None:
        self._search = set(map(_dotted, search))
        self._exclude = set(map(_dotted, exclude))
        self._matched: set[str] = set()
        self.fingerprint = repr((sorted(self._search), sorted(self._exclude))).encode()

    @property
    def is_narrowed(self) -> bool:
        """Whether only the named fields are searched."""
        return bool(self._search)

    def is_searched(self, name: str) -> bool:
        """Whether the field of this dotted name is searched."""
        return not self._search or self._matches(self._search, name)

    def without_excluded(self, value: Any, prefix: str = "") -> Any:
        """`value` without the excluded fields, wherever they are nested."""
        if self._exclude and isinstance(value, list):
            return [self.without_excluded(item, prefix) for item in value]
        if self._exclude and isinstance(value, dict):
            return {
                name: self.without_excluded(item, f"{prefix}{name}.")
                for name, item in value.items()
                if not self._matches(self._exclude, f"{prefix}{name}")
            }
        return value

    def has_matched(self, name: str) -> bool:
        """Whether a field has had this chosen name so far."""
        return _dotted(name) in self._matched

    def _matches(self, names: Iterable[str], name: str) -> bool:
        dotted = _dotted(name)
        found = [each for each in names if each in dotted]
        self._matched.update(found)
        return bool(found)


def leaves(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Each field's dotted name and its plain values, in order. Empty values are left out."""
    for name, value in fields.items():
        yield from _leaves(f"{prefix}{name}", value)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict):
        yield from leaves(value, f"{name}.")
    elif not isinstance(value, list):
        if value not in (None, ""):
            yield name, [value]
    elif any(isinstance(item, dict | list) for item in value):
        for item in value:
            yield from _leaves(name, item)
    elif given := [item for item in value if item not in (None, "")]:
        yield name, given


def _dotted(name: str) -> str:
    return f".{' '.join(unicodedata.normalize('NFC', name).casefold().split())}."
