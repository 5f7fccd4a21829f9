"""reStructuredText, Sphinx's included. Docutils finds the sections, and runs no directive."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser, states

from ..decoding import decode
from ..structure.outline import (
    DEFINITION_LEVEL,
    Block,
    Heading,
    Outline,
    definition_title,
    end_of_indent,
    indent_of,
    paragraphs,
)
from .headers import mail_headers
from .rst_tables import find_tables

# Python ends a line at each of these, and editors do not.
_OTHER_LINE_BREAKS = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")
# Where a field list that dates the document may start.
_OPENING_LINES = 40
# An underline, or the border of a simple table, inside which an underline makes no title.
_RULED = re.compile(r"([^\w\s])\1*\s*|=[= ]*")
_DIRECTIVE = re.compile(r"\.\.[^\S\n]+(?:\||[\w:.+-]+[^\S\n]?::)")
_HIDDEN = re.compile(
    r"\.\.(?: +(?:_|(?:index|toctree|contents|highlight|currentmodule|meta|sectnum) ?::)"
    r"|(?! +(?:[\[|]|[\w:.+-]+ ?::))(?: |$))"
    r"|([^\w\s])\1{3,}\s*\Z"
)
_DEFINITION = re.compile(
    r"( *)\.\. +(?:\w+:)?(?:(?:auto|class|static|abstract|coroutine)?(?:function|method|class)"
    r"|attribute|property|data|exception|decorator|macro|member|struct|type|var|enum"
    r"|option|cmdoption|envvar|confval|setting|describe|object):: +(\S.*)"
)
_VERBATIM = re.compile(
    r" *(?:\.\. +(?:code|code-block|sourcecode|doctest|raw|math)::.*|(?!\.\. )(?=\S).*::"
    r"|\.\. (?! *(?:[\[|_]|[\w:.+-]+ ?::)).*)"
)
_INLINE = re.compile(
    r"``(?P<literal>.+?)``|(?::(?P<role>[\w:.+-]{1,40}):)?`(?P<text>[^`]+)`(?P<link>_?)_?"
    r"|(?<![\w\\])\*\*?(?P<stressed>[^*\s][^*]*)\*\*?|\\(?P<escaped>.)"
)
_META_FIELD = re.compile(r" +:(description|keywords)(?: [^:]*)?: +(.+)")
_TITLED = re.compile(r"(.*?)\s*<([^<>]+)>", re.DOTALL)
_TARGET = re.compile(r"^ *(?:\.\. _[^:\n]+:|__) +(\S+) *$", re.MULTILINE)


class _NoInline(states.Inliner):
    """Passages are the source's own lines, so parsing inside paragraphs would be wasted."""

    def init_customizations(self, settings: Any) -> None:
        pass

    def adjust_uri(self, uri: str) -> str:
        return uri

    def parse(self, text: str, *context: Any) -> Any:
        return [nodes.Text(text)], []


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a reStructuredText file. Raises `InputError` if `data` is not text."""
    warnings: list[str] = []
    lines = _OTHER_LINE_BREAKS.sub(" ", decode(data, encoding, warnings.append)).split("\n")
    tree = _parse(lines)
    prose = _without_verbatim(lines)
    parts: list[Heading | Block] = []
    done = 0
    for heading in _headings(tree, lines, 1):
        parts += [*_body(lines, prose, done, heading.start), heading]
        done = heading.stop
    parts += _body(lines, prose, done, len(lines))
    return Outline(
        lines=lines,
        parts=parts,
        tables=list(find_tables(prose)),
        links=list(_links("\n".join(prose))),
        fields=dict(_meta_fields(prose)) | (mail_headers(lines) or _opening_fields(tree)),
        warnings=warnings,
    )


@cache
def _settings() -> Any:
    settings = frontend.get_default_settings(Parser)
    settings.report_level = settings.halt_level = 5
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.line_length_limit = 1 << 30
    return settings


def _parse(lines: Sequence[str]) -> nodes.document:
    # Directives are made comments, wherever they stand. So `include`, `raw` and whatever the host
    # has registered are never run, and an unknown one is no error.
    text = _DIRECTIVE.sub(
        lambda match: "..".ljust(len(match[0]) - 1) + ";", "\n".join(_skeleton(lines))
    )
    tree = utils.new_document("", _settings())
    Parser(inliner=_NoInline()).parse(text, tree)
    return tree


def _skeleton(lines: Sequence[str]) -> list[str]:
    """`lines` without paragraphs that cannot affect a title, which are most of the parsing time."""
    kept = list(lines)
    after_kept = False
    for start, stop in paragraphs(lines, 0, len(lines)):
        keep = start <= _OPENING_LINES or any(map(_RULED.fullmatch, lines[start:stop]))
        if not keep:
            # One word replaces the dropped paragraphs, to end the construct before them.
            kept[start:stop] = ["text" * after_kept] + [""] * (stop - start - 1)
        after_kept = keep
    return kept


def _headings(parent: nodes.Element, lines: Sequence[str], level: int) -> Iterator[Heading]:
    for section in parent.children:
        if isinstance(section, nodes.section):
            # The line that docutils gives is the underline's.
            stop = section.children[0].line or 0
            overlined = stop > 2 and lines[stop - 3].rstrip() == lines[stop - 1].rstrip()
            overlined &= stop == 3 or not lines[stop - 4].strip() or lines[stop - 4][0] in ". "
            yield Heading(stop - 2 - overlined, stop, level, _plain(lines[stop - 2]))
            yield from _headings(section, lines, level + 1)


def _body(
    lines: Sequence[str], prose: Sequence[str], start: int, stop: int
) -> Iterator[Heading | Block]:
    """A paragraph and what is indented under it is a block. Each API definition is a section."""
    blocks: list[Block] = []
    margins: list[int] = []
    for paragraph in paragraphs(lines, start, stop):
        for block in _split_at_markup(lines, paragraph):
            indent = indent_of(lines[block.start])
            outer = len(margins)
            margins = [margin for margin in margins if margin < indent]
            if definition := _DEFINITION.match(prose[block.start]):
                yield from _visible_blocks(lines, blocks)
                until = end_of_indent(lines, block.stop, stop, indent)
                title = definition_title(definition[2])
                yield Heading(block.start, block.start, DEFINITION_LEVEL + indent, title, until)
                blocks = [block]
                margins.append(indent)
            elif blocks and len(margins) == outer and indent > indent_of(lines[blocks[-1].start]):
                blocks[-1] = Block(blocks[-1].start, block.stop)
            else:
                blocks.append(block)
    yield from _visible_blocks(lines, blocks)


def _split_at_markup(lines: Sequence[str], paragraph: Block) -> Iterator[Block]:
    """Labels and directives may follow one another with no blank line between."""
    start = paragraph.start
    for index in range(start + 1, paragraph.stop):
        if _HIDDEN.match(lines[start]) and lines[start][:2] == ".." and not indent_of(lines[index]):
            yield Block(start, index)
            start = index
    yield Block(start, paragraph.stop)


def _visible_blocks(lines: Sequence[str], blocks: list[Block]) -> Iterator[Block]:
    """Leave out comments, labels, rules and navigation."""
    for block in blocks:
        hidden = _HIDDEN.match(lines[block.start])
        if not hidden or (hidden[1] and block.stop - block.start > 1):
            yield block


def _without_verbatim(lines: Sequence[str]) -> list[str]:
    """`lines` with code and comments blanked, so that markup inside them is not interpreted."""
    prose = list(lines)
    index = 0
    while index < len(lines):
        line = lines[index].rstrip()
        index += 1
        if ("::" in line or ".. " in line) and _VERBATIM.fullmatch(line):
            stop = end_of_indent(lines, index, len(lines), indent_of(line))
            start = index - line.lstrip().startswith(".. ")
            prose[start:stop] = [""] * (stop - start)
            index = stop
    return prose


def _meta_fields(prose: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The description and keywords of `.. meta::`."""
    done = 0
    for index, line in enumerate(prose):
        if index >= done and line.startswith(".. meta::"):
            done = end_of_indent(prose, index + 1, len(prose), 0)
            for field in re.split(r"\n(?= +:)", "\n".join(prose[index:done])):
                if match := _META_FIELD.match(" " + " ".join(field.split())):
                    yield match[1], match[2]


def _plain(markup: str) -> str:
    def shown(match: re.Match[str]) -> str:
        if match["text"] is None:
            return match["literal"] or match["stressed"] or match["escaped"].strip()
        titled = _TITLED.fullmatch(match["text"])
        if titled and titled[1]:
            return titled[1]
        prefix = f"{match['role'].upper()} " if match["role"] in ("pep", "rfc") else ""
        return prefix + match["text"].lstrip("~!")

    return " ".join(_INLINE.sub(shown, markup).split())


def _links(prose: str) -> Iterator[str]:
    yield from _TARGET.findall(prose)
    for paragraph in prose.split("\n\n"):
        for match in _INLINE.finditer(" ".join(paragraph.split())) if "`" in paragraph else ():
            titled = _TITLED.fullmatch(match["text"] or "")
            target = titled[2] if titled else match["text"]
            role = (match["role"] or "").lower()
            if role in ("doc", "download") or (titled and match["link"]):
                yield target
            elif role in ("pep", "ref"):
                yield f"{role}:{target.lower()}"


def _opening_fields(parent: nodes.Element) -> dict[str, str]:
    """The field list, such as `:Date: 2024-01-31`, that comes before any text."""
    for node in parent.children:
        if isinstance(node, nodes.field_list):
            pairs = ([part.astext() for part in field.children] for field in node.children)
            return {name.lower(): " ".join(body.split()) for name, body in pairs}
        if isinstance(node, nodes.section):
            return _opening_fields(node)
        if not isinstance(node, nodes.PreBibliographic | nodes.title):
            break
    return {}
