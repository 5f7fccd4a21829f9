"""HTML: the text of a page's main content, without the navigation around it."""

from collections.abc import Iterator
from typing import NamedTuple

from ..decoding import declared_encoding, decode
from ..structure.outline import DEFINITION_LEVEL, Block, Heading, Outline, Table, definition_title
from ..structure.splitting import PASSAGE_LIMIT
from .clutter import prune
from .dom import APART, BLOCKS, HEADINGS, LINE_FEED, Element, TextNode, name_set, parse

SPAN_LIMIT = 100
"""The most rows or columns that one cell spans. Spans also end at this column."""

_DATE_NAMES = name_set(
    """article:published_time citation_publication_date created date datepublished dc.date
    dc.date.issued dcterms.created dcterms.date dcterms.issued pubdate"""
)


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a page's main content. Raises `InputError` if `data` is not text."""
    warnings: list[str] = []
    page = parse(decode(data, encoding or declared_encoding(data), warnings.append))
    elements = list(page.elements())
    title = next((element.text() for element in elements if element.tag == "title"), "")
    content = _main(elements) or page
    prune(content, whole_page=content is page)
    kept = list(content.elements())
    writer = _LineWriter()
    writer.children(content)
    writer.end_block()
    return Outline(
        lines=writer.lines,
        parts=writer.parts,
        tables=writer.tables,
        numbers=writer.numbers,
        last_numbers=writer.last_numbers,
        title=title,
        links=[element.get("href") for element in kept if element.tag == "a"],
        fields=dict(_stated_date(kept)) | dict(_fields(elements)),
        warnings=warnings,
    )


def _fields(elements: list[Element]) -> Iterator[tuple[str, str]]:
    for meta in elements:
        if meta.tag == "meta" and (value := meta.get("content").strip()):
            name = (meta.get("name") or meta.get("property") or meta.get("itemprop")).lower()
            if name in _DATE_NAMES:
                yield "date", value
            elif name in ("author", "description", "keywords", "og:description"):
                yield name.removeprefix("og:"), value


def _stated_date(elements: list[Element]) -> Iterator[tuple[str, str]]:
    """The date of a `<time>` that dates the page itself, not an event that it mentions."""
    for element in elements:
        dates_page = "pubdate" in element.attributes or element.get("itemprop") == "datePublished"
        for time in element.elements() if element.tag == "header" else [element] * dates_page:
            if time.tag == "time":
                yield "date", time.get("datetime") or time.text()
                return


def _main(elements: list[Element]) -> Element | None:
    """The innermost `<main>` or `role="main"` element that has text."""
    for element in elements:
        is_main = element.tag == "main" or element.get("role") == "main"
        if is_main and "hidden" not in element.attributes and any(element.text_nodes()):
            return _main(list(element.elements())) or element
    return None


class _Row(NamedTuple):
    start: int
    is_header: bool
    is_one_line: bool


class _LineWriter:
    """Renders elements as lines of text, recording the source lines that each came from."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[int] = []
        self.last_numbers: list[int] = []
        self.parts: list[Heading | Block] = []
        self.tables: list[Table] = []
        self._rows: list[_Row] = []
        self._spanning: dict[int, tuple[str, int]] = {}
        self._start = 0
        self._line = self._bullet = ""
        self._first = self._last = 0
        self._verbatim = False
        self._definitions = 0

    def children(self, parent: Element) -> None:
        for node in parent.children:
            if isinstance(node, TextNode):
                self._text(node)
            elif node.tag == "br":
                self._end_line()
            elif node.tag in BLOCKS:
                self._block(node)
            elif node.tag in APART:
                self._line += " "
                self.children(node)
                self._line += " "
            else:
                self.children(node)

    def end_block(self) -> None:
        self._end_line()
        if self._start < len(self.lines):
            self.parts.append(Block(self._start, len(self.lines)))
            self._add("")
            self._start = len(self.lines)

    def _block(self, element: Element) -> None:
        if element.tag == "tr" and self._row(element):
            return
        self.end_block()
        if element.tag in HEADINGS:
            self._heading(element)
        elif element.tag == "table":
            self._table(element)
        elif element.tag == "dl" and (signature := _signature(element)):
            self._definition(element, signature)
        elif element.tag == "pre":
            outer, self._verbatim = self._verbatim, True
            self.children(element)
            self._end_line()
            self._verbatim = outer
        else:
            self._bullet = "- " if element.tag == "li" else self._bullet
            self.children(element)
        self.end_block()
        if element.tag == "li":
            self._bullet = ""

    def _heading(self, element: Element) -> None:
        if self._write_as_one_line(element, title := element.text()):
            self._start = len(self.lines)
            self.parts.append(Heading(self._start - 1, self._start, int(element.tag[1]), title))

    def _definition(self, element: Element, signature: str) -> None:
        start, place = len(self.lines), len(self.parts)
        self._definitions += 1
        self.children(element)
        self.end_block()
        self._definitions -= 1
        level = DEFINITION_LEVEL + self._definitions
        self.parts.insert(place, Heading(start, start, level, signature, len(self.lines)))

    def _table(self, table: Element) -> None:
        outer = self._rows, self._spanning
        rows: list[_Row] = []
        self._rows, self._spanning = rows, {}
        self.children(table)
        self.end_block()
        self._rows, self._spanning = outer
        # A table with no header cells, as converters write them, has its header in the first row.
        body = next((n for n, row in enumerate(rows) if n and not row.is_header), None)
        is_layout = any(e.tag in HEADINGS or e.tag == "table" for e in table.elements())
        if body and rows[0].is_one_line and not is_layout:
            starts = [row.start for row in rows[body:]]
            self.tables.append(Table(rows[0].start, starts, len(self.lines)))

    def _row(self, row: Element) -> bool:
        """Write a table's row as one line, unless the table only lays out the page."""
        cells = [cell for cell in row.children if isinstance(cell, Element)]
        self._end_line()
        start, written = len(self.lines), False
        if not any(e.tag in HEADINGS or e.tag in ("pre", "table") for e in row.elements()):
            text = " | ".join(self._columns(cells))
            written = len(text) <= PASSAGE_LIMIT and self._write_as_one_line(row, text)
        if written or any(row.text_nodes()):
            self._rows.append(_Row(start, all(cell.tag == "th" for cell in cells), written))
        return written

    def _columns(self, cells: list[Element]) -> list[str]:
        """The text in each column. A cell that spans rows is repeated in each of them."""
        above, self._spanning = self._spanning, {}
        columns: list[str] = []

        def add(text: str, rows: int) -> None:
            if rows > 1 and len(columns) < SPAN_LIMIT:
                self._spanning[len(columns)] = text, rows - 1
            columns.append(text)

        for cell in [*cells, None]:
            while len(columns) in above:
                add(*above[len(columns)])
            if cell is None:
                break
            width = min(_span(cell, "colspan"), SPAN_LIMIT - len(columns))
            for text in [cell.text(), *[""] * (width - 1)]:
                add(text, _span(cell, "rowspan"))
        # A cell that spans the last columns leaves nothing to line up.
        while columns and not columns[-1]:
            columns.pop()
        return columns

    def _write_as_one_line(self, element: Element, text: str) -> bool:
        """Write `text` in place of `element`. Return False if the element has no text."""
        shown = list(element.text_nodes())
        if shown:
            self._end_line()
            first, last = shown[0], shown[-1]
            self._first = first.line + first.text.count("\n") - first.text.lstrip().count("\n")
            self._last = last.line + last.text.rstrip().count("\n")
            self._add(text)
        return bool(shown)

    def _text(self, node: TextNode) -> None:
        for offset, line in enumerate(node.text.split("\n")):
            pieces = line.split(LINE_FEED) if self._verbatim else [line]
            for index, piece in enumerate(pieces):
                if offset or index:
                    self._end_line(keep_blank=self._verbatim)
                if piece.strip():
                    self._last = node.line + offset
                    self._first = self._first or self._last
                self._line += piece

    def _end_line(self, *, keep_blank: bool = False) -> None:
        text = self._line.rstrip() if self._verbatim else " ".join(self._line.split())
        if text:
            self._add(self._bullet + text)
            self._bullet = ""
        elif keep_blank and self._start < len(self.lines):
            self._add("")
        self._line = ""

    def _add(self, text: str) -> None:
        self.lines.append(text)
        self.numbers.append(self._first or self._last)
        self.last_numbers.append(self._last)
        self._first = 0


def _span(cell: Element, name: str) -> int:
    value = cell.get(name).strip()[:4]
    return min(max(int(value), 1), SPAN_LIMIT) if value.isdecimal() else 1


def _signature(definitions: Element) -> str:
    """The signature, if this list is how Sphinx describes a function, class or option."""
    first = next(definitions.elements(), None)
    described = first and first.tag == "dt" and "sig" in first.classes
    return definition_title(first.text()) if first and described else ""
