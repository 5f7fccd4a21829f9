"""Reads the full-text index as one commit left it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
import numpy as np

from ...model.bm25 import K1, SCALE, B, query_weights
from ..rows import TITLE_REPEATS
from .blocks import IN_BODY, IN_TITLES, PLACE, POSTING_BYTES, Array, Block, decode
from .segments import KEY, LENGTH, read_passages, read_segments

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


class TermIndex(ABC):
    """The terms of one commit. Each method takes a connection that is reading that commit."""

    @abstractmethod
    def score(self, db: Connection, terms: Sequence[str]) -> tuple[Array, Array]:
        """Return the ascending keys of the passages that have any term, and their BM25 scores."""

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
        self._keys: Array = np.concatenate([np.empty(0, KEY), *(keys for keys, _ in loaded)])
        self._lengths: Array = np.concatenate([np.empty(0, LENGTH), *(each for _, each in loaded)])
        ends = accumulate(segment.size for segment in segments)
        self._slots = {
            s.id: slice(end - s.size, end) for s, end in zip(segments, ends, strict=True)
        }
        self._count = sum(segment.live for segment in segments)
        self._live: Array | None = None
        length = int(self._lengths.sum())
        if self._count < len(self._keys):
            self._live = np.concatenate([segment.is_live() for segment in segments])
            length -= int(self._lengths[~self._live].sum())
        self._mean_length = length / (self._count or 1)

    def _passages_of(self, segment: int) -> tuple[Array, Array] | None:
        slots = self._slots.get(segment)
        return None if slots is None else (self._keys[slots], self._lengths[slots])

    def score(self, db: Connection, terms: Sequence[str]) -> tuple[Array, Array]:
        postings = self._postings(db, set(terms))
        holding = {term: len(slots) for term, (slots, _) in postings.items()}
        weights = query_weights(terms, holding, self._count)
        parts = (self._term_scores(*postings[term], weight) for term, weight in weights.items())
        if 0 < sum(holding.values()) <= len(self._keys):
            slots, scores = _add_by_merging(parts)
        else:
            slots, scores = _add_in_place(parts, len(self._keys) if weights else 0)
        return self._keys.take(slots), scores / SCALE

    def _term_scores(self, slots: Array, table: Array, weight: float) -> tuple[Array, Array]:
        """The same operations as PostgreSQL's, in the same order, so that the scores are equal."""
        times = table[:, IN_TITLES] * float(TITLE_REPEATS)
        times += table[:, IN_BODY]
        damped = times + K1 * (1 - B)
        damped += K1 * B / self._mean_length * self._lengths.take(slots)
        times *= (K1 + 1) * SCALE * weight
        times /= damped
        return slots, np.ceil(times, out=times)

    def occurrences(self, db: Connection, term: str) -> Occurrences:
        slots, table = self._postings(db, [term]).get(term, (np.empty(0, np.intp), decode(b"")))
        return Occurrences(self._keys.take(slots), table[:, IN_TITLES], table[:, IN_BODY])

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
        slots = np.array(list(parts)).repeat(
            [len(each) // POSTING_BYTES for each in parts.values()]
        )
        slots += table[:, PLACE]
        if self._live is None:
            return slots, table
        kept = np.flatnonzero(self._live.take(slots))
        return slots.take(kept), table.take(kept, axis=0)


def _add_by_merging(parts: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Sum the scores of each slot. A stable sort has only to merge their ascending runs."""
    slots, scores = map(np.concatenate, zip(*parts, strict=True))
    order = slots.argsort(kind="stable")
    slots = slots.take(order)
    is_first = np.ones(len(slots), bool)
    np.not_equal(slots[1:], slots[:-1], out=is_first[1:])
    return slots[is_first], np.bincount(is_first.cumsum(), scores.take(order))[1:]


def _add_in_place(parts: Iterable[tuple[Array, Array]], size: int) -> tuple[Array, Array]:
    """The same with one total for every slot, which takes less memory for many postings."""
    totals = np.zeros(size)
    for slots, scores in parts:
        np.add.at(totals, slots, scores)
    slots = np.flatnonzero(totals > 0)
    return slots, totals.take(slots)
