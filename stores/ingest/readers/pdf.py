"""PDF: the text of each page, under the headings that its bookmarks give."""

import math
import re
import threading
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from contextlib import closing
from itertools import groupby
from statistics import mode
from typing import Any

from frameweave.frames import InputError
from frameweave.frames.errors import needs_extra

from ..decoding import FILE_LIMIT
from ..structure.outline import Block, Heading, Outline, paragraphs
from .linebreaks import BREAK, Hyphens, join_unspaced

with needs_extra("pdf"):
    import pypdfium2

    from .annotations import annotation_lines

# PDFium must never be entered by two threads at once, even for different documents.
_PDFIUM = threading.Lock()

_CREATED = re.compile(r"(?:D:)?(\d{4})(\d\d)(\d\d)")
_PAGE_NUMBER = re.compile(r"[0-9]{1,4}")
_RUNNING_PAGES = 4
_PROPERTIES = {"Author": "author", "Subject": "description", "Keywords": "keywords"}
# A scan may have this much real text: a stamp, a page number or the scanner's name.
_STAMP_LENGTH = 200
_FEW_SHAPES = 20
# Ligatures, shaped Arabic letters, and the radicals that fonts give for Chinese characters.
_GLYPH_FORM = re.compile("[\u2f00-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]")
_INVISIBLE = re.compile("\u00ad(?:\r?\n)?|[\0-\x08]")
_UNMAPPED = re.compile("[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]{2}")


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
    texts, warnings = _read_pages(pdf)
    if not any(map(str.strip, texts)):
        raise InputError("it has no text layer: run OCR on it first")
    hyphens = Hyphens(texts)
    split = [hyphens.mend(text).splitlines() for text in texts]
    for edge in (0, -1):
        _drop_running_line(split, edge)
    titles = {_title_key(_normalize(bookmark.get_title())) for bookmark in pdf.get_toc()}
    split = [join_unspaced(page, lambda line: _title_key(line) in titles) for page in split]
    lines = [line for page in split for line in (*page, "")]
    pages = [number for number, page in enumerate(split, 1) for _ in (*page, "")]
    if attached := pdf.count_attachments():
        warnings.append(f"its attached files ({attached}) were not read")
    details = pdf.get_metadata_dict(skip_empty=True)
    fields = {
        name: details[key]
        for key, name in _PROPERTIES.items()
        if details.get(key, "unspecified") != "unspecified"
    }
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
        keywords=hyphens.other_spellings,
        warnings=warnings,
    )


def _read_pages(pdf: Any) -> tuple[list[str], list[str]]:
    """The text of each page, and a warning for each kind of page that was not read in full."""
    texts: list[str] = []
    problems: defaultdict[str, list[int]] = defaultdict(list)
    size = 0
    form = pdf.get_formtype()
    if form == pypdfium2.raw.FORMTYPE_ACRO_FORM:
        pdf.init_forms()
    for index in range(len(pdf)):
        with closing(pdf[index]) as page:
            text = _text_of(page)
            if problem := _problem(page, text):
                problems[problem].append(index + 1)
            text = _normalize("\n".join([text, *annotation_lines(page, pdf.formenv)]))
        if (size := size + len(text)) > FILE_LIMIT:
            raise InputError(f"it holds more than {FILE_LIMIT:,} characters")
        texts.append(text)
    warnings = [problem.format(_page_list(numbers)) for problem, numbers in problems.items()]
    if form in (pypdfium2.raw.FORMTYPE_XFA_FULL, pypdfium2.raw.FORMTYPE_XFA_FOREGROUND):
        warnings.append("it has an XFA form, whose values may be missing: print it to a new PDF")
    return texts, warnings


def _problem(page: Any, text: str) -> str | None:
    """A warning with a place for page numbers, if `text` is not what a person reads on `page`."""
    if len(text) < _STAMP_LENGTH and _is_scan(page, blank=not text.strip()):
        return "no text layer on {}: run OCR on it"
    if len(_UNMAPPED.findall(text)) > max(3, len(text) / 3):
        return "fonts that do not name their letters on {}: run OCR on it"
    if _RIGHT_TO_LEFT.search(text):
        return "right-to-left text on {} may be out of order"
    return None


def _is_scan(page: Any, *, blank: bool) -> bool:
    """Whether pictures fill much of the page, or it has no text and more than a few shapes."""
    covered = 0.0
    for shapes, drawn in enumerate(page.get_objects(), 1):
        if drawn.type == pypdfium2.raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = drawn.get_bounds()
            covered += (right - left) * (top - bottom)
        if blank and (covered or shapes > _FEW_SHAPES):
            return True
    return bool(covered > page.get_width() * page.get_height() / 2)


def _page_list(numbers: list[int]) -> str:
    """Such as "page 2" or "pages 2-4, 7"."""
    runs = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    listed = ", ".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)
    return f"page{'s' * (len(numbers) > 1)} {listed}"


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
    # PDFium marks a hyphen at the end of a line with either of these.
    text = text.replace("\x02", BREAK)
    text = _GLYPH_FORM.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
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
    return _title_key(line) == _title_key(title) != ""


def _title_key(text: str) -> str:
    return re.sub(r"^[\d.\s]+|\s", "", text.lower())
