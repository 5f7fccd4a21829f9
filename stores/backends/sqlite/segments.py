"""Writes the full-text index, inside the caller's transaction.

Each write adds a segment: the postings of some passages with consecutive keys. A segment never
changes, except that passages are marked as deleted. Neighbours are merged as they pile up, so a
search reads few segments, and a posting is written only a few times.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from ..rows import TITLE_REPEATS
from .blocks import NO_POSTINGS, SEGMENT_PASSAGES, Analysed, Array, Block, PostingLists, invert
from .inserts import insert_rows

MERGE_FACTOR = 8
"""A segment is merged with those after it once that makes it this many times as large."""
PASSAGES_AT_ONCE = 4096
BLOCKS_AT_ONCE = 128

KEY, LENGTH = np.dtype("<i8"), np.dtype("<u4")


class Segment(NamedTuple):
    """A row of `segments`."""

    id: int
    first_key: int
    size: int
    live: int
    deleted: bytes

    def is_live(self) -> Array:
        """Return a flag for each place."""
        return np.unpackbits(~np.frombuffer(self.deleted, np.uint8), count=self.size).view(bool)


def read_segments(db: Connection) -> list[Segment]:
    """Return every segment, in the order of their keys."""
    return list(map(Segment._make, db.execute("SELECT * FROM segments ORDER BY first_key")))


def read_passages(db: Connection, segment: Segment) -> tuple[Array, Array]:
    """Return the key and the length at each place, deleted or not."""
    query = "SELECT keys, lengths FROM segment_passages WHERE segment = ?"
    keys, lengths = db.execute(query, (segment.id,)).fetchone()
    return np.frombuffer(keys, KEY), np.frombuffer(lengths, LENGTH)


def add(db: Connection, passages: Iterable[tuple[int, Analysed]]) -> None:
    """Index passages. Their keys must ascend, and be above all that the index has."""
    passages = iter(passages)
    while batch := dict(islice(passages, PASSAGES_AT_ONCE)):
        analysed = list(batch.values())
        lengths = [len(titles) * TITLE_REPEATS + len(body) for titles, body in analysed]
        _write(db, np.array(list(batch), KEY), np.array(lengths, LENGTH), [invert(analysed)])
        compact(db)


def remove(db: Connection, keys: Sequence[int]) -> None:
    """Mark these indexed passages as deleted. `add` or `compact` reclaims their space."""
    if not keys:
        return
    segments, gone = read_segments(db), np.sort(keys)
    shares = np.split(gone, gone.searchsorted([segment.first_key for segment in segments[1:]]))
    for segment, share in zip(segments, shares, strict=True):
        if len(share) == segment.live:
            _drop(db, segment)
        elif len(share):
            deleted = ~segment.is_live()
            deleted[read_passages(db, segment)[0].searchsorted(share)] = True
            db.execute(
                "UPDATE segments SET live = live - ?, deleted = ? WHERE id = ?",
                (len(share), np.packbits(deleted).tobytes(), segment.id),
            )


def compact(db: Connection) -> None:
    """Do every merge that is due."""
    while due := _next_merge(read_segments(db)):
        _merge(db, due)


def _next_merge(segments: list[Segment]) -> list[Segment]:
    for start, first in enumerate(segments):
        end, total = start, 0
        while end < len(segments) and total + segments[end].live <= SEGMENT_PASSAGES:
            total += segments[end].live
            end += 1
        # No segment can outgrow the limit, so near it a smaller gain has to do.
        factor = MERGE_FACTOR if end == len(segments) else 2
        if total >= factor * first.live:
            return segments[start:end]
        if first.live * 2 <= first.size:
            return [first]
    return []


def _merge(db: Connection, segments: list[Segment]) -> None:
    live = np.concatenate([segment.is_live() for segment in segments])
    passages = zip(*(read_passages(db, segment) for segment in segments), strict=True)
    keys, lengths = (np.concatenate(column)[live] for column in passages)
    starts = accumulate((segment.size for segment in segments), initial=0)
    sources = [_read_blocks(db, segment, next(starts)) for segment in segments]
    places = np.where(live, live.cumsum() - 1, -1)
    _write(db, keys, lengths, _join_terms(heapq.merge(*sources), places))
    for segment in segments:
        _drop(db, segment)


def _read_blocks(db: Connection, segment: Segment, start: int) -> Iterator[tuple[Block, int]]:
    query = "SELECT terms, offsets, postings FROM blocks WHERE segment = ? ORDER BY last_term"
    return ((Block(*row), start) for row in db.execute(query, (segment.id,)))


def _join_terms(sources: Iterator[tuple[Block, int]], places: Array) -> Iterator[PostingLists]:
    """Join each term's postings, a few blocks at a time. Blocks sort by their first terms."""
    unfinished = NO_POSTINGS
    while batch := list(islice(sources, BLOCKS_AT_ONCE)):
        blocks, starts = zip(*batch, strict=True)
        merged = unfinished.merge(PostingLists.read(blocks, starts, places))
        finished, unfinished = merged.split(blocks[-1].terms.split(" ", 2)[1])
        yield finished
    yield unfinished


def _write(db: Connection, keys: Array, lengths: Array, postings: Iterable[PostingLists]) -> None:
    row = (int(keys[0]), len(keys), len(keys), bytes((len(keys) + 7) // 8))
    new = db.execute("INSERT INTO segments VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
    passages = (new, keys.astype(KEY).tobytes(), lengths.astype(LENGTH).tobytes())
    db.execute("INSERT INTO segment_passages VALUES (?, ?, ?)", passages)
    for lists in postings:
        insert_rows(db, "blocks", [(new, last_term, *block) for last_term, block in lists.pack()])


def _drop(db: Connection, segment: Segment) -> None:
    db.execute("DELETE FROM blocks WHERE segment = ?", (segment.id,))
    db.execute("DELETE FROM segment_passages WHERE segment = ?", (segment.id,))
    db.execute("DELETE FROM segments WHERE id = ?", (segment.id,))
