"""The layout of postings in the `blocks` table.

A posting is three 16-bit numbers: a passage's place in its segment, and how often the term is in
its titles and in its body. A block holds the postings of consecutive terms. Most terms are rare,
so a row for each would make writing several times slower.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
TermPostings: TypeAlias = tuple[str, bytes]
Analysed: TypeAlias = tuple[Sequence[str], Sequence[str]]
"""The terms of a passage's titles, and those of its body."""

SEGMENT_PASSAGES = 2**16
"""In one segment. It also bounds the time that a merge takes."""
BLOCK_BYTES = 8000
POSTING_BYTES = 6
PLACE, IN_TITLES, IN_BODY = range(3)

_NUMBER = np.dtype("<u2")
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

    def renumber(self, places: Array) -> list[TermPostings]:
        """Move each passage to its entry in `places`. Those with a negative one are dropped."""
        table = decode(self.postings).copy()
        offsets: Array = np.frombuffer(self.offsets, _OFFSET)
        table[:, PLACE] = moved = places.take(table[:, PLACE])
        if moved.min() < 0:
            kept = np.flatnonzero(moved >= 0)
            table, offsets = (
                table[kept],
                kept.searchsorted(offsets // POSTING_BYTES) * POSTING_BYTES,
            )
        return _by_term(self.terms.split(" ")[1:-1], offsets, table)


def decode(postings: bytes) -> Array:
    """Return a table with the columns `PLACE`, `IN_TITLES` and `IN_BODY`."""
    return np.frombuffer(postings, _NUMBER).reshape(-1, 3)


def invert(passages: Sequence[Analysed]) -> list[TermPostings]:
    """Return the postings of each term of these passages, sorted by term."""
    fields = list(chain.from_iterable(passages))
    sizes = list(map(len, fields))
    ids: dict[str, int] = defaultdict(count().__next__)
    found = np.fromiter(map(ids.__getitem__, chain.from_iterable(fields)), np.intp, sum(sizes))
    terms = sorted(ids)
    ranks = np.argsort(np.fromiter(map(ids.__getitem__, terms), np.intp, len(terms)))
    # One number for each occurrence: the term, then the passage, then 1 if it is in the body.
    codes = ranks.take(found) * (2 * SEGMENT_PASSAGES) + np.arange(len(fields)).repeat(sizes)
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
    offsets = pairs.searchsorted(np.arange(len(terms) + 1) * SEGMENT_PASSAGES) * POSTING_BYTES
    return _by_term(terms, offsets, table)


def pack(postings: Iterable[TermPostings]) -> Iterator[tuple[str, Block]]:
    """Gather sorted terms into blocks, and yield each with its last term."""
    terms: list[str] = []
    parts: list[bytes] = []
    size = 0
    for term, part in postings:
        size += (added := len(term) + len(part))
        # A common term gets a block to itself, so that reading a rare one stays cheap.
        if size > BLOCK_BYTES and terms:
            yield terms[-1], _block(terms, parts)
            terms, parts, size = [], [], added
        terms.append(term)
        parts.append(part)
    if terms:
        yield terms[-1], _block(terms, parts)


def _block(terms: list[str], parts: list[bytes]) -> Block:
    offsets = struct.pack(f"<{len(parts) + 1}I", 0, *accumulate(map(len, parts)))
    return Block(f" {' '.join(terms)} ", offsets, b"".join(parts))


def _by_term(terms: list[str], offsets: Array, table: Array) -> list[TermPostings]:
    data, spans = table.tobytes(), zip(terms, pairwise(offsets.tolist()), strict=True)
    return [(term, data[start:end]) for term, (start, end) in spans if start < end]
