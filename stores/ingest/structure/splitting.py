"""Packs an outline's blocks into passages of limited size."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .outline import Block, paragraphs

PASSAGE_LIMIT = 1500
"""The most characters in a passage."""

_SENTENCE_END = re.compile(r"[.!?][\"')\]]*\s|[\u3002\uff01\uff1f]")


class Piece(NamedTuple):
    """The text of one passage, taken from `lines[start:stop]`."""

    text: str
    start: int
    stop: int


def split(lines: Sequence[str], blocks: Sequence[Block]) -> Iterator[Piece]:
    """Pack neighbouring blocks into passages of even size, none over `PASSAGE_LIMIT`.

    A passage is whole lines, verbatim. Only a block over the limit is cut: at blank lines if
    possible, then at line ends, and within an overlong line at sentence ends or spaces.
    """
    units = [unit for block in blocks for unit in _units(lines, block)]
    if not units:
        return
    offset = units[0].start
    ends = [0]
    for index in range(offset, units[-1].stop):
        ends.append(ends[-1] + len(lines[index]) + 1)

    def size(first: int, last: int) -> int:
        return ends[units[last].stop - offset] - ends[units[first].start - offset] - 1

    first = 0
    while first < len(units):
        left = size(first, len(units) - 1)
        # Aim for equal sizes, so that a section does not end in a tiny passage.
        share = left / math.ceil(left / PASSAGE_LIMIT)
        last = first
        while last + 1 < len(units) and size(first, last + 1) <= PASSAGE_LIMIT:
            past_share = size(first, last) + size(first, last + 1) > 2 * share
            if past_share and not _ends_in_colon(lines, units[last]):
                break
            last += 1
        if first < last < len(units) - 1 and _ends_in_colon(lines, units[last]):
            last -= size(last, last + 1) <= PASSAGE_LIMIT
        start, stop = units[first].start, units[last].stop
        for text in _split_long_line("\n".join(lines[start:stop])):
            yield Piece(text, start, stop)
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


def _units(lines: Sequence[str], block: Block) -> Iterator[Block]:
    """Parts of `block` that are never separated: all of it, its paragraphs, or single lines."""
    found = paragraphs(lines, *block)
    if found and _fits(lines, whole := Block(found[0].start, found[-1].stop)):
        yield whole
        return
    for paragraph in found:
        if _fits(lines, paragraph):
            yield paragraph
        else:
            yield from (Block(index, index + 1) for index in range(*paragraph))


def _split_long_line(text: str) -> Iterator[str]:
    if len(text) <= PASSAGE_LIMIT:
        yield text
        return
    start = 0
    while (left := len(text) - start) > 0:
        stop = len(text)
        if left > PASSAGE_LIMIT:
            share = left // math.ceil(left / PASSAGE_LIMIT)
            stop = start + _break_position(text[start : start + PASSAGE_LIMIT], share)
        if piece := text[start:stop].strip():
            yield piece
        start = stop


def _break_position(window: str, share: int) -> int:
    """Where to cut: at a sentence end near `share`, else at a space, else at the window's end."""
    sentences = [match.end() for match in _SENTENCE_END.finditer(window, share // 2)]
    if sentences:
        return next((end for end in sentences if end >= share), sentences[-1])
    return window.rfind(" ", share // 2) + 1 or len(window)
