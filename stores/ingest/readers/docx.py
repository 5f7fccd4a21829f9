"""Word documents, which mammoth turns into HTML for the HTML reader."""

import io
import re
from collections.abc import Iterator
from html import escape
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from msgspec.structs import replace

from frameweave.frames.errors import needs_extra

from ..structure.outline import Heading, Outline
from . import html
from .office import open_package, properties

with needs_extra("office"):
    import mammoth

_STYLES = (
    "p[style-name='Title'] => p.title:fresh",
    # A table of contents only repeats the headings.
    *(f"p[style-name='toc {level}'] => !" for level in range(1, 10)),
    "comment-reference => sup",
)
_TITLE = re.compile(r'<p class="title">.*?</p>', re.DOTALL)
_BACK_LINK = re.compile(r'<a href="#(?:footnote|endnote|comment)-ref-[^"]*">\u2191</a>')
# These follow the text, and would be cited as part of its last section.
_APPENDED = {
    "Notes": re.compile(r'(?=<ol><li id="(?:foot|end)note-)'),
    "Comments": re.compile(r'(?=<dl><dt id="comment-)'),
}
_TOP_HEADING = re.compile(r"<h1>.*?</h1>", re.DOTALL)
# A table's row counts as one, whatever its cells hold.
_PARAGRAPH = re.compile(r"<tr>.*?</tr>|<(?:p|li)[ >]")
_MARGINS = re.compile(r"word/(?:header|footer)\d*\.xml")
_PAGE_NUMBER = re.compile(r"(?:page|of|[\W\d])*", re.IGNORECASE)
_NOT_READ = {
    "equations": re.compile(rb"<m:oMath[ >]"),
    "charts": re.compile(rb"<c:chart "),
    "SmartArt diagrams": re.compile(rb"<dgm:relIds "),
    "embedded documents": re.compile(rb"<w:altChunk |<o:OLEObject "),
}


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a document, with tracked changes accepted. Its lines are paragraphs.

    Raises `InputError` as `open_package` does.
    """
    with open_package(data, "a Word document") as package:
        markup = mammoth.convert_to_html(
            io.BytesIO(data),
            style_map="\n".join((*_STYLES, *_heading_styles(package))),
            include_embedded_style_map=False,
            # An image keeps its alt text, and is never opened.
            convert_image=mammoth.images.img_element(lambda image: {}),
        ).value
        fields, warnings = properties(package), list(_left_out(package))
        margins = "".join(f"<p>{escape(line)}</p>" for line in _headers_and_footers(package))
    markup = _BACK_LINK.sub("", markup)
    # An only top heading is the title, whatever is appended below.
    titled = _TITLE.search(markup) or (markup.count("<h1>") == 1 and _TOP_HEADING.search(markup))
    title = " ".join(html.read(titled[0].encode()).lines).strip() if titled else ""
    added = 0
    for heading, start in _APPENDED.items():
        markup, found = start.subn(f"<h1>{heading}</h1>", markup, count=1)
        added += found
    if margins:
        markup += f"<h1>Headers and footers</h1>{margins}"
        added += 1
    # With a line of HTML for each paragraph, the HTML reader tells which one some text is from.
    outline = html.read(_PARAGRAPH.sub(r"\n\g<0>", markup.replace("\n", " ")).encode())
    numbers = _paragraph_numbers(outline)
    return replace(
        outline,
        numbers=numbers,
        last_numbers=numbers,
        title=title,
        added_headings=added,
        fields=fields,
        warnings=warnings,
    )


def _paragraph_numbers(outline: Outline) -> list[Any]:
    """Each line's paragraph, among those with text. None under a heading, which is cited."""
    headings = (part.start for part in outline.parts if isinstance(part, Heading))
    counted: dict[int, int] = {}
    numbers = [
        counted.setdefault(outline.number(index), len(counted) + 1)
        for index in range(next(headings, len(outline.lines)))
    ]
    return numbers + [None] * (len(outline.lines) - len(numbers))


def _headers_and_footers(package: ZipFile) -> list[str]:
    """Their paragraphs, once each, as mammoth omits them. A page number alone is no text."""
    lines = (
        " ".join("".join(map(_shown_text, paragraph.iter())).split())
        for name in filter(_MARGINS.fullmatch, package.namelist())
        for paragraph in ElementTree.fromstring(package.read(name)).iterfind(".//{*}p")
    )
    return [line for line in dict.fromkeys(lines) if not _PAGE_NUMBER.fullmatch(line)]


def _shown_text(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    return element.text or "" if tag == "t" else " " * (tag in ("p", "tab", "ptab", "br"))


def _heading_styles(package: ZipFile) -> Iterator[str]:
    """Rules for a template's own heading styles: all that Word's navigation pane would list."""
    if "word/styles.xml" not in package.namelist():
        return
    root = ElementTree.fromstring(package.read("word/styles.xml"))
    styles = {_attribute(style, "styleId"): style for style in root.iterfind("{*}style")}
    for style in styles.values():
        name, level = _attribute(style.find("{*}name")), _outline_level(style, styles)
        if level in tuple("012345678") and re.fullmatch(r"[^'\\\n]+", name):
            yield f"p[style-name='{name}'] => h{min(int(level) + 1, 6)}:fresh"


def _outline_level(style: ElementTree.Element, styles: dict[str, ElementTree.Element]) -> str:
    for _ in range(10):  # Styles may be based on each other in a circle.
        level = _attribute(style.find("{*}pPr/{*}outlineLvl"))
        base = styles.get(_attribute(style.find("{*}basedOn")))
        if level or base is None:
            break
        style = base
    return level


def _attribute(element: ElementTree.Element | None, name: str = "val") -> str:
    """An attribute in any namespace, since strict and transitional files use different ones."""
    attributes = () if element is None else element.items()
    return next((value for key, value in attributes if key.endswith(f"}}{name}")), "")


def _left_out(package: ZipFile) -> Iterator[str]:
    bodies = [name for name in package.namelist() if re.fullmatch(r"word/document\d*\.xml", name)]
    body = b"".join(map(package.read, bodies))
    if found := [what for what, mark in _NOT_READ.items() if mark.search(body)]:
        yield f"its {' and '.join(found)} are not read"
