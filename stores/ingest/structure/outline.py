"""The outline that every document reader returns, whatever the format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

DEFINITION_LEVEL = 100
"""The outermost level for the entries of an API reference, which nest under any heading."""


class Heading(NamedTuple):
    """A heading on `lines[start:stop]`. Only the order of levels matters: lower is outer.

    Its section runs to the next heading that is no deeper, or to the line `until`.
    """

    start: int
    stop: int
    level: int
    title: str
    until: int | None = None


class Block(NamedTuple):
    """A paragraph, list item, table or piece of code on `lines[start:stop]`, best kept whole."""

    start: int
    stop: int


class Table(NamedTuple):
    """A table on `lines[start:stop]`. `rows` has the first line of each row below its header."""

    start: int
    rows: Sequence[int]
    stop: int


class Outline(Struct, kw_only=True):
    """A document as lines of text, with its headings and blocks in reading order."""

    lines: Sequence[str]
    parts: list[Heading | Block]
    tables: list[Table] = field(default_factory=list)
    """In reading order. A passage that starts within one repeats its header."""
    edits: dict[int, str] = field(default_factory=dict)
    """What passages have in place of some of `lines`, whose markup is not text."""
    numbers: Sequence[int] | None = None
    """The line to cite for each of `lines`, if they are not the file's own lines."""
    last_numbers: Sequence[int] | None = None
    """The last line to cite for each, if one line of text can span several of the file."""
    paged: bool = False
    """Whether `numbers` are pages. No passage then crosses from one to the next."""
    title: str = ""
    added_headings: int = 0
    """How many of the last headings are the reader's own, such as "Notes". None is the title."""
    links: list[str] = field(default_factory=list)
    """Link targets as they were written."""
    fields: dict[str, Any] = field(default_factory=dict)
    """Front matter or headers."""
    keywords: list[str] = field(default_factory=list)
    """Words that find the document, though no passage shows them."""
    warnings: list[str] = field(default_factory=list)
    """What was guessed or could not be read, for the report."""

    def number(self, index: int) -> int:
        """The line or page of the file on which `lines[index]` starts, counting from 1."""
        return index + 1 if self.numbers is None else self.numbers[index]

    def last_number(self, index: int) -> int:
        """The line or page of the file on which `lines[index]` ends, counting from 1."""
        return self.number(index) if self.last_numbers is None else self.last_numbers[index]


def definition_title(signature: str) -> str:
    """`dump(obj, fp)` becomes `dump()`, so that parameters do not count as words of a title."""
    name, bracket, _ = " ".join(signature.split()).partition("(")
    return f"{name.rstrip()}()" if name and bracket else " ".join(signature.split())


def paragraphs(lines: Sequence[str], start: int, stop: int) -> list[Block]:
    """One block for each group of consecutive non-blank lines in `lines[start:stop]`."""
    blocks = []
    first = None
    for index in range(start, stop):
        if lines[index].strip():
            first = index if first is None else first
        elif first is not None:
            blocks.append(Block(first, index))
            first = None
    if first is not None:
        blocks.append(Block(first, stop))
    return blocks


def indent_of(line: str) -> int:
    """The column at which the text of `line` starts."""
    return len(line[: len(line) - len(line.lstrip())].expandtabs())


def end_of_indent(lines: Sequence[str], start: int, stop: int, margin: int) -> int:
    """The first line of `lines[start:stop]` that is not indented past `margin`, or `stop`."""
    ends = (n for n in range(start, stop) if lines[n].strip() and indent_of(lines[n]) <= margin)
    return next(ends, stop)
