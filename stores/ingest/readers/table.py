"""CSV and TSV: finding the delimiter, the header and where each record ends."""

import importlib.util
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from frameweave.frames import InputError

from ..decoding import decode_lines
from ..structure.rows import KNOWN_NAMES, RECORD_LIMIT, TOO_LONG, RecordRow, RowProblem
from .columns import Columns

SAMPLE_LINES = 200
"""The delimiter and the header are looked for in this many lines."""

REREAD_LIMIT = 1_000_000
"""The most lines that are read again after unclosed quotes, which could take quadratic time."""

_DELIMITERS = ",\t;|"
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)


class _Cells(NamedTuple):
    cells: list[str]
    start_line: int
    end_line: int


class _Layout(NamedTuple):
    delimiter: str
    header: _Cells


def rows(stream: BinaryIO, encoding: str | None = None) -> Iterator[RecordRow | RowProblem]:
    """Yield a row or a problem for each record. `stream` must be seekable.

    The file is read twice, since the meaning of `1,234` or `01/02/2024` depends on its column.

    Raises:
        InputError: the file is binary, has no header row, or has too many unclosed quotes.
    """
    layout = _layout(list(islice(decode_lines(stream, RECORD_LIMIT, encoding), SAMPLE_LINES)))
    if layout is None:
        return
    columns = Columns(layout.header.cells, layout.delimiter)
    for record in _body(stream, encoding, layout):
        if isinstance(record, _Cells):
            columns.observe(record.cells)
    for warning in columns.infer_types():
        yield RowProblem(warning, layout.header.start_line, fatal=False)
    for record in _body(stream, encoding, layout):
        if isinstance(record, RowProblem):
            yield record
        else:
            fields = columns.fields(record.cells)
            yield RecordRow(fields, record.start_line, record.end_line, columns.date_order)


@cache
def _csv() -> Any:
    """A private copy of the csv parser, since its field size limit is global to the module."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(RECORD_LIMIT)
    return module


def _layout(sample: list[str | None]) -> _Layout | None:
    stated = _STATED_DELIMITER.fullmatch(sample[0] or "") if sample else None
    if stated:
        sample = ["\n", *sample[1:]]
    best: tuple[tuple[int, ...], _Layout] | None = None
    for delimiter in stated[1] if stated else _DELIMITERS:
        records = [r for r in _records(sample, delimiter) if isinstance(r, _Cells)]
        if not records:
            continue
        header = _header(records)
        fitting = sum(len(record.cells) == len(header.cells) for record in records)
        score = (_known_names(header), len(header.cells) > 1, fitting, len(header.cells))
        if best is None or score > best[0]:
            best = score, _Layout(delimiter, header)
    if best is None and (len(sample) == SAMPLE_LINES or None in sample):
        raise InputError(f"there is no header row in its first {SAMPLE_LINES} lines")
    return best[1] if best else None


def _known_names(record: _Cells) -> int:
    return len(KNOWN_NAMES.intersection(cell.lower().lstrip("# ") for cell in record.cells))


def _header(records: list[_Cells]) -> _Cells:
    """The first row with as many values as the data rows. Titles and notes may come before it."""

    def filled(record: _Cells) -> int:
        return sum(map(bool, record.cells))

    usual = Counter(map(filled, reversed(records))).most_common(1)[0][0]
    full = next(n for n, record in enumerate(records) if filled(record) >= usual)
    named = max(records[: full + 3], key=_known_names)
    return (
        named
        if _known_names(named) >= 2 or _known_names(named) == len(named.cells)
        else records[full]
    )


def _body(stream: BinaryIO, encoding: str | None, layout: _Layout) -> Iterator[_Cells | RowProblem]:
    header = layout.header
    width = len(header.cells)
    lines = islice(decode_lines(stream, RECORD_LIMIT, encoding), header.end_line, None)
    named = len(header.cells) - next(n for n, cell in enumerate(reversed(header.cells)) if cell)
    for record in _records(lines, layout.delimiter, width, header.end_line):
        if isinstance(record, RowProblem):
            yield record
            continue
        cells, line = record.cells, record.start_line
        first = next(filter(None, cells))
        count = f"expected {width} fields, found {len(cells)}"
        if cells == header.cells:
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
            yield record


def _records(
    lines: Iterable[str | None], delimiter: str, width: int | None = None, before: int = 0
) -> Iterator[_Cells | RowProblem]:
    """Every non-blank record. An unclosed quote loses only its own line, not those after it."""
    feed = _LineSource(lines)
    reader = _csv().reader(feed, delimiter=delimiter, strict=True, skipinitialspace=True)
    number = before + 1
    while True:
        feed.begin()
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except (_csv().Error, InputError):
            cells = None
        if cells is None or (len(feed.taken) > 1 and width and len(cells) < width):
            line = feed.keep_first()
            cells = _parse_leniently(line, delimiter, width) if line else None
            if cells is None:
                reason = "a quote is not closed, or not doubled inside a field"
                yield RowProblem(reason if line else TOO_LONG, number)
        if cells and any(cells := [cell.strip() for cell in cells]):
            yield _Cells(cells, number, number + len(feed.taken) - 1)
        number += len(feed.taken)


def _parse_leniently(line: str, delimiter: str, width: int | None) -> list[str] | None:
    """Parse a badly quoted line by trying common dialects. None if none fills the columns."""
    trimmed = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line)
    for text, escape in ((trimmed, None), (line, "\\")):
        with suppress(_csv().Error):
            options = {"delimiter": delimiter, "escapechar": escape, "skipinitialspace": True}
            cells: list[str] = next(_csv().reader([text], strict=True, **options))
            if width in (None, len(cells)):
                return cells
    cells = line.split(delimiter)
    paired = delimiter == "\t" or all(cell.count('"') % 2 == 0 for cell in cells)
    return cells if paired and len(cells) == width else None


class _LineSource:
    """Feeds lines to the csv parser, and can push back those that were not part of one record."""

    def __init__(self, lines: Iterable[str | None]) -> None:
        self.taken: list[str | None] = []
        self._lines = iter(lines)
        self._returned: deque[str | None] = deque()
        self._size = self._reread = 0

    def __iter__(self) -> "_LineSource":
        return self

    def __next__(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        self._size += len(line or "")
        if line is None or self._size > RECORD_LIMIT + 1:
            raise InputError(TOO_LONG)
        return line

    def begin(self) -> None:
        self.taken, self._size = [], 0

    def keep_first(self) -> str | None:
        """Return the record's first line, and push the others back to be parsed again."""
        self._reread += len(self.taken) - 1
        if self._reread > REREAD_LIMIT:
            raise InputError("too many of its quotes are never closed")
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]
