"""PDF: the text of each page, under the headings that its bookmarks give."""

import math
import re
import threading
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from contextlib import closing
from statistics import mode
from typing import Any

from frameweave.frames import InputError
from frameweave.frames.errors import needs_extra

from ..decoding import FILE_LIMIT
from ..structure.outline import Block, Heading, Outline, paragraphs

with needs_extra("pdf"):
    import pypdfium2

# PDFium must never be entered by two threads at once, even for different documents.
_PDFIUM = threading.Lock()

_CREATED = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)")
_PAGE_NUMBER = re.compile(r"[0-9]{1,4}")
_RUNNING_PAGES = 4
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# PDFium marks the hyphen of a word that was broken over two lines with U+FFFE or U+0002.
_INVISIBLE = re.compile("[\ufffe\u00ad\0-\x08]")


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a PDF, which cites pages in place of lines. It is thread-safe.

    Raises:
        InputError: the file is damaged, needs a password, has no text layer or has too much text.
    """
    with _PDFIUM:
        try:
            with closing(pypdfium2.PdfDocument(data)) as pdf:
                return _outline(pdf)
        except pypdfium2.PdfiumError as error:
            locked = "password" in str(error).lower()
            raise InputError("it needs a password" if locked else "it is not a whole PDF") from None


def _outline(pdf: Any) -> Outline:
    texts: list[list[str]] = []
    size = 0
    for index in range(len(pdf)):
        with closing(pdf[index]) as page:
            text = _normalize(_text_of(page))
        if (size := size + len(text)) > FILE_LIMIT:
            raise InputError(f"it holds more than {FILE_LIMIT:,} characters")
        texts.append(text.splitlines())
    for edge in (0, -1):
        _drop_running_line(texts, edge)
    lines = [line for page in texts for line in (*page, "")]
    pages = [number for number, page in enumerate(texts, 1) for _ in (*page, "")]
    if not any(map(str.strip, lines)):
        raise InputError("it has no text layer: run OCR on it first")
    details = pdf.get_metadata_dict(skip_empty=True)
    fields = {"author": details["Author"]} if "Author" in details else {}
    if created := _CREATED.match(details.get("CreationDate", "")):
        fields["date"] = "-".join(created.groups())
    title = details.get("Title", "")
    return Outline(
        lines=lines,
        parts=_parts(pdf, lines, pages),
        numbers=pages,
        paged=True,
        title="" if title.lower() == "untitled" else title,
        fields=fields,
    )


def _text_of(page: Any) -> str:
    """A page's text. A sideways page is rotated first, since PDFium orders lines as displayed."""
    with closing(page.get_textpage()) as characters:
        count = characters.count_chars()
        sample = range(0, count, count // 32 + 1)
        angles = (pypdfium2.raw.FPDFText_GetCharAngle(characters, index) for index in sample)
        turns = [-round(math.degrees(angle) / 90) % 4 * 90 for angle in angles]
        if not turns or mode(turns) == page.get_rotation():
            return str(characters.get_text_range())
    page.set_rotation(mode(turns))
    with closing(page.get_textpage()) as characters:
        return str(characters.get_text_range())


def _drop_running_line(pages: list[list[str]], edge: int) -> None:
    """Remove a header or footer: the same line, or the page's number, on most pages.

    The first copy of a line stays, so that no words are lost.
    """
    alike: defaultdict[str | int, list[list[str]]] = defaultdict(list)
    for number, page in enumerate(pages):
        if page:
            line = page[edge].strip()
            alike[int(line) - number if _PAGE_NUMBER.fullmatch(line) else line].append(page)
    for shared, matching in alike.items():
        if len(matching) >= _RUNNING_PAGES and 2 * len(matching) > len(pages):
            for page in matching[1:] if isinstance(shared, str) else matching:
                del page[edge]


def _normalize(text: str) -> str:
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def _parts(pdf: Any, lines: list[str], pages: list[int]) -> list[Heading | Block]:
    parts: list[Heading | Block] = []
    done = 0
    for bookmark in pdf.get_toc():
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        # A bookmark that leads backwards is a short cut, not a part of the structure.
        if index is None or (stop := bisect_left(pages, index + 2)) <= done:
            continue
        title = " ".join(_normalize(bookmark.get_title()).split())
        start = max(done, bisect_left(pages, index + 1))
        found = next((n for n in range(start, stop) if _is_title(lines[n], title)), None)
        start = start if found is None else found
        parts += paragraphs(lines, done, start)
        done = start + (found is not None)
        parts.append(Heading(start, done, bookmark.level, title))
    return [*parts, *paragraphs(lines, done, len(lines))]


def _is_title(line: str, title: str) -> bool:
    """Whether they are the same, apart from case, spacing and a section number."""
    shown, named = (re.sub(r"^[\d.\s]+|\s", "", text.lower()) for text in (line, title))
    return shown == named != ""
