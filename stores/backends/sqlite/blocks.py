"""The layout of postings in the `blocks` table.

A posting is three 16-bit numbers: a passage's place in its segment, and how often the term is in
its titles and in its body. A block holds the postings of consecutive terms. Most terms are rare,
so a row for each would make writing several times slower.
"""

import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, compress, count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Analysed: TypeAlias = tuple[Sequence[str], Sequence[str]]
"""The terms of a passage's titles, and those of its body."""

SEGMENT_PASSAGES = 2**16
"""In one segment. It also bounds the time that a merge takes."""
BLOCK_BYTES = 8000
POSTING_BYTES = 6
PLACE, IN_TITLES, IN_BODY = range(3)

_NUMBER = np.dtype("<u2")
_TERM_BYTES = 12
"""About what a term and its offset take."""
_OFFSET = np.dtype("<u4")
_TWO_OFFSETS = struct.Struct("<2I")


class Block(NamedTuple):
    """`terms` are sorted, with a space on each side. `offsets` bound the postings of each."""

    terms: str
    offsets: bytes
    postings: bytes

    def find(self, term: str) -> bytes:
        """Return the postings of a term that the block has."""
        number = self.terms.count(" ", 0, self.terms.index(f" {term} "))
        start, end = _TWO_OFFSETS.unpack_from(self.offsets, number * _OFFSET.itemsize)
        return self.postings[start:end]


class PostingLists(NamedTuple):
    """The postings of several terms: `counts` rows of `table` for each, in turn.

    A write handles millions of postings, so no method here loops over them or their terms.
    """

    terms: list[str]
    counts: Array
    table: Array

    @classmethod
    def read(cls, blocks: Sequence[Block], starts: Sequence[int], places: Array) -> "PostingLists":
        """Join blocks, and move each passage to `places[start + place]`, or drop it if that is -1.

        `starts` has a number for each block.
        """
        terms = "".join(block.terms[1:] for block in blocks).split(" ")[:-1]
        offsets = np.frombuffer(b"".join(block.offsets for block in blocks), _OFFSET)
        # Offsets rise within a block, and fall to 0 at the next.
        counts = np.diff(offsets.astype(np.intp)) // POSTING_BYTES
        counts = counts[counts > 0]
        table = decode(bytearray().join(block.postings for block in blocks))
        sizes = [len(block.postings) // POSTING_BYTES for block in blocks]
        table[:, PLACE] = moved = places.take(np.repeat(starts, sizes) + table[:, PLACE])
        if (kept := moved >= 0).all():
            return cls(terms, counts, table)
        counts = np.add.reduceat(kept, counts.cumsum() - counts, dtype=np.intp)
        return cls(list(compress(terms, counts.tolist())), counts[counts > 0], table[kept])

    def merge(self, other: "PostingLists") -> "PostingLists":
        """Return the postings of both, sorted by term, with each term once."""
        terms, ranks = _ranked([self.terms, other.terms])
        counts = np.concatenate([self.counts, other.counts])
        order = ranks.argsort(kind="stable")
        moved = counts.take(order)
        rows = (counts.cumsum().take(order) - moved.cumsum()).repeat(moved)
        rows += np.arange(len(rows))
        table = np.concatenate([self.table, other.table]).take(rows, axis=0)
        return PostingLists(terms, np.bincount(ranks, counts).astype(np.intp), table)

    def split(self, term: str) -> tuple["PostingLists", "PostingLists"]:
        """Part sorted lists into those before this term, and the rest."""
        at = bisect_left(self.terms, term)
        row = self.counts[:at].sum()
        before = PostingLists(self.terms[:at], self.counts[:at], self.table[:row])
        return before, PostingLists(self.terms[at:], self.counts[at:], self.table[row:])

    def pack(self) -> Iterator[tuple[str, Block]]:
        """Cut sorted lists into blocks, and yield each with its last term.

        A common term gets a block to itself, so that reading a rare one stays cheap.
        """
        offsets = np.concatenate([[0], self.counts.cumsum() * POSTING_BYTES])
        sizes = (offsets + np.arange(len(offsets)) * _TERM_BYTES).tolist()
        data, start = self.table.tobytes(), 0
        while start < len(self.terms):
            end = max(start + 1, bisect_right(sizes, sizes[start] + BLOCK_BYTES, start) - 1)
            own = (offsets[start : end + 1] - offsets[start]).astype(_OFFSET).tobytes()
            terms = f" {' '.join(self.terms[start:end])} "
            yield self.terms[end - 1], Block(terms, own, data[offsets[start] : offsets[end]])
            start = end


NO_POSTINGS = PostingLists([], np.empty(0, np.intp), np.empty((0, 3), _NUMBER))


def decode(postings: bytes | bytearray) -> Array:
    """Return a table with the columns `PLACE`, `IN_TITLES` and `IN_BODY`."""
    return np.frombuffer(postings, _NUMBER).reshape(-1, 3)


def invert(passages: Sequence[Analysed]) -> PostingLists:
    """Return the postings of each term of these passages, sorted by term."""
    fields = list(chain.from_iterable(passages))
    terms, ranks = _ranked(fields)
    # One number for each occurrence: the term, then the passage, then 1 if it is in the body.
    codes = ranks * (2 * SEGMENT_PASSAGES) + np.arange(len(fields)).repeat(list(map(len, fields)))
    codes.sort()
    pairs = codes >> 1
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    in_body = np.add.reduceat(codes & 1, starts)
    in_titles = np.diff(starts, append=len(codes)) - in_body
    pairs = pairs.take(starts)
    table = np.empty((len(starts), 3), _NUMBER)
    table[:, PLACE] = pairs & (SEGMENT_PASSAGES - 1)
    table[:, IN_TITLES] = np.minimum(in_titles, 0xFFFF)
    table[:, IN_BODY] = np.minimum(in_body, 0xFFFF)
    ends = pairs.searchsorted(np.arange(len(terms) + 1) * SEGMENT_PASSAGES)
    return PostingLists(terms, np.diff(ends), table)


def _ranked(lists: Sequence[Sequence[str]]) -> tuple[list[str], Array]:
    """The distinct terms, sorted, and the place among them of each term of these lists."""
    ids: dict[str, int] = defaultdict(count().__next__)
    found = _array(list(map(ids.__getitem__, chain.from_iterable(lists))))
    terms = sorted(ids)
    ranks = np.empty(len(terms), np.int64)
    ranks[_array(list(map(ids.__getitem__, terms)))] = np.arange(len(terms))
    return terms, ranks.take(found)


def _array(numbers: list[int]) -> Array:
    """numpy's own conversions take twice as long."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}n").pack(*numbers), np.intp)
