"""Turns the rows of cells under a table's header into records, whatever file they came from."""

import re
from collections.abc import Callable, Iterable, Iterator

from ..structure.rows import RecordRow, RowProblem
from .columns import Columns
from .header_row import Cells, Header

_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


def grid_rows(
    header: Header, body: Callable[[], Iterable[Cells | RowProblem]], delimiter: str = ","
) -> Iterator[RecordRow | RowProblem]:
    """Yield a record or a problem for each row that `body` gives, which are those below `header`.

    `body` is called twice, since the meaning of `1,234` or `01/02/2024` depends on its column.
    """
    columns = Columns(header.names, delimiter)
    for row in _checked(header.names, body()):
        if isinstance(row, Cells):
            columns.observe(row.cells)
    for warning in filter(None, (header.warning, *columns.infer_types())):
        yield RowProblem(warning, header.start_line, fatal=False)
    caption = header.caption
    for row in _checked(header.names, body()):
        if isinstance(row, RowProblem):
            yield row
            continue
        fields, written = columns.fields(row.cells)
        yield RecordRow(fields, row.start_line, row.end_line, columns.date_order, written, caption)
        caption = ""


def _checked(names: list[str], rows: Iterable[Cells | RowProblem]) -> Iterator[Cells | RowProblem]:
    width = len(names)
    named = width - next(n for n, name in enumerate(reversed(names)) if name)
    for row in rows:
        if isinstance(row, RowProblem):
            yield row
            continue
        cells, line = row.cells, row.start_line
        first = next(filter(None, cells))
        count = f"expected {width} fields, found {len(cells)}"
        if cells == names:
            continue
        if any(cells[width:]):
            yield RowProblem(f"{count}: put quotes round a field that holds the delimiter", line)
        elif len(cells) == 1 < named:
            yield RowProblem(f"{count}: {first[:40]!r}", line)
        elif _TOTAL.fullmatch(first) and sum(map(bool, cells)) < named:
            yield RowProblem("it is a row of totals, not a record", line)
        else:
            if len(cells) < named:
                yield RowProblem(f"{count}; the last are taken as empty", line, fatal=False)
            yield row
