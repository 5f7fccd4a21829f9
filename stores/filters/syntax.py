"""DSL text to a tree of calls and values. Importing this loads Lark, so it is imported late."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken
from msgspec import Struct

from .algebra import too_deep
from .arguments import MAX_DEPTH, brief
from .errors import FilterErrorLayer, FilterParseError

# Operators, then a condition, then the lists and objects in a predicate's arguments.
_MAX_BRACKETS = MAX_DEPTH + 1 + MAX_DEPTH
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TERMINALS = {
    "NAME": "a name",
    "STRING": "quoted text",
    "NUMBER": "a number",
    "LPAR": "'('",
    "LSQB": "'['",
    "LBRACE": "'{'",
    "EQUAL": "'='",
    "COLON": "':'",
    "COMMA": "','",
    "RPAR": "')'",
    "RSQB": "']'",
    "RBRACE": "'}'",
    "$END": "the end",
}
_QUOTE_IT = 'Put text and dates in double quotes, as in text("a b") or start="1975-01-01".'
_COMBINE = "Combine filters with and(a, b), or(a, b) and not(a)."
# Syntax borrowed from other query languages, recognised by the text where parsing stops.
_COMMON_MISTAKES = (
    (r"(?i)(and|or|not)\b|[&|~]|!(?!=)", _COMBINE),
    (r"[<>=]|!=", 'Write a comparison like field("year", gte=1975) or field("status", ne="x").'),
    (r"[`\u2018\u2019\u201c\u201d]", 'Use straight double quotes: ".'),
)


class SyntaxNode(Struct, frozen=True):
    """A piece of the text. `value` is a call's name, a scalar's text, or a pair's key or None."""

    kind: Literal["call", "list", "object", "pair", "STRING", "NUMBER", "NAME"]
    span: tuple[int, int]
    value: Any = None
    children: tuple["SyntaxNode", ...] = ()


def _span(part: Token | SyntaxNode) -> tuple[int, int]:
    return part.span if isinstance(part, SyntaxNode) else (part.start_pos or 0, part.end_pos or 0)


def _node(kind: Any, parts: list[Any], value: object = None) -> SyntaxNode:
    children = tuple(part for part in parts if isinstance(part, SyntaxNode))
    return SyntaxNode(kind, (_span(parts[0])[0], _span(parts[-1])[1]), value, children)


class _NodeBuilder(Transformer[Token, SyntaxNode]):
    def scalar(self, parts: list[Any]) -> SyntaxNode:
        return _node(parts[0].type, parts, str(parts[0]))

    def call(self, parts: list[Any]) -> SyntaxNode:
        return _node("call", parts, str(parts[0]))

    def argument(self, parts: list[Any]) -> SyntaxNode:
        return _node("pair", parts, self.scalar(parts[:1]) if len(parts) > 1 else None)

    entry = argument

    def object(self, parts: list[Any]) -> SyntaxNode:
        return _node("object", parts)

    def list(self, parts: list[Any]) -> SyntaxNode:
        return _node("list", parts)


@cache
def _lark() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    builder = _NodeBuilder()
    return Lark(grammar, parser="lalr", lexer="basic", keep_all_tokens=True, transformer=builder)


def read_syntax(text: str) -> SyntaxNode:
    """Parse text into a syntax tree, or raise `FilterParseError`.

    Tokens are fed one at a time, so deep nesting is rejected as soon as it passes the limit.
    """
    parser: Any = _lark().parse_interactive(text)  # Lark leaves its methods untyped
    unclosed: list[str] = []
    try:
        for token in parser.iter_parse():
            if token in _CLOSERS:
                unclosed.append(_CLOSERS[token])
                if len(unclosed) > _MAX_BRACKETS:
                    raise FilterParseError.at(text, _span(token), too_deep().rule)
            elif unclosed and token == unclosed[-1]:
                unclosed.pop()
        root: SyntaxNode = parser.feed_eof()
        return root
    except UnexpectedCharacters as error:
        span = error.pos_in_stream or 0, (error.pos_in_stream or 0) + 1
        raise _unexpected(text, span, parser.accepts(), unclosed) from error
    except UnexpectedToken as error:
        end = len(text.rstrip())
        span = (end, end) if error.token.type == "$END" else _span(error.token)
        raise _unexpected(text, span, parser.accepts(), unclosed) from error


def _unexpected(
    text: str, span: tuple[int, int], accepted: set[str], unclosed: list[str]
) -> FilterParseError:
    found = text[slice(*span)]
    expected = tuple(words for name, words in _TERMINALS.items() if name in accepted)
    fix: str | None
    if not text.strip():
        rule, fix = "the filter is empty", 'Write one such as text("words"), or leave it out.'
    elif not found:
        rule = "the filter ends too soon"
        closers = "".join(reversed(unclosed))
        fix = f"Add {closers!r}." if closers and "COMMA" in accepted else None
    elif found in "\"'":
        rule, fix = "this quote is never closed", f"Add {found} where the text ends."
    else:
        rule, fix = f"unexpected {brief(found)}", _repair(text, span, accepted)
    layer = FilterErrorLayer.SYNTAX
    return FilterParseError.at(text, span, rule, layer=layer, expected=expected, fix=fix)


def _repair(text: str, span: tuple[int, int], accepted: set[str]) -> str | None:
    before, found, rest = text[: span[0]].rstrip(), text[slice(*span)], text[span[0] :]
    for pattern, fix in _COMMON_MISTAKES:
        if re.match(pattern, rest):
            return fix
    if re.search(r"(?i)\bnot$", before):
        return _COMBINE
    if found == ":" and "EQUAL" in accepted:
        return "Write name=value, with '='."
    if found in ")]}," and "$END" in accepted:
        return _COMBINE if found == "," else f"Remove this {found!r}."
    if re.match(r"\w+\s*[(=]", rest):
        return _COMBINE if "$END" in accepted else "Put a comma before it."
    if before[-1:].isalnum() and found not in "()[]{},=":
        return _QUOTE_IT
    return None


def read_string(text: str, node: SyntaxNode) -> str:
    """Unquote a string node, with JSON's escapes and escaped single quotes.

    Raises `FilterParseError` for an unknown escape.
    """
    swaps = {"\\'": "'", '"': '\\"'}
    body = re.sub(r'(?s)\\.|"', lambda found: swaps.get(found[0], found[0]), node.value[1:-1])
    try:
        return str(json.loads(f'"{body}"', strict=False))
    except json.JSONDecodeError as error:
        rule, fix = "this text has an unknown escape", r"Write a backslash as \\."
        layer = FilterErrorLayer.SYNTAX
        raise FilterParseError.at(text, node.span, rule, layer=layer, fix=fix) from error
