"""PDF: the text of each page, under the headings that its bookmarks give."""

import re
import threading
import unicodedata
from bisect import bisect_left
from contextlib import closing
from typing import Any

from frameweave.frames import InputError
from frameweave.frames.errors import needs_extra

from ..decoding import FILE_LIMIT
from ..outline import Block, Heading, Outline, paragraphs

with needs_extra("pdf"):
    import pypdfium2

# PDFium must never be entered by two threads at once, even for different documents.
_PDFIUM = threading.Lock()

_CREATED = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# PDFium marks the hyphen of a word that was broken over two lines with U+FFFE or U+0002.
_UNSEEN = re.compile("[\ufffe\u00ad\0-\x08]")


def read(data: bytes) -> Outline:
    with _PDFIUM:
        try:
            with closing(pypdfium2.PdfDocument(data)) as pdf:
                return _outline(pdf)
        except pypdfium2.PdfiumError as error:
            locked = "password" in str(error).lower()
            raise InputError("it needs a password" if locked else "it is not a whole PDF") from None


def _outline(pdf: Any) -> Outline:
    lines: list[str] = []
    pages: list[int] = []
    size = 0
    for index in range(len(pdf)):
        with closing(pdf[index]) as page, closing(page.get_textpage()) as characters:
            text = _tidy(characters.get_text_range())
        if (size := size + len(text)) > FILE_LIMIT:
            raise InputError(f"it holds more than {FILE_LIMIT:,} characters")
        lines += [*text.splitlines(), ""]
        pages += [index + 1] * (len(lines) - len(pages))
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


def _tidy(text: str) -> str:
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", _UNSEEN.sub("", text))


def _parts(pdf: Any, lines: list[str], pages: list[int]) -> list[Heading | Block]:
    parts: list[Heading | Block] = []
    done = 0
    for bookmark in pdf.get_toc():
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        # A bookmark that leads backwards is a short cut, not a part of the structure.
        if index is None or (stop := bisect_left(pages, index + 2)) <= done:
            continue
        title = " ".join(_tidy(bookmark.get_title()).split())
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
