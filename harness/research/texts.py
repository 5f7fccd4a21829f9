"""A source's text as it is archived, and the passages in it."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from frameweave.frames import CallError, InputError, MissingExtraError
from frameweave.stores.ingest.decoding import FILE_LIMIT, decode, read_bytes
from frameweave.stores.ingest.formats import RECORD_FORMATS, format_of
from frameweave.stores.ingest.structure.outline import Block, Heading, Outline, paragraphs
from frameweave.stores.ingest.structure.splitting import split

from .report import Evidence, Label, Location, digest

MAX_TEXT = 2_000_000
"""Characters of one source. However they are escaped, so many fit in a memory record."""
MAX_PDF = 64 << 20
MAX_TITLE = 300

_SURROGATE = re.compile("[\ud800-\udfff]")


class Passage(NamedTuple):
    """`text[start:end]` of a source, and the headings that it stands under."""

    start: int
    end: int
    headings: str


class Source:
    """One text that may be quoted. `found_by` has the queries for which a target offered it."""

    def __init__(
        self, label: Label, uri: str, title: str, outline: Outline, location: Location
    ) -> None:
        self.label = label
        self.uri = uri
        self.title = " ".join(whole(title).split())[:MAX_TITLE]
        self.text = check_size("\n".join(outline.lines))
        self.found_by: list[str] = []
        self._outline = outline
        self._location = location
        self._starts = [0, *accumulate(len(line) + 1 for line in outline.lines)]

    @cached_property
    def snapshot(self) -> str:
        return digest(self.text)

    def passages(self) -> Iterator[Passage]:
        end = 0
        for headings, blocks in _sections(self._outline):
            for piece in split(self._outline.lines, blocks):
                start = self.text.index(piece.text, max(end, self._starts[piece.start]))
                end = start + len(piece.text)
                yield Passage(start, end, headings)

    def evidence(
        self, number: int, span: tuple[int, int], queries: tuple[str, ...], *, at: range | None
    ) -> Evidence:
        """The evidence for `span`. Its lines are those of the phrase `at`, if there is one."""
        start, end = span
        location = replace(self._location, start=start, end=end)
        if self.label == "document" or at is not None:
            location = self._with_lines(location, at or range(start, end), column=at is not None)
        text = self.text[start:end]
        return Evidence(
            f"e{number}", self.label, self.uri, self.title, text, location, self.snapshot, queries
        )

    def _with_lines(self, location: Location, at: range, *, column: bool) -> Location:
        outline = self._outline
        first, last = (bisect_right(self._starts, offset) - 1 for offset in (at[0], at[-1]))
        if outline.paged:
            return replace(location, page=outline.number(first))
        # Text that was drawn out of markup has lost its columns.
        if column and outline.numbers is None:
            location = replace(location, start_column=at[0] - self._starts[first] + 1)
        return replace(
            location, start_line=outline.number(first), end_line=outline.last_number(last)
        )


def _sections(outline: Outline) -> Iterator[tuple[str, list[Block]]]:
    """The blocks under each heading, page by page. A heading with none is its own block."""
    above: list[Heading] = []
    blocks: list[Block] = []
    bare: list[Block] = []
    for part in [*outline.parts, Heading(0, 0, -1, "")]:
        new_page = outline.paged and bool(blocks)
        new_page = new_page and outline.number(part.start) != outline.number(blocks[-1].start)
        if isinstance(part, Heading) or new_page:
            leads_on = isinstance(part, Heading) and above and part.level > above[-1].level
            yield " ".join(h.title[:MAX_TITLE] for h in above), blocks or ([] if leads_on else bare)
            blocks, bare = [], []
        if isinstance(part, Heading):
            above = [*(heading for heading in above if heading.level < part.level), part]
            bare = [Block(part.start, part.stop)]
        else:
            blocks.append(part)


def whole(text: str) -> str:
    """`text` without what a database may be unable to hold."""
    return _SURROGATE.sub("\ufffd", text).replace("\0", "")


def check_size(text: str) -> str:
    if len(text) > MAX_TEXT:
        message = f"it has {len(text):,} characters, and the limit is {MAX_TEXT:,}"
        raise CallError("too_large", message)
    return text


def plain(text: str) -> Outline:
    lines = text.split("\n")
    return Outline(lines=lines, parts=list(paragraphs(lines, 0, len(lines))))


def find_document(folder: Path, name: str) -> Path:
    """The document's real path. A link that leads out of `folder` is an `InputError`."""
    try:
        # A name that came from macOS has its accents split off.
        spellings = (folder / name, folder / unicodedata.normalize("NFD", name))
        path = next((path for path in spellings if path.exists()), spellings[0]).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise CallError("unreadable", getattr(error, "strerror", "its links form a loop")) from None
    if not path.is_relative_to(folder.resolve()):
        raise InputError(f"the document {name!r} leads outside the request's folder")
    return path


def read_document(folder: Path, name: str) -> Source:
    """Raises `CallError` if the file cannot be read. A file of an unknown kind is plain text."""
    path, kind = find_document(folder, name), format_of(Path(name).name)
    try:
        if not path.is_file():
            raise CallError("not_found", "it is not a file" if path.exists() else "no such file")
        data = read_bytes(path, MAX_PDF if kind == "pdf" else FILE_LIMIT)
        if kind is None or kind in RECORD_FORMATS:
            outline = plain(decode(data))
        else:
            if kind not in ("pdf", "html"):
                check_size(decode(data))  # Before the parser spends its time.
            outline = import_module(f"frameweave.stores.ingest.readers.{kind}").read(data)
    except (OSError, InputError, MissingExtraError) as error:
        raise CallError("unreadable", getattr(error, "strerror", None) or str(error)) from None
    heading = next((part.title for part in outline.parts if isinstance(part, Heading)), "")
    title = outline.fields.get("title") or outline.title or heading
    return Source("document", name, str(title), outline, Location())
