"""Finds the header and rows of reStructuredText's four kinds of table."""

import re
from collections.abc import Iterator, Sequence

from ..structure.outline import Table, end_of_indent, indent_of

_GRID_BORDER = re.compile(r"\+[-=][-=+]*\+")
_SIMPLE_BORDER = re.compile(r"=+(?: +=+)+")
_TABLE_DIRECTIVE = re.compile(r"\.\. +(list|csv)-table::")


def find_tables(prose: Sequence[str]) -> Iterator[Table]:
    """The grid, simple, list and CSV tables that have a header."""
    done = 0
    for index, line in enumerate(prose):
        text = line.strip()
        if index < done or text[:1] not in ("+", "=", "."):
            continue
        if _GRID_BORDER.fullmatch(text):
            table = _grid_table(prose, index)
        elif _SIMPLE_BORDER.fullmatch(text):
            table = _simple_table(prose, index)
        elif directive := _TABLE_DIRECTIVE.match(text):
            table = _directive_table(prose, index, listed=directive[1] == "list")
        else:
            continue
        done = table.stop
        if table.rows:
            yield table


def _grid_table(lines: Sequence[str], start: int) -> Table:
    ends = (n for n in range(start, len(lines)) if lines[n].lstrip()[:1] not in ("+", "|"))
    stop = next(ends, len(lines))
    rows = [n + 1 for n in range(start + 1, stop - 1) if lines[n].lstrip()[0] == "+"]
    body = next((row for row in rows if "+=" in lines[row - 1]), stop)
    return Table(start, [row for row in rows if row >= body], stop)


def _simple_table(lines: Sequence[str], start: int) -> Table:
    """It has a border above its header, one below it, and a last one before a blank line."""
    borders = []
    for index in range(start + 1, len(lines)):
        if _SIMPLE_BORDER.fullmatch(lines[index].strip()):
            borders.append(index)
            if len(borders) == 2 or not "".join(lines[index + 1 : index + 2]).strip():
                break
    if len(borders) < 2:
        return Table(start, [], borders[0] + 1 if borders else len(lines))
    # A line with an empty first column continues the row above it.
    margin = indent_of(lines[start])
    body = range(borders[0] + 1, borders[1])
    rows = [n for n in body if lines[n].strip() and indent_of(lines[n]) == margin]
    return Table(start, rows, borders[1] + 1)


def _directive_table(lines: Sequence[str], start: int, *, listed: bool) -> Table:
    stop = end_of_indent(lines, start + 1, len(lines), indent_of(lines[start]))
    blank = next((n for n in range(start, stop) if not lines[n].strip()), stop)
    options = " ".join(lines[start:blank])
    rows = [n for n in range(blank, stop) if lines[n].strip()]
    if listed:
        rows = [n for n in rows if indent_of(lines[n]) == indent_of(lines[rows[0]])]
    counted = re.search(r":header-rows: +([1-9])", options)
    if counted:
        return Table(start, rows[int(counted[1]) :], stop)
    return Table(start, rows if ":header:" in options else [], stop)
