"""Markdown: CommonMark with tables, and front matter in YAML or TOML."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..decoding import decode
from ..structure.outline import Block, Heading, Outline
from .headers import front_matter, mail_headers

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TAG = re.compile(r"<[^<>]*>")
_HREF = re.compile(r"""<a\s[^<>]*?href\s*=\s*["']([^"'<>]+)""", re.IGNORECASE)
_HTML_HEADING = re.compile(r"\s*<h([1-6])\b[^<>]*>(.*)</h\1>\s*", re.IGNORECASE | re.DOTALL)
_ANCHORS = re.compile(r"(?:<a [^<>]*></a>\s*)+")
_HAS_ALT_TEXT = re.compile(r"""\salt=["']\w""")
_HEADING_ID = re.compile(r" ?\{[:#][^{}]*\}$")


@cache
def _parser(*, inline: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    # Inline parsing is most of the cost, and only headings and links need it.
    return parser if inline else parser.disable("inline")


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a Markdown file. Raises `InputError` if `data` is not text."""
    warnings: list[str] = []
    lines = decode(data, encoding, warnings.append).split("\n")
    fields, body = front_matter(lines)
    references: dict[str, Any] = {}
    # A no-break space after `#` is a common typo, and its author meant a heading.
    text = "\n" * body + "\n".join(lines[body:]).replace("\u00a0", " ")
    tokens = _parser(inline=False).parse(text, references)
    return Outline(
        lines=lines,
        parts=list(_parts(tokens, references)),
        links=list(_links(tokens, references)),
        fields=fields or mail_headers(lines),
        warnings=warnings,
    )


def _parts(tokens: Sequence[Token], references: dict[str, Any]) -> Iterator[Heading | Block]:
    for index, token in enumerate(tokens):
        if token.level or token.map is None or token.type == "hr":
            continue
        start, stop = token.map
        if token.type == "heading_open":
            title = _plain(tokens[index + 1].content, references)
            yield Heading(start, stop, int(token.tag[1]), _HEADING_ID.sub("", title))
        elif token.type == "paragraph_open" and _ANCHORS.fullmatch(tokens[index + 1].content):
            continue
        elif token.type != "html_block":
            yield Block(start, stop)
        elif (shown := _visible_text(token.content)) or _HAS_ALT_TEXT.search(token.content):
            match = _HTML_HEADING.fullmatch(token.content)
            yield (
                Heading(start, stop, int(match[1]), shown)
                if match and shown
                else Block(start, stop)
            )


def _visible_text(markup: str) -> str:
    """The text of an HTML fragment, without tags and comments."""
    return " ".join(html.unescape(_TAG.sub("", _COMMENT.sub("", markup))).split())


def _inline(content: str, references: dict[str, Any]) -> list[Token]:
    return _parser(inline=True).parseInline(content, references)[0].children or []


def _plain(content: str, references: dict[str, Any]) -> str:
    words = (
        " " if token.type.endswith("break") else token.content
        for token in _inline(content, references)
        if token.type != "html_inline"
    )
    return " ".join("".join(words).split())


def _links(tokens: Sequence[Token], references: dict[str, Any]) -> Iterator[str]:
    for token in tokens:
        if token.type == "html_block":
            yield from map(html.unescape, _HREF.findall(_COMMENT.sub("", token.content)))
        elif token.type == "inline" and ("[" in token.content or "href" in token.content):
            for child in _inline(token.content, references):
                if child.type == "link_open":
                    yield str(child.attrs["href"])
                elif child.type == "html_inline" and not child.content.startswith("<!--"):
                    yield from map(html.unescape, _HREF.findall(child.content))
