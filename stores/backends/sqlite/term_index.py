"""Reads the full-text index as one commit left it."""

import threading
from abc import ABC, abstractmethod
from bisect import bisect_left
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
from ...model.terms import is_name_term
from ..rows import TITLE_REPEATS
from .blocks import IN_BODY, IN_TITLES, PLACE, POSTING_BYTES, Array, Block, decode
from .matches import Matches, Points
from .segments import KEY, LENGTH, Segment, read_passages, read_segments

REMEMBERED_BYTES = 32 * 2**20
"""For the postings of the terms that have been searched for lately."""
NEWEST_TERMS = 500_000
"""The newest segments are held in memory, up to this many words in all. They are small and many,
so looking a term up in them would otherwise cost more than in all the rest."""
_ENTRY_BYTES = 600

_BLOCKS_WITH_TERMS = """
    SELECT wanted.value, segments.id, terms, offsets, postings
    FROM json_each(?) wanted CROSS JOIN segments CROSS JOIN blocks
    WHERE segments.first_key < ? AND blocks.rowid = (
        SELECT rowid FROM blocks WHERE segment = segments.id AND last_term >= wanted.value
        ORDER BY last_term LIMIT 1
    ) AND instr(terms, ' ' || wanted.value || ' ')"""
_ALL_BLOCKS = """SELECT last_term, terms, offsets, postings FROM blocks WHERE segment = ?
    ORDER BY last_term"""
_TERMS_FROM = """SELECT last_term, terms FROM blocks WHERE segment = ? AND last_term >= ?
    ORDER BY last_term"""


class Occurrences(NamedTuple):
    """The passages that have a term, and how often each has it. Their order is arbitrary."""

    keys: Array
    in_titles: Array
    in_body: Array


class _Term(NamedTuple):
    """A term's live postings. `points` are their scores at `weight`, which seldom changes."""

    slots: Array
    table: Array
    weight: float | None = None
    points: Array = np.empty(0)


class _Blocks(NamedTuple):
    """All the blocks of a segment, in order."""

    last_terms: list[str]
    blocks: list[Block]

    @classmethod
    def read(cls, db: Connection, segment: int) -> "_Blocks":
        rows = db.execute(_ALL_BLOCKS, (segment,)).fetchall()
        return cls([row[0] for row in rows], [Block(*row[1:]) for row in rows])

    def find(self, term: str) -> bytes | None:
        at = bisect_left(self.last_terms, term)
        if at < len(self.blocks) and f" {term} " in self.blocks[at].terms:
            return self.blocks[at].find(term)
        return None


_ABSENT = _Term(np.empty(0, np.intp), decode(b""))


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
    """Keeps each passage's key and length in memory, and reads most postings from the file.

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
        self._remembered: LruCache[str, _Term] = LruCache(REMEMBERED_BYTES)
        self._newest: dict[int, _Blocks] = {}
        self._oldest_held = 2**63 - 1
        self._hold_newest(db, segments, previous._newest if previous else {})
        self._has_names: bool | None = None
        self._lock = threading.Lock()

    def _hold_newest(
        self, db: Connection, segments: list[Segment], held: dict[int, _Blocks]
    ) -> None:
        room = NEWEST_TERMS
        for segment in reversed(segments):
            room -= int(self._lengths[self._slots[segment.id]].sum())
            if room < 0:
                return
            self._newest[segment.id] = held.get(segment.id) or _Blocks.read(db, segment.id)
            self._oldest_held = segment.first_key

    def _passages_of(self, segment: int) -> tuple[Array, Array] | None:
        slots = self._slots.get(segment)
        return None if slots is None else (self.keys[slots], self._lengths[slots])

    def match(self, db: Connection, terms: Sequence[str]) -> Matches:
        # Most postings belong to a few common terms, which even new queries have in common.
        with self._lock:
            found = {term: known for term in terms if (known := self._remembered.get(term))}
        if missing := {term for term in terms if term not in found and self._may_have(db, term)}:
            found |= self._postings(db, missing)
        holding = {term: len(each.slots) for term, each in found.items()}
        weights = query_weights(terms, holding, self._count)
        parts = (self._scored(term, found[term], weight) for term, weight in weights.items())
        return Matches.of(self.keys, parts, sum(holding.values()))

    def _may_have(self, db: Connection, term: str) -> bool:
        """Every query has a term for itself as a name, and most indexes have no names at all."""
        if not is_name_term(term):
            return True
        if self._has_names is None:
            self._has_names = any(map(is_name_term, self.vocabulary(db, "#")))
        return self._has_names

    def _scored(self, term: str, found: _Term, weight: float) -> Points:
        slots, table, known_weight, points = found
        if weight != known_weight:
            points = self._points(slots, table, weight)
            size = _ENTRY_BYTES + slots.nbytes + table.nbytes + points.nbytes
            with self._lock:
                self._remembered.put(term, _Term(slots, table, weight, points), size)
        return slots, points

    def _points(self, slots: Array, table: Array, weight: float) -> Array:
        """These are PostgreSQL's operations in its order, so scores are equal."""
        times: Array = table[:, IN_TITLES].astype(float)
        times *= TITLE_REPEATS
        times += table[:, IN_BODY].astype(float)
        damping = self._lengths.take(slots).astype(float)
        damping *= K1 * B / self._mean_length
        damping += times + K1 * (1 - B)
        times *= (K1 + 1) * SCALE * weight
        times /= damping
        np.ceil(times, out=times)
        return times

    def occurrences(self, db: Connection, term: str) -> Occurrences:
        slots, table, *_ = self._postings(db, [term]).get(term, _ABSENT)
        return Occurrences(self.keys.take(slots), table[:, IN_TITLES], table[:, IN_BODY])

    def vocabulary(self, db: Connection, prefix: str) -> Iterator[str]:
        for segment in self._slots:
            for last_term, terms in db.execute(_TERMS_FROM, (segment, prefix)):
                if f" {prefix}" in terms:
                    yield from (term for term in terms.split(" ") if term.startswith(prefix))
                if not last_term.startswith(prefix):
                    break

    def _postings(self, db: Connection, terms: Collection[str]) -> dict[str, _Term]:
        """Those of these terms that have been indexed."""
        parts: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
        wanted = msgspec.json.encode(list(terms)).decode(), self._oldest_held
        for term, segment, *block in db.execute(_BLOCKS_WITH_TERMS, wanted):
            parts[term][self._slots[segment].start] = Block(*block).find(term)
        for segment, blocks in self._newest.items():
            for term in terms:
                if postings := blocks.find(term):
                    parts[term][self._slots[segment].start] = postings
        return {term: self._join(found) for term, found in parts.items()}

    def _join(self, parts: dict[int, bytes]) -> _Term:
        table = decode(b"".join(parts.values()))
        slots, end = table[:, PLACE].astype(np.intp), 0
        for first_slot, postings in parts.items():
            start, end = end, end + len(postings) // POSTING_BYTES
            slots[start:end] += first_slot
        if self._live is None or (live := self._live.take(slots)).all():
            return _Term(slots, table)
        return _Term(slots[live], table.compress(live, axis=0))
