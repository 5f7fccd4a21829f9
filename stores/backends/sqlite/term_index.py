"""Reads the full-text index as one commit left it."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
import numpy as np

from ...model.bm25 import K1, SCALE, B, query_weights
from ...model.lru import LruCache
from ..rows import TITLE_REPEATS
from .blocks import IN_BODY, IN_TITLES, PLACE, POSTING_BYTES, Array, Block, decode
from .matches import Matches
from .segments import KEY, LENGTH, read_passages, read_segments

REMEMBERED_BYTES = 32 * 2**20
"""For the postings of the terms that have been searched for lately."""
_ENTRY_BYTES = 600

_BLOCKS_WITH_TERMS = """
    SELECT wanted.value, segments.id, terms, offsets, postings
    FROM json_each(?) wanted CROSS JOIN segments CROSS JOIN blocks
    WHERE blocks.rowid = (
        SELECT rowid FROM blocks WHERE segment = segments.id AND last_term >= wanted.value
        ORDER BY last_term LIMIT 1
    ) AND instr(terms, ' ' || wanted.value || ' ')"""
_TERMS_FROM = """SELECT last_term, terms FROM blocks WHERE segment = ? AND last_term >= ?
    ORDER BY last_term"""


class Occurrences(NamedTuple):
    """The passages that have a term, and how often each has it. Their order is arbitrary."""

    keys: Array
    in_titles: Array
    in_body: Array


class _Frequencies(NamedTuple):
    """A term's score in the passage in each slot is its weight, times `times`, over `damped`."""

    slots: Array
    times: Array
    damped: Array

    def points(self, weight: float) -> tuple[Array, Array]:
        """Return the slots, and their scores times `SCALE` as whole numbers."""
        scaled = self.times * ((K1 + 1) * SCALE * weight)
        scaled /= self.damped
        return self.slots, np.ceil(scaled, out=scaled)


class TermIndex(ABC):
    """The terms of one commit. Each method takes a connection that is reading that commit."""

    keys: Array
    """The key in each slot, ascending. Some may not be those of live passages."""

    @abstractmethod
    def match(self, db: Connection, terms: Sequence[str]) -> Matches:
        """Return the passages that have any term, with their BM25 scores."""

    @abstractmethod
    def occurrences(self, db: Connection, term: str) -> Occurrences:
        """Return the passages that have this term."""

    @abstractmethod
    def vocabulary(self, db: Connection, prefix: str) -> Iterator[str]:
        """Yield the terms that start so. There may be repeats, and terms of deleted passages."""

    def holding(self, db: Connection, terms: Collection[str]) -> Array:
        """Return the ascending keys of the passages that have all of these terms."""
        found = (np.sort(self.occurrences(db, term).keys) for term in set(terms))
        return reduce(lambda keys, more: keys[np.isin(keys, more, assume_unique=True)], found)

    def slots_of(self, keys: Array) -> Array:
        """Return the slots of those of these ascending keys that have one."""
        slots = self.keys.searchsorted(keys)
        slots = slots[slots < len(self.keys)]
        return np.compress(self.keys.take(slots) == keys[: len(slots)], slots)


class SegmentIndex(TermIndex):
    """Keeps each passage's key and length in memory, and reads postings from the file.

    The places of all segments, end to end, are the slots. Keys ascend with them. Segments never
    change, so what the `previous` index of the same file has loaded is not read again.
    """

    def __init__(self, db: Connection, previous: "SegmentIndex | None") -> None:
        segments = read_segments(db)
        loaded = [
            (previous and previous._passages_of(segment.id)) or read_passages(db, segment)
            for segment in segments
        ]
        self.keys = np.concatenate([np.empty(0, KEY), *(keys for keys, _ in loaded)])
        self._lengths: Array = np.concatenate([np.empty(0, LENGTH), *(each for _, each in loaded)])
        ends = accumulate(segment.size for segment in segments)
        self._slots = {
            s.id: slice(end - s.size, end) for s, end in zip(segments, ends, strict=True)
        }
        self._count = sum(segment.live for segment in segments)
        self._live: Array | None = None
        length = int(self._lengths.sum())
        if self._count < len(self.keys):
            self._live = np.concatenate([segment.is_live() for segment in segments])
            length -= int(self._lengths[~self._live].sum())
        self._mean_length = length / (self._count or 1)
        self._remembered: LruCache[str, _Frequencies] = LruCache(REMEMBERED_BYTES)
        self._lock = threading.Lock()

    def _passages_of(self, segment: int) -> tuple[Array, Array] | None:
        slots = self._slots.get(segment)
        return None if slots is None else (self.keys[slots], self._lengths[slots])

    def match(self, db: Connection, terms: Sequence[str]) -> Matches:
        found = self._frequencies(db, set(terms))
        holding = {term: len(each.slots) for term, each in found.items()}
        weights = query_weights(terms, holding, self._count)
        parts = (found[term].points(weight) for term, weight in weights.items())
        return Matches.of(self.keys, parts, sum(holding.values()))

    def _frequencies(self, db: Connection, terms: set[str]) -> dict[str, _Frequencies]:
        """Most postings belong to a few common terms, which even new queries have in common."""
        with self._lock:
            found = {term: known for term in terms if (known := self._remembered.get(term))}
        if missing := terms.difference(found):
            for term, postings in self._postings(db, missing).items():
                found[term] = new = self._damp(*postings)
                with self._lock:
                    self._remembered.put(term, new, _ENTRY_BYTES + sum(a.nbytes for a in new))
        return found

    def _damp(self, slots: Array, table: Array) -> _Frequencies:
        """With `points`, these are PostgreSQL's operations in its order, so scores are equal."""
        times = table[:, IN_TITLES] * float(TITLE_REPEATS)
        times += table[:, IN_BODY]
        damped = times + K1 * (1 - B)
        damped += K1 * B / self._mean_length * self._lengths.take(slots)
        return _Frequencies(slots, times, damped)

    def occurrences(self, db: Connection, term: str) -> Occurrences:
        slots, table = self._postings(db, [term]).get(term, (np.empty(0, np.intp), decode(b"")))
        return Occurrences(self.keys.take(slots), table[:, IN_TITLES], table[:, IN_BODY])

    def vocabulary(self, db: Connection, prefix: str) -> Iterator[str]:
        for segment in self._slots:
            for last_term, terms in db.execute(_TERMS_FROM, (segment, prefix)):
                if f" {prefix}" in terms:
                    yield from (term for term in terms.split(" ") if term.startswith(prefix))
                if not last_term.startswith(prefix):
                    break

    def _postings(self, db: Connection, terms: Collection[str]) -> dict[str, tuple[Array, Array]]:
        """The slots and the postings of the live passages, for each term that has been indexed."""
        parts: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
        wanted = msgspec.json.encode(list(terms)).decode()
        for term, segment, *block in db.execute(_BLOCKS_WITH_TERMS, (wanted,)):
            parts[term][self._slots[segment].start] = Block(*block).find(term)
        return {term: self._join(found) for term, found in parts.items()}

    def _join(self, parts: dict[int, bytes]) -> tuple[Array, Array]:
        table = decode(b"".join(parts.values()))
        counts = [len(each) // POSTING_BYTES for each in parts.values()]
        slots = np.array(list(parts)).repeat(counts)
        slots += table[:, PLACE]
        if self._live is None or (live := self._live.take(slots)).all():
            return slots, table
        return slots[live], table.compress(live, axis=0)
