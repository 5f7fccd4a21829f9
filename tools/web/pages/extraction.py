"""Extracts the title and main text from a response body."""

import codecs
import re
import unicodedata

from frameweave.frames import InputError
from frameweave.frames.errors import needs_extra

MAX_ELEMENTS = 20_000
"""Past this many HTML elements, finding the main text takes too long, and all text is kept."""

PDF, HTML, TEXT = "application/pdf", "text/html", "text/plain"

# trafilatura loses text that is nested deeper than about this, so such pages keep all their text.
_MAX_DEPTH = 200

_UNLABELLED = ("", "application/octet-stream", "binary/octet-stream")
_DECLARED = re.compile(
    rb"<(?:meta|\?xml)[^<>]{0,200}?(?:charset|encoding)\s*=\s*[\"']?([\w-]+)", re.I
)
_STARTS_AS_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body|!--)", re.I)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Python has codecs, such as punycode, that are no character sets and that a page must not choose.
_LEGACY = ("big5", "cp", "euc", "gb", "iso2022", "iso8859", "koi8", "mac", "shift_jis", "tis")
# Browsers read these labels as the supersets that their writers really used.
_WIDER = {
    "iso8859-1": "cp1252", "iso8859-9": "cp1254", "shift_jis": "cp932", "euc_kr": "cp949",
    "gb2312": "gb18030", "gbk": "gb18030",
}  # fmt: skip
_ALIASES = {"windows-31j": "cp932", "x-sjis": "cp932", "windows-874": "cp874", "x-gbk": "gbk"}
_CONTROLS = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_PERMALINKS = "//a[starts-with(@href, '#')][. = '\u00b6' or . = '#' or . = '\u00a7']"
# Manuals make a section's id from its heading, and trafilatura drops whatever has an id with a word
# such as "related" or "cookie" in it. A section of a titled section is text, whatever its name.
_SECTION = "*[self::section or self::div[@class = 'section']]"
_SUBSECTIONS = f"//{_SECTION}[@id][h1 or parent::{_SECTION}[h1 or h2 or h3 or h4 or h5]]"
_BLOCKS = ("br", "dd", "div", "dt", "h1", "h2", "h3", "h4", "h5", "h6", "li", "p", "pre", "tr")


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


def extract(kind: str, body: bytes, charset: str | None) -> tuple[str, str]:
    """Return the title and the main text, either of which may be empty.

    Raises `InputError` if the body cannot be read as `kind`, and `MissingExtraError` if its parser
    is not installed.
    """
    if kind == PDF:
        from frameweave.stores.ingest.readers import pdf

        outline = pdf.read(body)
        return outline.title, "\n".join(outline.lines).strip()
    text = _decode(body, charset, markup=kind == HTML)
    text, controls = _CONTROLS.subn("", text)
    if controls > max(8, len(text) / 20):
        raise InputError("it holds binary data, not text")
    return _main_text(text) if kind == HTML else ("", text.strip())


def _labelled_kind(media_type: str) -> str | None:
    if media_type in (PDF, "application/x-pdf"):
        return PDF
    if media_type in (HTML, "application/xhtml+xml"):
        return HTML
    textual = re.fullmatch(r"text/.+|application/(?:.+\+)?(?:json|xml)", media_type)
    return TEXT if textual else None


def _decode(body: bytes, charset: str | None, *, markup: bool) -> str:
    """Trust a byte-order mark, valid UTF-8, the header, a meta tag and a guess, in that order."""
    from frameweave.stores.ingest.decoding import decode

    codec = _codec(charset)
    if codec is None and markup and (declared := _DECLARED.search(body, 0, 16_384)):
        # A tag that could be read as ASCII is not in UTF-16, whatever it says.
        codec = _codec(declared[1].decode(), wide=False)
    if codec is None or body.startswith(_MARKS) or _is_utf8(body):
        return decode(body)
    text = body.decode(codec, "replace").replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text)


def _codec(label: str | None, *, wide: bool = True) -> str | None:
    """The codec for a label other than UTF-8, which needs no label to be recognised."""
    try:
        name = codecs.lookup(_ALIASES.get((label or "").lower(), label or "utf-8")).name
    except (LookupError, ValueError):
        return None
    known = name.startswith(_LEGACY) or (wide and name.startswith("utf-16"))
    return _WIDER.get(name, name) if known else None


def _is_utf8(body: bytes) -> bool:
    """Servers often label UTF-8 as Latin-1, while other text is hardly ever valid UTF-8."""
    try:
        # Not final, as the size limit may have cut the last character.
        return not codecs.getincrementaldecoder("utf-8")().decode(body).isascii()
    except UnicodeDecodeError:
        return False


def _main_text(markup: str) -> tuple[str, str]:
    with needs_extra("web"):
        import trafilatura
        from lxml import etree, html  # type: ignore[import-untyped]

    # A parser of our own, as trafilatura's is shared by all threads.
    # Tags that are never closed nest, and without `huge_tree` all past 256 levels is dropped.
    parser = html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    try:
        tree = html.document_fromstring(markup.encode(), parser)
    except etree.LxmlError:
        return "", ""
    if any("Excessive depth" in entry.message for entry in parser.error_log):
        raise InputError("its tags are nested too deeply")
    title = " ".join((tree.findtext(".//title") or "").split())
    # On a short page, trafilatura falls back to all the text there is.
    etree.strip_elements(tree, "nav", "footer", with_tail=False)
    for link in tree.xpath(_PERMALINKS):
        link.drop_tree()
    for section in tree.xpath(_SUBSECTIONS):
        del section.attrib["id"]
    if sum(1 for _ in tree.iter()) <= MAX_ELEMENTS and not tree.xpath("*" + "/*" * _MAX_DEPTH):
        return title, (trafilatura.extract(tree, include_comments=False) or "").strip()
    etree.strip_elements(tree, "head", "script", "style", with_tail=False)
    for element in tree.iter(*_BLOCKS, "td", "th"):
        element.tail = ("\n" if element.tag in _BLOCKS else " ") + (element.tail or "")
    lines = (" ".join(line.split()) for line in tree.text_content().splitlines())
    return title, "\n".join(filter(None, lines))
