"""Remembers which passages pass the narrow filters that have been used lately."""

import hashlib
import threading
from typing import NamedTuple

from ...model.lru import LruCache
from ..where import Where
from .blocks import Array

REMEMBERED_BYTES = 32 * 2**20
_ENTRY_BYTES = 500


class Passing(NamedTuple):
    """The keys that passed a filter at `version`, when the highest key was `last_key`.

    A passage never changes and its key is never used again. So at any later version these still
    pass, unless they have been deleted, and only higher keys need to be checked. `slots` are the
    places of `keys` in that version's term index. Both are None for a filter that has been seen,
    but not yet evaluated in full.
    """

    version: int
    last_key: int
    keys: Array | None = None
    slots: Array | None = None


class FilterCache:
    """Safe to use from several threads at once."""

    def __init__(self) -> None:
        self._entries: LruCache[bytes, Passing] = LruCache(REMEMBERED_BYTES)
        self._lock = threading.Lock()

    @staticmethod
    def name(where: Where) -> bytes:
        """A digest stands for the condition, which may be far larger than its result."""
        return hashlib.blake2b(ascii(where).encode()).digest()

    def get(self, name: bytes, version: int) -> Passing | None:
        """An entry from a later version is of no use: it lacks what has been deleted since."""
        with self._lock:
            entry = self._entries.get(name)
        return entry if entry is not None and entry.version <= version else None

    def put(self, name: bytes, entry: Passing) -> None:
        """Replace the entry of this name."""
        size = _ENTRY_BYTES + sum(a.nbytes for a in (entry.keys, entry.slots) if a is not None)
        with self._lock:
            self._entries.put(name, entry, size)
