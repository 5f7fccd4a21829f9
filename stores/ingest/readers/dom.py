"""Parses HTML into a tree of elements, keeping the line number of each text node."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

DEPTH_LIMIT = 128
"""Tags nested deeper than this are dropped, and their text is kept."""


def name_set(spaced: str) -> frozenset[str]:
    """The set of whitespace-separated names in `spaced`."""
    return frozenset(spaced.split())


HEADINGS = name_set("h1 h2 h3 h4 h5 h6")
BLOCKS = HEADINGS | name_set(
    """address article aside blockquote body caption center dd details dialog div dl dt fieldset
    figcaption figure footer form header hgroup hr legend li main nav ol p pre section summary
    table tbody td tfoot th thead tr ul"""
)
APART = name_set("button text")
"""Inline elements whose words never join their neighbours'. `text` is a label in an SVG drawing."""
LINE_FEED = "\u2028"
"""Stands for a line feed written as a character reference, which ends no line of the file."""

_LINE_FEED_REFERENCE = re.compile(r"&(?:#0*10;|#[xX]0*[aA];|NewLine;)")
_VOID = name_set("area base br col embed hr img input link meta param source track wbr")
_IN_HEAD = name_set("base link meta noscript script style template title")
# End tags may be left out. A start tag then closes the nearest open tag of the first kinds,
# unless one of the second kinds is nearer.
_IMPLIED = {
    "li": ({"li"}, {"ul", "ol"}),
    "dt": ({"dt", "dd"}, {"dl"}),
    "dd": ({"dt", "dd"}, {"dl"}),
    "tr": ({"tr"}, {"table"}),
    "td": ({"td", "th"}, {"table"}),
    "th": ({"td", "th"}, {"table"}),
    "tbody": ({"thead", "tbody"}, {"table"}),
    "a": ({"a"}, {"td"}),
}


class TextNode(NamedTuple):
    """Text between tags, and the line of the file on which it starts."""

    text: str
    line: int


@dataclass(slots=True, eq=False)
class Element:
    """An HTML element. Its methods visit descendants in document order."""

    tag: str
    attributes: dict[str, str]
    children: list["Element | TextNode"] = field(default_factory=list)

    def get(self, name: str) -> str:
        """An attribute's value, or "" if it is absent."""
        return self.attributes.get(name, "")

    @property
    def classes(self) -> list[str]:
        """The names in the `class` attribute."""
        return self.get("class").split()

    def descendants(self) -> Iterator["Element | TextNode"]:
        """Every element and text node below this one."""
        pending = self.children[::-1]
        while pending:
            yield (node := pending.pop())
            if isinstance(node, Element):
                pending += reversed(node.children)

    def elements(self) -> Iterator["Element"]:
        """Every element below this one."""
        return (node for node in self.descendants() if isinstance(node, Element))

    def text_nodes(self) -> Iterator[TextNode]:
        """Every text node below this one that is not blank."""
        return (
            node for node in self.descendants() if isinstance(node, TextNode) and node.text.strip()
        )

    def text(self) -> str:
        """All the text below this element, with whitespace collapsed and blocks kept apart."""
        return " ".join(self._spaced().split())

    def _spaced(self) -> str:
        text = "".join(n.text if isinstance(n, TextNode) else n._spaced() for n in self.children)
        return f" {text} " if self.tag in BLOCKS or self.tag in APART or self.tag == "br" else text


def parse(markup: str) -> Element:
    """The nameless root element of `markup`. Unclosed and stray tags are tolerated."""
    parser = _TreeParser()
    parser.feed(_LINE_FEED_REFERENCE.sub(LINE_FEED, markup))
    # A tag or comment that never ends hides the rest, as in a browser. Some versions of Python
    # would rescan from each `<` in it, in quadratic time.
    if not parser.rawdata.startswith("<"):
        parser.close()
    return parser.open[0]


class _TreeParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Element("", {})]
        self._dropped: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.open[-1].tag == "head" and tag not in _IN_HEAD:
            self.open.pop()
        if tag in BLOCKS:
            self._close({"p", *HEADINGS} if tag in HEADINGS or tag == "p" else {"p"}, BLOCKS)
        if tag in _IMPLIED:
            self._close(*_IMPLIED[tag])
        element = Element(tag, {name: value or "" for name, value in attrs})
        self.open[-1].children.append(element)
        if tag == "img" and element.get("alt").strip():
            # The description stands for the picture.
            before = re.split(r"(?i)(?<=\s)alt\s*=", self.get_starttag_text() or "")[0]
            line = self.getpos()[0] + before.count("\n")
            element.children.append(TextNode(f" {element.get('alt')} ", line))
        if tag in _VOID:
            return
        if len(self.open) <= DEPTH_LIMIT or tag in ("script", "style"):
            self.open.append(element)
        else:
            self._dropped[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._dropped[tag]:
            self._dropped[tag] -= 1
        elif tag not in _VOID:
            # The stray end of an inline tag does not end the paragraph around it.
            fence = BLOCKS if tag in ("span", "b", "i", "em") else ()
            self._close(HEADINGS if tag in HEADINGS else {tag}, fence)

    def handle_data(self, data: str) -> None:
        if self.open[-1].tag == "head" and data.strip():
            self.open.pop()
        self.open[-1].children.append(TextNode(data, self.getpos()[0]))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        # Word writes `<![if ...]>`, and the base class raises on keywords that it does not know.
        return self.parse_bogus_comment(i)

    def _close(self, tags: Container[str], fence: Container[str]) -> None:
        for depth in range(len(self.open) - 1, 0, -1):
            if self.open[depth].tag in tags:
                del self.open[depth:]
                return
            if self.open[depth].tag in fence:
                return
