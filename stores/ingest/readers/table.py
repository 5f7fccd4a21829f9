"""CSV and TSV: finding the delimiter, and where each record ends."""

import importlib.util
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, BinaryIO

from frameweave.frames import InputError

from ..decoding import decode_lines
from ..structure.rows import RECORD_LIMIT, TOO_LONG, RecordRow, RowProblem
from .grid import grid_rows
from .header_row import Cells, Header, count_known_names, find_header

SAMPLE_LINES = 200
"""The delimiter and the header are looked for in this many lines."""

REREAD_LIMIT = 1_000_000
"""The most lines that are read again after unclosed quotes, which could take quadratic time."""

_DELIMITERS = ",\t;|"
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def rows(stream: BinaryIO, encoding: str | None = None) -> Iterator[RecordRow | RowProblem]:
    """Yield a row or a problem for each record. `stream` must be seekable.

    Raises:
        InputError: the file is binary, starts with no row, or has too many unclosed quotes.
    """
    layout = _layout(list(islice(decode_lines(stream, RECORD_LIMIT, encoding), SAMPLE_LINES)))
    if layout is None:
        return
    delimiter, header = layout

    def body() -> Iterator[Cells | RowProblem]:
        lines = islice(decode_lines(stream, RECORD_LIMIT, encoding), header.end_line, None)
        return _records(lines, delimiter, len(header.names), header.end_line)

    yield from grid_rows(header, body, delimiter)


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


def _layout(sample: list[str | None]) -> tuple[str, Header] | None:
    stated = _STATED_DELIMITER.fullmatch(sample[0] or "") if sample else None
    if stated:
        sample = ["\n", *sample[1:]]
    best: tuple[tuple[int, ...], tuple[str, Header]] | None = None
    for delimiter in stated[1] if stated else _DELIMITERS:
        records = [r for r in _records(sample, delimiter) if isinstance(r, Cells)]
        if not records:
            continue
        header = find_header(records)
        width = len(header.names)
        fitting = sum(len(record.cells) == width for record in records)
        score = (count_known_names(header.names), width > 1, fitting, width)
        if best is None or score > best[0]:
            best = score, (delimiter, header)
    if best is None and (len(sample) == SAMPLE_LINES or None in sample):
        raise InputError(f"there is no header row in its first {SAMPLE_LINES} lines")
    return best[1] if best else None


def _records(
    lines: Iterable[str | None], delimiter: str, width: int | None = None, before: int = 0
) -> Iterator[Cells | RowProblem]:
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
            yield Cells(cells, number, number + len(feed.taken) - 1)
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
