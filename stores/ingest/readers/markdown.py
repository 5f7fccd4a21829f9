"""Markdown: CommonMark with tables and footnotes, front matter, and the markup of `dialects`."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from textwrap import dedent
from typing import Any

from pyromark import Markdown, Options

from ..decoding import decode
from ..structure.outline import Block, Heading, Outline, Table
from .dialects import SiteMarkup, has_shown_attribute, site_links
from .headers import front_matter, mail_headers

_PARSER = Markdown(
    options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH | Options.ENABLE_FOOTNOTES
)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_CODE_ELEMENT = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"<[^<>]*>")
_HREF = re.compile(r"""<a\s[^<>]*?href\s*=\s*["']([^"'<>]+)""", re.IGNORECASE)
_HTML_HEADING = re.compile(r"\s*<h([1-6])\b[^<>]*>(.*)</h\1>\s*", re.IGNORECASE | re.DOTALL)
_ANCHORS = re.compile(r"(?:<a [^<>]*></a>\s*|&nbsp;\s*)+")


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a Markdown file. Raises `InputError` if `data` is not text."""
    warnings: list[str] = []
    lines = decode(data, encoding, warnings.append).split("\n")
    fields, body = front_matter(lines)
    site = SiteMarkup(lines, body)
    parsed = _Parsed(site.commonmark)
    links = [*parsed.links, *site_links("\n".join(site.prose))]
    if body and "+++" not in lines[body - 1]:  # In TOML, `[[name]]` opens a table.
        links += site_links("\n".join(lines[:body]))
    if site.has_components:
        # What is indented under a component or a shortcode is prose, which CommonMark calls code.
        links += (link for text in parsed.indented for link in _Parsed(text.split("\n")).links)
    return Outline(
        lines=lines,
        parts=parsed.parts,
        tables=sorted(parsed.tables, key=lambda table: table.start),
        edits=site.edits,
        links=links,
        fields=fields or mail_headers(lines),
        warnings=warnings,
    )


class _Parsed:
    """The top-level headings and blocks of CommonMark, and its tables and links at any depth."""

    def __init__(self, lines: list[str]) -> None:
        self.parts: list[Heading | Block] = []
        self.tables: list[Table] = []
        self.links: list[str] = []
        self.indented: list[str] = []
        self._lines = lines
        # A no-break space after `#` is a common typo, and its author meant a heading.
        text = "\n".join(lines).replace("\u00a0", " ")
        # The parser counts bytes.
        self._ends = list(accumulate(len(line) + 1 for line in text.encode().split(b"\n")))
        self._walk(_PARSER.events_with_range(text, merge_text=True))

    def _walk(self, events: Iterator[tuple[Any, Any]]) -> None:
        depth = 0
        for event, span in events:
            if type(event) is str or "Text" in event:
                continue
            if "End" in event:
                depth -= 1
            elif tag := event.get("Start"):
                if depth == 0 and "Heading" in tag:
                    level = int(tag["Heading"]["level"][1])
                    self.parts.append(Heading(*self._block(span), level, self._title(events)))
                    continue
                if depth == 0:
                    self._add_block(tag, self._block(span))
                if tag != "Paragraph":
                    self._note(tag, span)
                depth += 1
            elif markup := event.get("InlineHtml"):
                self._note_markup(markup)

    def _block(self, span: dict[str, int]) -> Block:
        start = bisect_right(self._ends, span["start"])
        last = bisect_right(self._ends, span["end"] - 1, start)
        # A list or a footnote may take in the indentation of the line after it.
        reach = span["end"] - self._ends[last - 1]
        if last > start and not self._lines[last][:reach].strip():
            last -= 1
        return Block(start, last + 1)

    def _text(self, block: Block) -> str:
        return "\n".join(self._lines[block.start : block.stop])

    def _title(self, events: Iterator[tuple[Any, Any]]) -> str:
        """The plain text of a heading, whose events it consumes."""
        words = []
        for event, span in events:
            if type(event) is str:
                words.append(" ")
            elif text := event.get("Text") or event.get("Code"):
                words.append(text)
            elif "Heading" in event.get("End", ""):
                break
            elif markup := event.get("InlineHtml"):
                self._note_markup(markup)
            elif tag := event.get("Start"):
                self._note(tag, span)
        return " ".join("".join(words).split())

    def _add_block(self, tag: Any, block: Block) -> None:
        if tag == "HtmlBlock":
            markup = _CODE_ELEMENT.sub("", _COMMENT.sub("", self._text(block)))
            shown = " ".join(html.unescape(_TAG.sub("", markup)).split())
            if shown and (heading := _HTML_HEADING.fullmatch(markup)):
                self.parts.append(Heading(*block, int(heading[1]), shown))
            elif shown or has_shown_attribute(markup):
                self.parts.append(block)
        elif self._lines[block.start][:1] not in "<&" or not _ANCHORS.fullmatch(self._text(block)):
            self.parts.append(block)

    def _note(self, tag: Any, span: dict[str, int]) -> None:
        if tag == "HtmlBlock":
            block = self._block(span)
            self._note_markup(self._text(block))
            self.tables += _html_tables(self._lines, block)
        elif type(tag) is str:
            return
        elif "Link" in tag:
            self.links.append(tag["Link"]["dest_url"])
        elif "Table" in tag:
            start, stop = self._block(span)
            self.tables.append(Table(start, range(start + 2, stop), stop))
        elif tag.get("CodeBlock") == "Indented":
            self.indented.append(dedent(self._text(self._block(span))))

    def _note_markup(self, markup: str) -> None:
        self.links += map(html.unescape, _HREF.findall(_COMMENT.sub("", markup)))


def _html_tables(lines: list[str], block: Block) -> Iterator[Table]:
    """Tables written in HTML with each row on lines of its own. The first row is the header."""
    rows: list[int] = []
    for index in range(*block):
        line = lines[index].lstrip().lower()
        if line.startswith(("<tr>", "<tr ", "<thead><tr", "<tbody><tr", "<table><tr")):
            rows.append(index)
        if "</table>" in line:
            if len(rows) > 1:
                yield Table(rows[0], rows[1:], index + 1)
            rows = []
