"""A source's text as it is archived, and the passages in it."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from frameweave.frames import CallError, InputError, MissingExtraError
from frameweave.stores.ingest.decoding import FILE_LIMIT, decode, read_bytes
from frameweave.stores.ingest.formats import RECORD_FORMATS, format_of
from frameweave.stores.ingest.readers import load_reader
from frameweave.stores.ingest.structure.outline import Block, Heading, Outline, paragraphs
from frameweave.stores.ingest.structure.splitting import split

from .report import Evidence, Label, Location, digest

MAX_TEXT = 2_000_000
"""Characters in one source. This many fit in a memory record even if all are escaped."""
MAX_PDF = 64 << 20
MAX_TITLE = 300

_WITH_PICTURES = ("pdf", "docx", "pptx", "notebook")
_SURROGATE = re.compile("[\ud800-\udfff]")


class PassageSpan(NamedTuple):
    """The passage `text[start:end]` of a source, and the headings above it."""

    start: int
    end: int
    headings: str


class SourceText:
    """One text that may be quoted. `found_by` lists the queries for which a target returned it.

    `content` is a parsed outline or plain text. Raises `CallError` if it exceeds `MAX_TEXT`.
    """

    def __init__(
        self, label: Label, uri: str, title: str, content: Outline | str, location: Location
    ) -> None:
        outline = _plain_outline(content) if isinstance(content, str) else content
        self.label = label
        self.uri = uri
        self.title = " ".join(sanitize(title).split())[:MAX_TITLE]
        self.text = check_size("\n".join(outline.lines))
        self.found_by: list[str] = []
        self._outline = outline
        self._location = location
        self._starts = [0, *accumulate(len(line) + 1 for line in outline.lines)]

    @cached_property
    def snapshot(self) -> str:
        """The hash under which the text is archived."""
        return digest(self.text)

    def passages(self) -> Iterator[PassageSpan]:
        """Yield the passages in order. They do not overlap."""
        end = 0
        for headings, blocks in _sections(self._outline):
            for piece in split(self._outline.lines, blocks):
                start = self.text.index(piece.text, max(end, self._starts[piece.start]))
                end = start + len(piece.text)
                yield PassageSpan(start, end, headings)

    def evidence(
        self, number: int, span: tuple[int, int], queries: tuple[str, ...], *, at: range | None
    ) -> Evidence:
        """Return the evidence for `span`. If `at` is given, its lines are those of that phrase."""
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
        if not outline.number(first):
            return location
        if outline.paged:
            return replace(location, page=outline.number(first))
        # Text extracted from markup has no meaningful columns.
        if column and outline.numbers is None:
            location = replace(location, start_column=at[0] - self._starts[first] + 1)
        return replace(
            location, start_line=outline.number(first), end_line=outline.last_number(last)
        )


def _sections(outline: Outline) -> Iterator[tuple[str, list[Block]]]:
    """Yield the blocks under each heading, page by page. An empty section yields its heading."""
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


def sanitize(text: str) -> str:
    """Remove NULs and replace lone surrogates, which a database may be unable to store."""
    return _SURROGATE.sub("\ufffd", text).replace("\0", "")


def check_size(text: str) -> str:
    """Return `text`. Raises `CallError` (`too_large`) if it is longer than `MAX_TEXT`."""
    if len(text) > MAX_TEXT:
        message = f"it has {len(text):,} characters, and the limit is {MAX_TEXT:,}"
        raise CallError("too_large", message)
    return text


def _plain_outline(text: str) -> Outline:
    """Return the outline of plain text: paragraphs, with no headings."""
    lines = text.split("\n")
    return Outline(lines=lines, parts=list(paragraphs(lines, 0, len(lines))))


def find_document(folder: Path | None, name: str) -> Path:
    """Return the document's resolved path, which need not exist.

    Raises `InputError` if there is no `folder` or the path is outside it, and `CallError` if it
    cannot be resolved.
    """
    if folder is None:
        raise InputError("the request has documents, and the host has given no folder")
    try:
        # A name that came from macOS has decomposed accents.
        spellings = (folder / name, folder / unicodedata.normalize("NFD", name))
        path = next((path for path in spellings if path.exists()), spellings[0]).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise CallError("unreadable", getattr(error, "strerror", "its links form a loop")) from None
    if not path.is_relative_to(folder.resolve()):
        raise InputError(f"the document {name!r} leads outside the request's folder")
    return path


def read_document(folder: Path | None, name: str) -> SourceText:
    """Read a document in `folder`. A file of an unknown kind is read as plain text.

    Raises `CallError` if it is missing, unreadable or too large, and what `find_document` raises.
    """
    path, kind = find_document(folder, name), format_of(Path(name).name)
    try:
        if not path.is_file():
            raise CallError("not_found", "it is not a file" if path.exists() else "no such file")
        data = read_bytes(path, MAX_PDF if kind in _WITH_PICTURES else FILE_LIMIT)
        if kind == "workbook":
            raise InputError("a workbook cannot be quoted: save the sheet as CSV")
        if kind is None or kind in RECORD_FORMATS:
            outline = _plain_outline(decode(data))
        else:
            if kind not in ("html", *_WITH_PICTURES):
                check_size(decode(data))  # Refuse it before spending time on parsing.
            outline = load_reader(kind).read(data)
    except (OSError, InputError, MissingExtraError) as error:
        raise CallError("unreadable", getattr(error, "strerror", None) or str(error)) from None
    heading = next((part.title for part in outline.parts if isinstance(part, Heading)), "")
    title = outline.fields.get("title") or outline.title or heading
    return SourceText("document", name, str(title), outline, Location())
