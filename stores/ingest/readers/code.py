"""Source code, with a section for each top-level definition.

Pygments tells code from strings and comments, and indentation then shows where a statement ends.
That takes no grammar, so it holds for any language, and for code that does not compile.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String

from frameweave.frames import InputError

from ..decoding import decode
from ..formats import LANGUAGES
from ..structure.outline import DEFINITION_LEVEL, Block, Heading, Outline, paragraphs
from ..structure.splitting import PASSAGE_LIMIT

MINIFIED_LINE = 500
"""Code whose lines are longer than this on average was written by a program."""

_MAX_NESTING = 4
_IN_STRING = "\0"
# Lines in the margin that begin no statement: brackets, closing words and labels.
_CONTINUES = re.compile(r"[\0)\]{}>]|(?:end|where|fi|done|esac)\b(?! *=)|(?!try:)\w+:\s*$")
# Decorators and attributes, or the return type that C puts on a line of its own.
_LEADS_IN = re.compile(r"[@\[]|template\b|(?!end\b)[\w :*&<>,]+(?<!:)$")
_CLOSES = re.compile(r"\};?|end")
_MODIFIERS = r"(?:(?:@?\w+|pub\([\w ]+\)) +){0,5}?"
_TYPE = re.compile(
    _MODIFIERS + r"(?:enum class|class|struct|enum|union|interface|trait|type|record|object|module"
    r"|mod|namespace|protocol|extension|defmodule) +([\w.:$]+)(?![\w.:$]| *\*| +\w+ *[(=;\[])"
)
_IMPL = re.compile(r"(?:unsafe )?impl\b(?:<.*?>+ )? *([^{]+?) *(?:\{|where\b|$)")
_FUNCTION = re.compile(
    _MODIFIERS + r"(?:defp?|fn|fun|func|function\*?|sub|macro_rules!) +"
    r"(?:\([^()]*\) *|<[^<>]*> *)?([\w.:$?!-]*[\w$?!])"
)
_ASSIGNED = re.compile(
    r"(?:export )?(?:(?:const|let|var) )?([\w.$]+)(?:: [^=]+)? *(?:=|<-) *(?:async )?"
    r"(?:function\b|\w+ *=>|(<[^<>]*>)?(?P<bracket>\())"
)
_CALL = re.compile(r"(?:[\w:<>\[\],.?]+[ *&]+){0,8}([\w:~$#-]+) *\(")
_CONTROL = re.compile(r"(?:if|elif|else|for|foreach|while|with|switch|match|try|catch|return)\b")
_BODY_OPENS = re.compile(r"[^;=(){}]*\{|\s*:[^;]*\{")


def read(data: bytes, encoding: str | None, name: str) -> Outline:
    """The outline of the source file called `name`. Its passages are the file's own lines.

    Raises `InputError` if `data` is not text, or is minified.
    """
    warnings: list[str] = []
    text = decode(data, encoding, warnings.append)
    lines, path = text.split("\n"), PurePath(name)
    if len(text) > max(MINIFIED_LINE * len(lines), PASSAGE_LIMIT):
        raise InputError("it is minified or generated: its lines are very long")
    code = _without_prose(text, _lexer(LANGUAGES[path.suffix.lower()])).split("\n")
    parts = list(_Source(lines, code).parts(0, len(lines), 0))
    return Outline(lines=lines, parts=parts, title=path.name if parts else "", warnings=warnings)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False, ensurenl=False)


def _without_prose(text: str, lexer: Lexer) -> str:
    """`text` with comments blanked out and strings filled in, line for line."""
    pieces = []
    kind: Any
    for kind, piece in lexer.get_tokens(text):
        if kind in Comment or kind in String:
            # Rust's lexer takes documentation comments for strings, as Python's are.
            is_comment = kind in Comment or (kind in String.Doc and piece.startswith("/"))
            filler = " " if is_comment else _IN_STRING
            piece = "\n".join(filler * len(line) for line in piece.split("\n"))
        pieces.append(piece)
    return "".join(pieces)


class _Source:
    """A file's `lines`, and beside each one only its `code`."""

    def __init__(self, lines: Sequence[str], code: Sequence[str]) -> None:
        self._lines = lines
        self._code = code

    def parts(self, start: int, stop: int, depth: int) -> Iterator[Heading | Block]:
        """Sections for the outermost definitions in these lines, and blocks for the rest."""
        done = start
        for first, following in pairwise([*self._statements(start, stop), stop]):
            end = self._end(first, following)
            title, has_members = _name(self._code[first:end])
            if not title:
                continue
            top = self._top(first, done)
            yield from paragraphs(self._lines, done, top)
            yield Heading(top, top, DEFINITION_LEVEL + depth, title, end)
            long = sum(len(line) + 1 for line in self._lines[top:end]) > PASSAGE_LIMIT
            if has_members and long and depth < _MAX_NESTING:
                # It takes several passages anyway, so let each method have its own.
                yield Block(top, first + 1)
                # The closing bracket is no part of the last method.
                closed = _CLOSES.fullmatch(self._lines[end - 1].strip()) is not None
                yield from self.parts(first + 1, max(end - closed, first + 1), depth + 1)
            else:
                yield Block(top, end)
            done = end
        yield from paragraphs(self._lines, done, stop)

    def _indent(self, index: int) -> int:
        return len(self._code[index]) - len(self._code[index].lstrip())

    def _statements(self, start: int, stop: int) -> list[int]:
        """The lines on which the least indented statements begin."""
        indents = {
            index: self._indent(index)
            for index, line in enumerate(self._code[start:stop], start)
            if (text := line.lstrip()) and not _CONTINUES.match(text)
        }
        least = min(indents.values(), default=0)
        return [index for index, indent in indents.items() if indent == least]

    def _end(self, first: int, following: int) -> int:
        """Where a statement stops: before the blank lines and comments that precede the next."""
        return next(n for n in range(following, first, -1) if self._code[n - 1].strip())

    def _top(self, first: int, floor: int) -> int:
        """The first line of the comments and decorators that stand right above a definition."""
        indent, top = self._indent(first), first
        for index in range(first - 1, floor - 1, -1):
            if not self._lines[index].strip():
                break
            line = self._code[index][indent:].rstrip()
            if line[:1].isspace() or line.startswith((")", "}", "]", _IN_STRING)):
                continue  # The inside of a decorator's arguments, if one turns up above.
            if line and not _LEADS_IN.match(line):
                break
            if line or top == index + 1:
                top = index
        return top


def _name(statement: Sequence[str]) -> tuple[str, bool]:
    """The title of what a statement defines, if anything, and whether that can have members."""
    line = statement[0].strip()[:300]
    if len(statement) == 1 and line.endswith(";") and "{" not in line and "=" not in line:
        return "", False  # It only declares what is defined elsewhere.
    if found := _FUNCTION.match(line):
        return f"{found[1]}()", False
    if (found := _ASSIGNED.match(line)) and (not found["bracket"] or _is_arrow(statement)):
        return f"{found[1]}()", False
    if _CONTROL.match(line) or line.startswith(("import ", "from ", "use ", "using ")):
        return "", False
    if found := _TYPE.match(line) or _IMPL.match(line):
        return found[1].rstrip(":"), True
    if (found := _CALL.match(line)) and _BODY_OPENS.match(_after_brackets(statement)):
        return f"{found[1]}()", False
    return "", False


def _is_arrow(statement: Sequence[str]) -> bool:
    return "=>" in _after_brackets(statement).partition("\n")[0]


def _after_brackets(statement: Sequence[str]) -> str:
    """The code just after the statement's first pair of round brackets."""
    text, depth = "\n".join(statement), 0
    for bracket in re.finditer(r"[()]", text):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return text[bracket.end() : bracket.end() + 300]
    return ""
