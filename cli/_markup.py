"""Turns a passage's Markdown or reStructuredText into styled lines for a terminal.

A passage is a fragment, often in a site generator's dialect, so what is not understood is shown as
text. A paragraph becomes one line, for the caller to wrap.
"""

import html
import re
from textwrap import dedent
from typing import Any

from pyromark import Markdown, Options
from rich.text import Text

from frameweave.stores.ingest.formats import format_of

from ._terminal import safe

CODE = "cyan"

_PARSER = Markdown(options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH)
_STYLES = {"Emphasis": "italic", "Strong": "bold", "Strikethrough": "strike", "Heading": "bold"}
_STYLES |= {"TableHead": "bold"}
_HIDDEN_HTML = re.compile(r"<!--.*?(?:-->|\Z)|</?[A-Za-z][^<>]*>", re.DOTALL)
# Any other tag in a sentence is more likely a type or a placeholder, as in Vec<T>.
_INLINE_TAG = re.compile(r"<!--|</?(?:a|b|br|code|em|i|img|kbd|small|span|strong|su[bp])\b")
_TEMPLATE_LINE = re.compile(r"\s*\{\{\s*[#<%].*\}\}\s*")
_ADMONITION = re.compile(r"(?m)^(?:!!!|\?\?\?\+?) (\w+).*\n((?:[ \t]*\n|    .*\n?)*)")
# A link whose target is defined elsewhere in the file, and MyST's roles.
_REFERENCE = re.compile(r"(?<![\w\]`])\[([^\[\]]+)\](?:<!--[^<>]*-->)?\[[^\[\]]*\]")
_ROLE = re.compile(r"(?:\{[\w:-]+\}|:[\w:+-]{1,40}:)`[~!]?([^`<]+?)(?:\s*<[^`<>]*>)?`")
_RST_LINK = re.compile(r"(?<!`)`([^`<]+?)(?:\s*<[^`<>]*>)?`__?")
_RST_INLINE = re.compile(r"``(.+?)``|`([^`]+)`|\*\*(\S.*?)\*\*|(?<!\w)\*(\w[^*]*)\*")
_RST_DIRECTIVE = re.compile(r"\.\. ([\w:-]+)::\s*(.*)", re.DOTALL)
_RST_OPTION = re.compile(r"(?m)^[ \t]+:[\w-]+:(?: .*)?$\n?")
_RST_CODE = ("code", "code-block", "sourcecode", "doctest", "testcode", "parsed-literal")
_RST_LAYOUT = re.compile(r">>> |\+[-=]{2}|={2,} +=|\| ")
_RST_ITEM = re.compile(r"\n\s*(?=[-*+] |(?:\d+|#)[.)] |:[\w ]+: )")


def render(text: str, source: str) -> list[Text]:
    """Return the lines of a passage from the file `source`, with control characters escaped."""
    text = safe(text).expandtabs(4)
    match format_of(source):
        case "markdown" | "notebook":
            lines = _MarkdownLines(text).lines
        case "rst":
            lines = _rst_lines(text)
        case _:
            lines = list(map(Text, text.split("\n")))
    return _tidy(lines) or list(map(Text, text.split("\n")))


def _tidy(lines: list[Text]) -> list[Text]:
    """Keep single blank lines, and only between others."""
    kept: list[Text] = []
    for line in lines:
        line.rstrip()
        if line.plain or (kept and kept[-1].plain):
            kept.append(line)
    return kept if not kept or kept[-1].plain else kept[:-1]


def _code_lines(code: str) -> list[Text]:
    return [Text(f"  {line}", CODE) for line in dedent(code).rstrip().split("\n")]


class _MarkdownLines:
    """Follows the parser's events. Rich's own renderer drops HTML, and pads every line."""

    def __init__(self, text: str) -> None:
        self.lines = [Text()]
        self._open: list[str] = []
        self._numbers: list[int | None] = []
        self._raw = ""
        text = _ADMONITION.sub(lambda m: f"**{m[1].capitalize()}:** {dedent(m[2]).lstrip()}", text)
        # The odd pieces are fenced code, where brackets are not links.
        pieces = _ROLE.sub(r"`\1`", text).split("```")
        pieces[::2] = [_REFERENCE.sub(r"\1", piece) for piece in pieces[::2]]
        for event in _PARSER.events("```".join(pieces)):
            self._take(*_named(event))

    def _take(self, kind: str, value: Any) -> None:
        if kind == "Start":
            self._start(*_named(value))
        elif kind == "End":
            self._end(self._open.pop())
        elif self._open[-1:] in (["CodeBlock"], ["HtmlBlock"]):
            self._raw += value
        elif kind in ("Text", "Code") or (kind == "InlineHtml" and not _INLINE_TAG.match(value)):
            styles = [_STYLES[tag] for tag in self._open if tag in _STYLES]
            # An entity such as &#27; has become a character only now.
            self.lines[-1].append(safe(value), " ".join(styles + [CODE] * (kind == "Code")))
        elif kind == "SoftBreak":
            self.lines[-1].append(" ")
        elif kind == "HardBreak":
            self.lines.append(Text())

    def _start(self, tag: str, detail: Any) -> None:
        self._open.append(tag)
        if tag == "List":
            self._numbers.append(detail)
        elif tag == "Item":
            number = self._numbers[-1]
            self._numbers[-1] = None if number is None else number + 1
            marker = "- " if number is None else f"{number}. "
            self._new_line().append("  " * (len(self._numbers) - 1) + marker)
        elif tag == "TableCell" and self.lines[-1].plain:
            self.lines[-1].append(" | ", "dim")

    def _end(self, tag: str) -> None:
        raw, self._raw = self._raw, ""
        if tag == "CodeBlock":
            self._new_line()
            shown = (line for line in _code_lines(raw) if not _TEMPLATE_LINE.fullmatch(line.plain))
            self.lines[-1:] = [*shown, Text()]
        elif tag == "HtmlBlock":
            self.lines[-1].append(safe(" ".join(html.unescape(_HIDDEN_HTML.sub(" ", raw)).split())))
        elif tag == "List":
            self._numbers.pop()
        if tag in ("Paragraph", "TableHead", "TableRow") or not self._open:
            self._new_line()
        if not self._open:
            self.lines.append(Text())

    def _new_line(self) -> Text:
        if self.lines[-1].plain:
            self.lines.append(Text())
        return self.lines[-1]


def _named(item: Any) -> tuple[str, Any]:
    """The parser gives a bare name, or a mapping of one name to its detail."""
    return (item, None) if isinstance(item, str) else next(iter(item.items()))


def _rst_lines(text: str) -> list[Text]:
    lines: list[Text] = []
    code_beyond: int | None = None
    for block in re.split(r"\n(?:[ ]*\n)+", text):
        body = block.lstrip()
        indent = len(block) - len(body)
        if code_beyond is not None and indent > code_beyond:
            lines += (Text(line[code_beyond:], CODE) for line in block.split("\n"))
        elif _RST_LAYOUT.match(body):
            lines += _code_lines(block)
        else:
            prose, opens_code = _rst_prose(body)
            code_beyond = indent if opens_code else None
            lines += map(_rst_inline, _RST_ITEM.split(prose))
        lines.append(Text())
    return lines


def _rst_prose(block: str) -> tuple[str, bool]:
    """The words of a block, and whether what is indented under it is code."""
    if directive := _RST_DIRECTIVE.match(_RST_OPTION.sub("", block)):
        name, rest = directive.groups()
        return ("", True) if name in _RST_CODE else (f"**{name.capitalize()}:** {rest}", False)
    if block.startswith(".. ") and not block.startswith(".. ["):
        return "", False
    return (block[:-1].removesuffix(" :"), True) if block.endswith("::") else (block, False)


def _rst_inline(text: str) -> Text:
    text = _RST_LINK.sub(r"\1", _ROLE.sub(r"``\1``", " ".join(text.split())))
    line = Text()
    styles = ("", CODE, CODE, "bold", "italic")
    for index, piece in enumerate(_RST_INLINE.split(text)):
        line.append(piece or "", styles[index % len(styles)])
    return line
