"""Builds the outline of a document that comes in numbered pieces: slides, or a notebook's cells."""

import unicodedata

from .outline import Block, Heading, Outline, Table


class PageWriter:
    """Collects headings and blocks, each with the number of the page that it is on."""

    def __init__(self) -> None:
        self.links: list[str] = []
        self._lines: list[str] = []
        self._numbers: list[int] = []
        self._parts: list[Heading | Block] = []
        self._tables: list[Table] = []
        self._edits: dict[int, str] = {}

    def heading(self, page: int, level: int, title: str) -> None:
        """Add a heading of one line."""
        start, stop = self._write(page, title)
        self._parts.append(Heading(start, stop, level, self._lines[start]))

    def block(self, page: int, text: str) -> None:
        """Add text that is best kept whole, unless it is blank."""
        if text.strip():
            self._parts.append(Block(*self._write(page, text)))

    def table(self, page: int, text: str) -> None:
        """Add a table with a row on each line. The first is its header."""
        start, stop = self._write(page, text)
        self._parts.append(Block(start, stop))
        self._tables.append(Table(start, range(start + 1, stop), stop))

    def include(self, page: int, outline: Outline) -> None:
        """Add all of another reader's outline, as one page."""
        offset = len(self._lines)
        self._lines += outline.lines
        self._numbers += [page] * len(outline.lines)
        self._parts += (
            part._replace(start=part.start + offset, stop=part.stop + offset)
            for part in outline.parts
        )
        self._tables += (
            Table(start + offset, [row + offset for row in rows], stop + offset)
            for start, rows, stop in outline.tables
        )
        self._edits |= {index + offset: line for index, line in outline.edits.items()}
        self.links += outline.links

    def outline(self) -> Outline:
        """What has been written, as a paged outline."""
        return Outline(
            lines=self._lines,
            parts=self._parts,
            tables=self._tables,
            edits=self._edits,
            numbers=self._numbers,
            paged=True,
            links=self.links,
        )

    def _write(self, page: int, text: str) -> tuple[int, int]:
        start, lines = len(self._lines), unicodedata.normalize("NFC", text).split("\n")
        self._lines += [*lines, ""]
        self._numbers += [page] * (len(lines) + 1)
        return start, start + len(lines)
