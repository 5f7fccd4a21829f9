"""Excel and OpenDocument workbooks. Each sheet's rows are read as those of a CSV file are."""

import io
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby, pairwise, starmap
from typing import Any, BinaryIO
from zipfile import ZipFile

from frameweave.frames import InputError
from frameweave.frames.errors import needs_extra

from ..structure.rows import RecordRow, RowProblem
from .grid import grid_rows
from .header_row import Cells, count_known_names, find_header
from .office import UNPACKED_LIMIT, is_old_format, naming_damage, open_package
from .sheet_extent import check_extent, check_sheets
from .table import SAMPLE_LINES

with needs_extra("office"):
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

Rows = Iterator[RecordRow | RowProblem]

_BESIDE_CELLS = re.compile(r"(?:[^/]+/)?content\.xml|xl/(?:comments|drawings/)[^.]*\.xml")
_NOT_READ = {
    "charts": re.compile(rb"<(?:c|cx|chart):chart[ >]"),
    "comments": re.compile(rb"<(?:comment|office:annotation)[ >]"),
    "text boxes": re.compile(rb"<(?:a:t|draw:text-box|draw:custom-shape)[ >]"),
}
_TITLE_ROWS = 3
"""More rows than this above a header are content in their own right."""
_DECIMAL_COMMA = re.compile(r"\d,\d")
_THREE_DECIMALS = re.compile(r"-?\d{1,3}\.\d{3}")
_NUMBER_OR_DATE = re.compile(r"-?\d[\d.:e+ -]*")


def sheets(stream: BinaryIO) -> Iterator[tuple[str, Rows]]:
    """Yield each sheet's name and its rows, whose lines are the numbers that the sheet shows.

    A formula gives the value that was saved with it. A warning about the whole workbook comes
    under an empty name. Raises `InputError` as `open_package` does, or if a
    sheet spans too many cells.
    """
    if len(data := stream.read(UNPACKED_LIMIT + 1)) > UNPACKED_LIMIT:
        raise InputError(f"it is larger than {UNPACKED_LIMIT >> 20} MiB")
    if is_old_format(data):
        with naming_damage("it is damaged, has a password, or is not a workbook"):
            yield from _sheets(io.BytesIO(data))
        return
    with open_package(data, "a workbook", UNPACKED_LIMIT) as package:
        if unsaved := check_sheets(package):
            reason = f"no value was saved for {unsaved:,} of its formulas: open it and save it"
            yield "", iter([RowProblem(reason, 1, fatal=False)])
        if found := _left_out(package):
            yield "", iter([RowProblem(f"its {' and '.join(found)} are not read", 1, fatal=False)])
        yield from _sheets(_with_mime_type(data, package))


def _sheets(file: BinaryIO) -> Iterator[tuple[str, Rows]]:
    book = CalamineWorkbook.from_filelike(file)
    for about in book.sheets_metadata:
        if about.typ != SheetTypeEnum.WorkSheet:
            continue
        if about.visible == SheetVisibleEnum.Visible:
            yield about.name, _rows(_cells(book.get_sheet_by_name(about.name)))
        else:
            yield about.name, iter([RowProblem("it is hidden, and so not read", 1, False)])


def _left_out(package: ZipFile) -> list[str]:
    """What a person sees on the sheets, but is in no cell."""
    found = {
        what
        for markup in map(package.read, filter(_BESIDE_CELLS.fullmatch, package.namelist()))
        for what, mark in _NOT_READ.items()
        if mark.search(markup)
    }
    return sorted(found)


def _with_mime_type(data: bytes, package: ZipFile) -> BinaryIO:
    """calamine knows an .ods file by an optional part, which Google Sheets has omitted."""
    file, names = io.BytesIO(data), package.namelist()
    if "content.xml" in names and "mimetype" not in names:
        with ZipFile(file, "a") as completed:
            completed.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.seek(0)
    return file


def _cells(sheet: Any) -> list[Cells]:
    """The rows that are not blank."""
    if sheet.start is None:
        return []
    top, left = sheet.start
    check_extent(top + sheet.height, left + sheet.width)  # An .xls file was not measured before.
    grid = sheet.to_python()
    # A cell that is merged downwards labels each row beside it.
    for (first, column), (last, right) in sheet.merged_cell_ranges or ():
        if column == right and first >= top and 0 <= column - left < sheet.width:
            for row in grid[first - top + 1 : last - top + 1]:
                if any(value != "" for value in row):
                    row[column - left] = grid[first - top][column - left]
    has_commas = any(type(v) is str and _DECIMAL_COMMA.search(v[:20]) for row in grid for v in row)
    found = []
    for number, row in enumerate(grid, top + 1):
        row[:] = [_written(value, has_commas) for value in row]
        if any(row):
            found.append(Cells(row, number, number))
    return found


def _written(value: Any, has_commas: bool) -> str:
    """A value in the form that the table code reads back as the same value."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\0", "").strip()
    if isinstance(value, float):
        text = f"{value:.15g}"  # As many digits as a spreadsheet keeps.
        # Beside text such as "1,5", 1.234 would be taken for a thousand and more.
        return f"{text}0" if has_commas and _THREE_DECIMALS.fullmatch(text) else text
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return str(value).upper() if isinstance(value, bool) else str(value)


def _rows(cells: list[Cells]) -> Rows:
    for side in _side_by_side(cells):
        for table in _stacked(side):
            yield from _records(table)


def _records(table: list[Cells]) -> Rows:
    header = find_header(table[:SAMPLE_LINES])
    above = [row for row in table[:SAMPLE_LINES] if row.start_line < header.start_line]
    if len(above) > _TITLE_ROWS:
        yield from _records(above)
        table, header = table[len(above) :], header._replace(caption="")
    if body := [row for row in table if row.start_line > header.end_line]:
        yield from grid_rows(header, partial(iter, body))
    else:
        # With nothing below a header, this is a note or a form.
        text = "\n".join(" | ".join(filter(None, row.cells)) for row in table)
        yield RecordRow({"text": text}, table[0].start_line, table[-1].end_line)


def _side_by_side(cells: list[Cells]) -> Iterator[list[Cells]]:
    """Split a sheet at blank columns that have another table beyond them.

    Blank columns also space out one table, whose parts then start or end on the same row.
    """
    width = len(cells[0].cells) if cells else 0
    cuts, left = [0], None
    for used, group in groupby(range(width), lambda n: any(row.cells[n] for row in cells)):
        if used and len(columns := list(group)) > 1:
            part = slice(columns[0], columns[-1] + 1)
            rows = [row.start_line for row in cells if sum(map(bool, row.cells[part])) > 1]
            if (
                left
                and len(rows) > 1
                and rows[0] not in left[:_TITLE_ROWS]
                and rows[-1] != left[-1]
            ):
                cuts.append(columns[0])
            left = rows or left
    if len(cuts) == 1:
        yield cells
        return
    for part in starmap(slice, pairwise([*cuts, width])):
        yield [row._replace(cells=row.cells[part]) for row in cells if any(row.cells[part])]


def _stacked(cells: list[Cells]) -> Iterator[list[Cells]]:
    """Split a sheet wherever a blank row is followed by a table with a header of its own."""
    gaps = [n for n in range(1, len(cells)) if cells[n].start_line > cells[n - 1].end_line + 1]
    start = 0
    for gap, end in zip(gaps, [*gaps[1:], len(cells)], strict=False):
        # Lone cells above are the next table's title.
        above = cells[max(start, gap - SAMPLE_LINES) : gap]
        after_table = any(sum(map(bool, row.cells)) > 1 for row in above)
        if after_table and _has_header(cells[gap:end][:SAMPLE_LINES]):
            yield cells[start:gap]
            start = gap
    if cells:
        yield cells[start:]


def _has_header(rows: Sequence[Cells]) -> bool:
    """Whether these rows surely have one. Blank rows also divide one table into groups."""
    header = find_header(rows)
    below = [row.cells for row in rows if row.start_line > header.end_line]
    if header.warning or not below or sum(map(bool, header.names)) < 2:
        return False
    return count_known_names(header.names) > 0 or any(
        name and not _NUMBER_OR_DATE.match(name) and all(map(_NUMBER_OR_DATE.fullmatch, values))
        for name, *values in zip(header.names, *below, strict=False)
    )
