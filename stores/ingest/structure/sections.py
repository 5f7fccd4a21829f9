"""Builds a tree of sections and passages from an outline."""

from dataclasses import dataclass, field

from ...model.documents import Passage, Section
from .encoded import base64_edits
from .outline import Block, Heading, Outline
from .splitting import split

TITLE_LIMIT = 300
"""The most characters in a title. A longer heading is also kept, whole, as text."""
DEPTH_LIMIT = 32
"""Headings nested deeper than this are read as text."""


@dataclass(slots=True)
class _OpenSection:
    """A section whose end has not been reached yet."""

    heading: Heading
    children: list[Section | Passage] = field(default_factory=list)


def build_tree(outline: Outline) -> tuple[Section | Passage, ...]:
    """The top-level sections and passages, in reading order. No section is empty."""
    return _SectionBuilder(outline).build()


class _SectionBuilder:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._lines = list(outline.lines)
        for index, line in outline.edits.items():
            self._lines[index] = line
        for index, line in base64_edits(self._lines).items():
            self._lines[index] = line
        self._stack = [_OpenSection(Heading(0, 0, -1, ""))]
        self._blocks: list[Block] = []

    def build(self) -> tuple[Section | Passage, ...]:
        for part in self._outline.parts:
            while (until := self._stack[-1].heading.until) is not None and part.start >= until:
                self._close()
            if isinstance(part, Heading):
                self._open(part)
            else:
                self._add(part)
        while len(self._stack) > 1:
            self._close()
        self._flush()
        return tuple(self._stack[0].children)

    def _add(self, block: Block) -> None:
        paged, number = self._outline.paged, self._outline.number
        if paged and self._blocks and number(self._blocks[-1].start) != number(block.start):
            self._flush()
        self._blocks.append(block)

    def _open(self, heading: Heading) -> None:
        if not heading.title:
            return
        while self._stack[-1].heading.level >= heading.level:
            self._close()
        if len(self._stack) <= DEPTH_LIMIT:
            self._flush()
            self._stack.append(_OpenSection(heading))
        if len(heading.title) > TITLE_LIMIT or self._stack[-1].heading is not heading:
            self._blocks.append(Block(heading.start, heading.stop))

    def _close(self) -> None:
        heading = self._stack[-1].heading
        if not self._blocks and not self._stack[-1].children:
            # With nothing under it, the heading is its own passage, so that it can be found.
            self._blocks.append(Block(heading.start, heading.stop))
        self._flush()
        children = tuple(self._stack.pop().children)
        self._stack[-1].children.append(Section(heading.title[:TITLE_LIMIT], children))

    def _flush(self) -> None:
        if not self._blocks:
            return
        outline = self._outline
        for text, start, stop, header in split(self._lines, self._blocks, outline.tables):
            first, last = outline.number(start), outline.last_number(stop - 1)
            page = first if outline.paged else None
            self._stack[-1].children.append(Passage(header + text, first, last, page))
        self._blocks = []
