"""Extracts the title and main text from a response body."""

import re
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urljoin

from frameweave.frames import InputError
from frameweave.frames.errors import needs_extra

from .refresh import Refresh, parse_refresh

MAX_ELEMENTS = 20_000
"""Past this many HTML elements, finding the main text takes too long, and all text is kept."""

PDF, HTML, TEXT = "application/pdf", "text/html", "text/plain"

# trafilatura loses text that is nested deeper than about this, so such pages keep all their text.
_MAX_DEPTH = 200

_UNLABELLED = ("", "application/octet-stream", "binary/octet-stream")
_STARTS_AS_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body|!--)", re.I)
_CONTROLS = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_PERMALINKS = "//a[starts-with(@href, '#')][. = '\u00b6' or . = '#' or . = '\u00a7']"
# Manuals make a section's id from its heading, and trafilatura drops whatever has an id with a word
# such as "related" or "cookie" in it. A section of a titled section is text, whatever its name.
_SECTION = "*[self::section or self::div[@class = 'section']]"
_SUBSECTIONS = f"//{_SECTION}[@id][h1 or parent::{_SECTION}[h1 or h2 or h3 or h4 or h5]]"
_BLOCKS = ("br", "dd", "div", "dt", "h1", "h2", "h3", "h4", "h5", "h6", "li", "p", "pre", "tr")


class Content(NamedTuple):
    """What a body holds. The title and the text may be empty."""

    title: str
    text: str
    refresh: Refresh | None = None


def may_hold_text(media_type: str) -> bool:
    """Whether a body of this type is worth downloading."""
    return media_type in _UNLABELLED or _labelled_kind(media_type) is not None


def kind_of(media_type: str, body: bytes) -> str | None:
    """`PDF`, `HTML`, `TEXT`, or None for what cannot be read."""
    if body.startswith(b"%PDF-"):
        return PDF
    if media_type not in _UNLABELLED:
        return _labelled_kind(media_type)
    return HTML if _STARTS_AS_HTML.match(body) else None if media_type else TEXT


def extract(kind: str, body: bytes, charset: str | None) -> Content:
    """Return the title and the main text, and where an HTML page redirects.

    Raises `InputError` if the body cannot be read as `kind`, and `MissingExtraError` if its parser
    is not installed.
    """
    from frameweave.stores.ingest.decoding import decode_page

    if kind == PDF:
        from frameweave.stores.ingest.readers import pdf

        outline = pdf.read(body)
        return Content(outline.title, "\n".join(outline.lines).strip())
    text, controls = _CONTROLS.subn("", decode_page(body, charset, html=kind == HTML))
    if controls > max(8, len(text) / 20):
        raise InputError("it holds binary data, not text")
    return _read_html(text) if kind == HTML else Content("", text.strip())


def _labelled_kind(media_type: str) -> str | None:
    if media_type in (PDF, "application/x-pdf"):
        return PDF
    if media_type in (HTML, "application/xhtml+xml"):
        return HTML
    textual = re.fullmatch(r"text/.+|application/(?:.+\+)?(?:json|xml)", media_type)
    return TEXT if textual else None


def _read_html(markup: str) -> Content:
    with needs_extra("web"):
        from lxml import etree, html  # type: ignore[import-untyped]

    # A parser of our own, as trafilatura's is shared by all threads.
    # Tags that are never closed nest, and without `huge_tree` all past 256 levels is dropped.
    parser = html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    try:
        tree = html.document_fromstring(markup.encode(), parser)
    except etree.LxmlError:
        return Content("", "")
    if any("Excessive depth" in entry.message for entry in parser.error_log):
        raise InputError("its tags are nested too deeply")
    title = " ".join((tree.findtext(".//title") or "").split())
    refresh = _meta_refresh(tree)  # First, as finding the text changes the tree.
    return Content(title, _main_text(tree), refresh)


def _meta_refresh(tree: Any) -> Refresh | None:
    for meta in tree.iter("meta"):
        if meta.get("http-equiv", "").strip().lower() != "refresh":
            continue
        in_noscript = bool(meta.xpath("ancestor::noscript"))
        if refresh := parse_refresh(meta.get("content", ""), in_noscript=in_noscript):
            with suppress(ValueError):  # The reader reports a malformed target.
                base = tree.xpath("string(//base/@href)")
                refresh = refresh._replace(target=urljoin(base, refresh.target))
            return refresh
    return None


def _main_text(tree: Any) -> str:
    with needs_extra("web"):
        import trafilatura
        from lxml import etree

    # On a short page, trafilatura falls back to all the text there is.
    etree.strip_elements(tree, "nav", "footer", with_tail=False)
    for link in tree.xpath(_PERMALINKS):
        link.drop_tree()
    for section in tree.xpath(_SUBSECTIONS):
        del section.attrib["id"]
    if sum(1 for _ in tree.iter()) <= MAX_ELEMENTS and not tree.xpath("*" + "/*" * _MAX_DEPTH):
        return (trafilatura.extract(tree, include_comments=False) or "").strip()
    etree.strip_elements(tree, "head", "script", "style", with_tail=False)
    for element in tree.iter(*_BLOCKS, "td", "th"):
        element.tail = ("\n" if element.tag in _BLOCKS else " ") + (element.tail or "")
    lines = (" ".join(line.split()) for line in tree.text_content().splitlines())
    return "\n".join(filter(None, lines))
