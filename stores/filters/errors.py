"""What is wrong with a filter's text, in a form that a person or a model can act on."""

from enum import StrEnum
from typing import Self

from msgspec import Struct

from frameweave.frames import InputError

_CONTEXT = 60
"""Characters shown on either side of a mistake, and the most of it that is underlined."""


class FilterErrorLayer(StrEnum):
    """`SYNTAX`: the text cannot be parsed. `SEMANTIC`: it parses, but is not a valid filter."""

    SYNTAX = "syntax"
    SEMANTIC = "semantic"


class ErrorLocation(Struct, frozen=True):
    """Where a mistake starts, counting lines and characters from 1, and how long it is."""

    line: int
    column: int
    length: int


class FilterParseError(InputError):
    """DSL text or JSON is not a valid filter. `str(error)` is the same as `error.format()`.

    Attributes:
        layer: whether the syntax or the meaning is wrong.
        location: where in the text. None for a mistake in decoded JSON, which has a `path`.
        expected: what would have been valid there, if that can be listed.
        you_wrote: the offending text. None at the end of the text.
        rule: the rule that was broken.
        fix: a repair, if one is known.
        path: where in the JSON, such as `$.filters[1].limit`.
        source: the text that was read.
    """

    def __init__(
        self,
        rule: str,
        *,
        layer: FilterErrorLayer = FilterErrorLayer.SEMANTIC,
        location: ErrorLocation | None = None,
        expected: tuple[str, ...] | None = None,
        you_wrote: str | None = None,
        fix: str | None = None,
        path: str | None = None,
        source: str | None = None,
    ) -> None:
        super().__init__(rule)
        self.rule = rule
        self.layer = layer
        self.location = location
        self.expected = expected
        self.you_wrote = you_wrote
        self.fix = fix
        self.path = path
        self.source = source

    @classmethod
    def at(
        cls,
        source: str,
        span: tuple[int, int],
        rule: str,
        *,
        layer: FilterErrorLayer = FilterErrorLayer.SEMANTIC,
        expected: tuple[str, ...] | None = None,
        fix: str | None = None,
    ) -> Self:
        """The error for the characters `source[span[0]:span[1]]`."""
        start, end = span
        line = source.count("\n", 0, start) + 1
        return cls(
            rule,
            layer=layer,
            location=ErrorLocation(line, start - source.rfind("\n", 0, start), end - start),
            expected=expected,
            you_wrote=source[start:end] or None,
            fix=fix,
            source=source,
        )

    def format(self, source: str | None = None) -> str:
        """The rule, the line with a caret under the mistake, and the repair.

        It is short however long the text was, and has no control characters but its line breaks.
        """
        source = self.source if source is None else source
        where = f" at {self.path}" if self.path else ""
        shown = []
        if self.location:
            where = f" at line {self.location.line}, column {self.location.column}"
            shown = _underline(source, self.location) if source else []
        elif self.you_wrote:
            shown = [f"You wrote: {self.you_wrote}"]
        lines = [f"{self.layer} error in filter{where}: {self.rule}", *shown]
        if self.expected:
            lines.append(f"Expected: {', '.join(self.expected)}")
        if self.fix:
            lines.append(self.fix)
        return "\n".join(map(_visible, lines))

    def __str__(self) -> str:
        return self.format()


def _underline(source: str, location: ErrorLocation) -> list[str]:
    from rich.cells import cell_len

    line = "".join(source.split("\n")[location.line - 1 : location.line]).removesuffix("\r")
    start = location.column - 1
    end = start + min(location.length, _CONTEXT)
    before = ("..." if start > _CONTEXT else "") + line[max(start - _CONTEXT, 0) : start]
    after = line[end : end + _CONTEXT] + ("..." if len(line) > end + _CONTEXT else "")
    carets = "^" * max(cell_len(_visible(line[start:end])), 1)
    return [f"  {before}{line[start:end]}{after}", f"  {' ' * cell_len(_visible(before))}{carets}"]


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
