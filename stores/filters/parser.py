"""DSL text to a filter."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .algebra import Filter, and_filters, not_filter, or_filters, too_deep
from .arguments import MAX_DEPTH, ArgumentError, brief, read_number
from .errors import FilterParseError
from .forms import FORMS, OPERATORS, build, find_name
from .printer import quote
from .syntax import SyntaxNode, read_string, read_syntax

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_NAMES = (*OPERATORS, *FORMS)


def read_dsl(text: str) -> Filter:
    """Parse DSL text of a checked length. Raises `FilterParseError`."""
    return _DslReader(text).filter(read_syntax(text), 0)


class _DslReader:
    """Turns syntax nodes into filters. It keeps the text so that errors can point into it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def filter(self, node: SyntaxNode, depth: int) -> Filter:
        if node.kind != "call":
            raise self._not_a_call(node)
        start = node.span[0]
        with self._errors_at((start, start + len(node.value))):
            if depth > MAX_DEPTH:
                raise too_deep()
            name = find_name(node.value, _NAMES, "a kind of filter")
            if name in OPERATORS:
                return self._operator(name, node, depth)
        return self._condition(name, node)

    def _operator(self, name: str, node: SyntaxNode, depth: int) -> Filter:
        operands: list[SyntaxNode] = []
        for pair in node.children:
            if pair.value is not None:
                rule = f"{name} takes filters, not named arguments"
                hint = 'To compare metadata, write field("status", eq="Final").'
                raise FilterParseError.at(self.text, pair.span, rule, fix=hint)
            (operand,) = pair.children
            operands += operand.children if operand.kind == "list" else (operand,)
        operands = [operand for operand in operands if not _is_null(operand)]
        if name == "not" and len(operands) != 1:
            fix = "To rule out several, write not(or(a, b))." if operands else None
            raise ArgumentError(None, "not takes exactly one filter", fix)
        filters = [self.filter(operand, depth + 1) for operand in operands]
        if name == "not":
            return not_filter(filters[0])
        return and_filters(filters) if name == "and" else or_filters(filters)

    def _condition(self, name: str, node: SyntaxNode) -> Filter:
        pairs = node.children
        if len(pairs) == 1 and pairs[0].value is None and pairs[0].children[0].kind == "object":
            pairs = pairs[0].children[0].children
        keys = [self._key(name, pair, position) for position, pair in enumerate(pairs)]
        values = [self._value(pair.children[0]) for pair in pairs]
        try:
            return build(name, zip(keys, values, strict=True))
        except ArgumentError as error:
            at_fault = dict(zip(keys, pairs, strict=True)).get(error.argument or "", node)
            raise self._error(at_fault.span, error) from error

    def _key(self, name: str, pair: SyntaxNode, position: int) -> str:
        form = FORMS[name]
        if pair.value is not None:
            word = self._word(pair.value)
            with self._errors_at(pair.value.span):
                find_name(word, form.arguments, f"an argument of {name}")
            return word
        if position < form.positional:
            return form.arguments[position]
        names = form.arguments[form.positional :]
        rule = "this argument needs a name" if names else f"{name} takes no more arguments"
        fix = f"Write {names[0]}= or another of these names before it." if names else None
        raise FilterParseError.at(self.text, pair.span, rule, expected=names or None, fix=fix)

    def _word(self, node: SyntaxNode) -> str:
        return read_string(self.text, node) if node.kind == "STRING" else str(node.value)

    def _value(self, node: SyntaxNode) -> Any:
        match node.kind:
            case "call":
                return self.filter(node, 0)
            case "list":
                return [self._value(item) for item in node.children]
            case "object":
                return self._object(node)
            case "STRING":
                return read_string(self.text, node)
            case "NUMBER":
                return read_number(node.value)
        if node.value.lower() in _WORDS:
            return _WORDS[node.value.lower()]
        rule = f"{brief(node.value)} needs quotes"
        raise FilterParseError.at(self.text, node.span, rule, fix=f"Write {_short(node.value)}.")

    def _object(self, node: SyntaxNode) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for pair in node.children:
            if (key := self._word(pair.value)) in entries:
                raise FilterParseError.at(self.text, pair.span, f"{brief(key)} is given twice")
            entries[key] = self._value(pair.children[0])
        return entries

    def _not_a_call(self, node: SyntaxNode) -> FilterParseError:
        fix = None
        if node.kind in ("STRING", "NAME"):
            fix = f"To look for these words, write text({_short(self._word(node))})."
        rule = "expected a filter, which is a name and arguments in brackets"
        return FilterParseError.at(self.text, node.span, rule, expected=_NAMES, fix=fix)

    @contextmanager
    def _errors_at(self, span: tuple[int, int]) -> Iterator[None]:
        try:
            yield
        except ArgumentError as error:
            raise self._error(span, error) from error

    def _error(self, span: tuple[int, int], error: ArgumentError) -> FilterParseError:
        return FilterParseError.at(
            self.text, span, error.rule, expected=error.expected, fix=error.fix
        )


def _is_null(node: SyntaxNode) -> bool:
    return node.kind == "NAME" and _WORDS.get(node.value.lower(), True) is None


def _short(word: str) -> str:
    return quote(word if len(word) <= 60 else "...")
