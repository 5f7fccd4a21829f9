"""JSON files of records: arrays of objects, alone or inside an object, or single objects."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from frameweave.frames import InputError

from ..decoding import decode_verbatim
from ..structure.rows import RECORD_LIMIT, TOO_LONG, NoRecordsError, RecordRow, RowProblem
from .jsonl import parse_json

JSON_LIMIT = 64 << 20
"""The most bytes in a JSON file, which is held in memory. JSON Lines has no limit."""

_PROSE_NAMES = frozenset(("text", "title", "body", "content", "question"))
# Comments and commas after the last item are not JSON, but people who edit it leave them.
_GAP = re.compile(r"(?:[\s,:]+|//.*|/\*(?s:.*?)\*/)*")
_skim = json.JSONDecoder(strict=False).raw_decode


class _Span(NamedTuple):
    start: int
    stop: int


Rows = Iterator[RecordRow | RowProblem]


def tables(stream: BinaryIO, encoding: str | None = None) -> Iterator[tuple[str, Rows]]:
    """Yield each array's name and its records, with their lines. An only array has an empty name.

    Raises:
        NoRecordsError: the JSON is of another kind, such as settings.
        InputError: the file is too large, or is not JSON. The records before the fault are given.
    """
    stream.seek(0)
    if len(data := stream.read(JSON_LIMIT + 1)) > JSON_LIMIT:
        raise InputError(f"it is larger than {JSON_LIMIT >> 20} MiB: save it as JSON Lines")
    text = decode_verbatim(data, encoding)
    with _naming_faults():
        arrays, left_out = _find_records(text)
    if left_out:
        reason = f"only its arrays of records are read, and not {', '.join(left_out)[:200]}"
        yield "", iter([RowProblem(reason, 1, fatal=False)])
    line, counted = 1, 0

    def rows(spans: Iterator[_Span]) -> Rows:
        nonlocal line, counted
        with _naming_faults():
            for span in spans:
                line += text.count("\n", counted, span.start)
                counted = span.start
                yield _row(text[span.start : span.stop], line)

    for name, spans in arrays:
        yield name if len(arrays) > 1 else "", rows(spans)


@contextmanager
def _naming_faults() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at")
        raise InputError(f"not JSON: {reason} at line {error.lineno}") from None


def _find_records(text: str) -> tuple[list[tuple[str, Iterator[_Span]]], list[str]]:
    """Each array's name and where its records are, in order, and the fields around them."""
    start = _after_gap(text, 0)
    if _starts_records(text, start):
        return [("", _arrays(text, start))], []
    if text.startswith("{", start):
        parts = list(_items(text, start + 1, "}"))
        names = (str(_skim(text, name.start)[0]) for name in parts[::2])
        members = dict(zip(names, parts[1::2], strict=False))
        stop = _after_gap(text, parts[-1].stop if parts else start + 1) + 1
        if _after_gap(text, stop) < len(text):
            return [("", _items(text, start, ""))], []  # JSON Lines under another name.
        arrays = sorted((at, n) for n, at in members.items() if _starts_records(text, at.start))
        if 2 * sum(at.stop - at.start for at, _ in arrays) > stop - start:
            others = [n for n, at in members.items() if not _starts_records(text, at.start)]
            return [(name, _items(text, at.start + 1, "]")) for at, name in arrays], others
        if any(n.lower() in _PROSE_NAMES and text[at.start] == '"' for n, at in members.items()):
            return [("", iter([_Span(start, stop)]))], []
    elif start < len(text) and not text.startswith("[", start):
        _skim(text, start)
    raise NoRecordsError("it holds no array of objects, and no object with a text or title")


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _starts_records(text: str, at: int) -> bool:
    return text.startswith("[", at) and text.startswith("{", _after_gap(text, at + 1))


def _items(text: str, at: int, closing: str) -> Generator[_Span, None, int]:
    """Yield the values from `at` to the `closing` bracket, and return the position after that."""
    while text[(at := _after_gap(text, at)) : at + 1] != closing:
        yield (span := _Span(at, _skim(text, at)[1]))
        at = span.stop
    return at + 1


def _arrays(text: str, at: int) -> Iterator[_Span]:
    """The items of an array, and of any after it, as `cat` or a paged download leaves them."""
    while text.startswith("[", at):
        at = _after_gap(text, (yield from _items(text, at + 1, "]")))
    if at < len(text):
        raise json.JSONDecodeError("Extra data", text, at)


def _row(text: str, line: int) -> RecordRow | RowProblem:
    if len(text) > RECORD_LIMIT:
        return RowProblem(TOO_LONG, line)
    fields: Any = parse_json(text)
    if isinstance(fields, dict) and fields:
        return RecordRow(fields, line, line + text.count("\n"))
    return RowProblem(f"expected an object with fields, not {text[:40]}", line)
