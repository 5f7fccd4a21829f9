"""Packs an outline's blocks into passages of limited size."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

from .outline import Block, Table, paragraphs

PASSAGE_LIMIT = 1500
"""The most characters in a passage."""

_HEADER_LIMIT = PASSAGE_LIMIT // 3
_PADDING = re.compile(r"([ =-])\1{3,}")
_SENTENCE_END = re.compile(r"[.!?][\"')\]]*\s|[\u3002\uff01\uff1f]")


class Piece(NamedTuple):
    """The text of one passage, taken from `lines[start:stop]`.

    If it starts within a table, `header` has that table's header lines, to put before it.
    """

    text: str
    start: int
    stop: int
    header: str = ""


def split(
    lines: Sequence[str], blocks: Sequence[Block], tables: Sequence[Table] = ()
) -> Iterator[Piece]:
    """Pack neighbouring blocks into passages of even size, none over `PASSAGE_LIMIT`.

    A passage is whole lines, verbatim. Only a block over the limit is cut: at blank lines if
    possible, then between a table's rows or at line ends, and within an overlong line at sentence
    ends or spaces.
    """
    if not blocks:
        return
    # Most sections fit in one passage.
    start, stop = blocks[0].start, blocks[-1].stop
    if start < stop and lines[start].strip() and lines[stop - 1].strip():
        text = "\n".join(lines[start:stop])
        if len(text) <= PASSAGE_LIMIT:
            yield Piece(text, start, stop)
            return
    if units := [unit for block in blocks for unit in _units(lines, block, tables)]:
        yield from _pack(lines, units, tables)


def _pack(lines: Sequence[str], units: list[Block], tables: Sequence[Table]) -> Iterator[Piece]:
    offset = units[0].start
    ends = [0, *accumulate(len(line) + 1 for line in lines[offset : units[-1].stop])]

    def size(first: int, last: int) -> int:
        return ends[units[last].stop - offset] - ends[units[first].start - offset] - 1

    first = 0
    while first < len(units):
        header = _header(lines, tables, units[first].start)
        limit = PASSAGE_LIMIT - len(header)
        left = size(first, len(units) - 1)
        # Aim for equal sizes, so that a section does not end in a tiny passage.
        share = left / math.ceil(left / limit)
        last = first
        while last + 1 < len(units) and size(first, last + 1) <= limit:
            past_share = size(first, last) + size(first, last + 1) > 2 * share
            if past_share and not _ends_in_colon(lines, units[last]):
                break
            last += 1
        if first < last < len(units) - 1 and _ends_in_colon(lines, units[last]):
            last -= size(last, last + 1) <= PASSAGE_LIMIT
        start, stop = units[first].start, units[last].stop
        for text in _split_long_line("\n".join(lines[start:stop]), limit):
            yield Piece(text, start, stop, header)
        first = last + 1


def split_text(text: str) -> list[str]:
    """Split `text` as `split` does, without line numbers. Blank text gives one empty string."""
    text = text.strip()
    if len(text) <= PASSAGE_LIMIT:
        return [text]
    lines = text.split("\n")
    return [piece.text for piece in split(lines, paragraphs(lines, 0, len(lines)))]


def _ends_in_colon(lines: Sequence[str], block: Block) -> bool:
    """Such a block is kept with the list or code that it introduces."""
    return lines[block.stop - 1].rstrip().endswith(":")


def _fits(lines: Sequence[str], block: Block) -> bool:
    return sum(len(line) + 1 for line in lines[block.start : block.stop]) <= PASSAGE_LIMIT + 1


def _units(lines: Sequence[str], block: Block, tables: Sequence[Table]) -> Iterator[Block]:
    """Parts of `block` that are never separated: all of it, its paragraphs, rows or lines."""
    found = paragraphs(lines, *block)
    if found and _fits(lines, whole := Block(found[0].start, found[-1].stop)):
        yield whole
        return
    for paragraph in found:
        if _fits(lines, paragraph):
            yield paragraph
            continue
        cuts = [n for n in range(paragraph.start + 1, paragraph.stop) if _may_cut(tables, n)]
        for row in starmap(Block, pairwise([paragraph.start, *cuts, paragraph.stop])):
            yield from [row] if _fits(lines, row) else (Block(n, n + 1) for n in range(*row))


def _table_around(tables: Sequence[Table], index: int) -> Table | None:
    """The table that starts before this line and includes it."""
    found = bisect_left(tables, index, key=lambda table: table.start)
    return tables[found - 1] if found and index < tables[found - 1].stop else None


def _may_cut(tables: Sequence[Table], index: int) -> bool:
    """Whether a passage may start on this line: not within a row, nor just below a header."""
    table = _table_around(tables, index)
    if table is None:
        return True
    row = bisect_left(table.rows, index)
    return 0 < row < len(table.rows) and table.rows[row] == index


def _header(lines: Sequence[str], tables: Sequence[Table], index: int) -> str:
    """The header to repeat above this line, with its line end, or "" if it is in no table."""
    table = _table_around(tables, index)
    if table is None or not table.rows:
        return ""
    header = "\n".join(filter(str.strip, lines[table.start : min(index, table.rows[0])]))
    if len(header) > _HEADER_LIMIT:
        header = _PADDING.sub(r"\1\1\1", header)[:_HEADER_LIMIT]
    return f"{header}\n"


def _split_long_line(text: str, limit: int) -> Iterator[str]:
    if len(text) <= limit:
        yield text
        return
    start = 0
    while (left := len(text) - start) > 0:
        stop = len(text)
        if left > limit:
            share = left // math.ceil(left / limit)
            stop = start + _break_position(text[start : start + limit], share)
        if piece := text[start:stop].strip():
            yield piece
        start = stop


def _break_position(window: str, share: int) -> int:
    """Where to cut: at a sentence end near `share`, else at a space, else at the window's end."""
    sentences = [match.end() for match in _SENTENCE_END.finditer(window, share // 2)]
    if sentences:
        return next((end for end in sentences if end >= share), sentences[-1])
    return window.rfind(" ", share // 2) + 1 or len(window)
