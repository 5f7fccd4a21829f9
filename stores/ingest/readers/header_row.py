"""Finds which row of a table names its columns, or that none does."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import Literal, NamedTuple

from ..structure.fields import MISSING
from ..structure.rows import KNOWN_NAMES

Sign = Literal["name", "likely name", "value"]

_ROWS_COMPARED = 50
_USUAL_NAMES = KNOWN_NAMES | frozenset(
    """address amount answer author body category city code comment comments company content country
    definition description email key label language link location message note notes number phone
    price product question sku source state status subject summary tags term type url value word
    year""".split()  # noqa: SIM905
)
_KINDS = re.compile(
    r"(?P<date>\d{1,4}([-/.])\d\d?\2\d{1,4}\b.*|\d{4}-\d\d|\d\d?:\d\d.*)"
    r"|(?P<number>[-+($\u00a3\u20ac ]*[.,]?\d[\d.,' ]*(e[-+]?\d+)?[%)\u20ac ]*)"
    r"|(?P<address>https?://\S+|[^\s@]+@[^\s@]+\.\w+)"
    r"|(?P<truth>true|false)",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(18|19|20)\d\d")
_WORD = re.compile(r"\w+")


class Cells(NamedTuple):
    """A row that is not blank: its cells, stripped, and the lines or the sheet's row it is on."""

    cells: list[str]
    start_line: int
    end_line: int


class Header(NamedTuple):
    """A table's column names, which may be empty. Its records start after `end_line`.

    `caption` is the text above the table, and `warning` says what had to be assumed.
    """

    names: list[str]
    start_line: int
    end_line: int
    caption: str = ""
    warning: str = ""


def find_header(rows: Sequence[Cells]) -> Header:
    """The header of a table that starts with these rows, of which there is at least one."""
    at, names = _candidate(rows)
    below = [row.cells for row in rows[at + 1 :] if row.cells != names][:_ROWS_COMPARED]
    signs = set(_signs(names, below))
    if "value" in signs and "name" not in signs:
        while at and len(rows[at - 1].cells) == len(names) and _filled(rows[at - 1]) > 1:
            at -= 1
        line = rows[at].start_line
        names = [f"column_{number}" for number in range(1, len(names) + 1)]
        warning = "it has no header row, so its columns are named column_1, column_2 and so on"
        return Header(names, line, line - 1, _caption(rows[:at]), warning)
    warning = ""
    if below and not signs:
        shown = ", ".join(names)[:60]
        warning = f"{shown!r} is taken as the header row; if it is a record, add a header above it"
    top = at
    if at and (joined := _two_tiers(rows[at - 1].cells, names)):
        top, names = at - 1, joined
    return Header(names, rows[top].start_line, rows[at].end_line, _caption(rows[:top]), warning)


def count_known_names(cells: Sequence[str]) -> int:
    """How many of the cells are field names that have a meaning, such as `id` or `title`."""
    return len(KNOWN_NAMES.intersection(cell.lower().lstrip("# ") for cell in cells))


def _filled(row: Cells) -> int:
    return sum(map(bool, row.cells))


def _caption(rows: Sequence[Cells]) -> str:
    return " ".join(cell for row in rows for cell in row.cells if cell)


def _candidate(rows: Sequence[Cells]) -> tuple[int, list[str]]:
    """The index and cells of the likeliest header. Titles and notes may come before it."""
    usual = Counter(map(_filled, reversed(rows))).most_common(1)[0][0]
    full = next(at for at, row in enumerate(rows) if _filled(row) >= usual)
    named = max(range(len(rows[: full + 3])), key=lambda at: count_known_names(rows[at].cells))
    if count_known_names(rows[named].cells) >= min(2, len(rows[named].cells)):
        return named, _aligned(rows[named].cells, rows[named + 1 :])
    below = [row.cells for row in rows[full + 1 : full + _ROWS_COMPARED]]
    if full and "name" not in _signs(rows[full].cells, below):
        # A header may leave columns unnamed, as pandas does its index.
        names = _aligned(rows[full - 1].cells, rows[full:])
        mostly_named = 2 * _filled(rows[full - 1]) + (not names[0]) > usual
        if len(names) == len(rows[full].cells) and mostly_named:
            return full - 1, names
    return full, rows[full].cells


def _two_tiers(upper: list[str], lower: list[str]) -> list[str] | None:
    """Join a survey's row of questions to its row of choices. None if `upper` is only a title."""
    pairs = list(zip(upper, lower, strict=False))
    fills_a_gap = any(above and not below for above, below in pairs)
    if len(upper) != len(lower) or sum(map(bool, upper)) < 2 or not fills_a_gap:
        return None
    # A merged cell is saved in the first of its columns.
    spread: Iterator[str] = accumulate(upper, lambda last, cell: cell or last)
    return [" ".join(filter(None, pair)) for pair in zip(spread, lower, strict=True)]


def _aligned(names: list[str], below: Sequence[Cells]) -> list[str]:
    """R writes no cell at all above its row names, so its header is one short of every row."""
    longer = [row.cells for row in below if len(row.cells) == len(names) + 1]
    is_short = len(names) > 1 and len({cells[0] for cells in longer}) == len(below) > 1
    return ["", *names] if is_short and any(cells[-1] for cells in longer) else names


def _signs(row: Sequence[str], below: Sequence[Sequence[str]]) -> Iterator[Sign]:
    """What each cell of `row` looks like, beside the cells under it."""
    if _is_series(row):
        yield "name"
    for at, cell in enumerate(row):
        values = [cells[at] for cells in below if at < len(cells) and _is_given(cells[at])]
        if _is_given(cell) and values and (sign := _sign(cell, values)):
            yield sign


def _is_given(cell: str) -> bool:
    return cell != "?" and cell.lower() not in MISSING


def _is_series(row: Sequence[str]) -> bool:
    """Numbers can be names: years in order, or the 0, 1, 2 of a data frame that has no names."""
    numbers = [cell for cell in row if _kind(cell) == "number"]
    if len(numbers) > 2 and numbers == list(map(str, range(len(numbers)))):
        return True
    in_order = len({a < b for a, b in pairwise(numbers)}) == 1 and len(set(numbers)) > 1
    return in_order and all(map(_YEAR.fullmatch, numbers))


def _sign(cell: str, values: Sequence[str]) -> Sign | None:
    if cell in values:
        return "value"
    kind, kinds = _kind(cell), Counter(map(_kind, values))
    if _YEAR.fullmatch(cell) and not any(len(v) == 4 and v.isdigit() for v in values):
        return "likely name"
    if kind != "text":
        return "value" if kind in kinds else "name" if "text" not in kinds else None
    if 4 * kinds["text"] < len(values) or cell.lower().lstrip("# ") in _USUAL_NAMES:
        return "name"
    if _resembles(cell, values):
        return "value"
    other_case = _case(cell) not in set(map(_case, values))
    shorter = 2 * len(cell) < median(map(len, values))
    has_usual_word = not _USUAL_NAMES.isdisjoint(re.split(r"[\W_]+", cell.lower()))
    return "likely name" if other_case or shorter or has_usual_word else None


def _kind(cell: str) -> str:
    match = _KINDS.fullmatch(cell[:200])
    return str(match.lastgroup) if match else "text"


def _case(cell: str) -> tuple[bool, bool]:
    return cell[0].islower(), cell.isupper()


def _resembles(cell: str, values: Sequence[str]) -> bool:
    """Whether it is a code of the same shape as most values, or a phrase in the same words."""
    if "9" in (shape := _shape(cell)):
        return 2 * sum(_shape(value) == shape for value in values) > len(values)
    words = set(_WORD.findall(cell.lower()))
    alike = sum(2 * len(words & set(_WORD.findall(v.lower()))) >= len(words) for v in values)
    return len(words) > 2 and 2 * alike > len(values)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell[:200]))
