"""JSON files of records, wherever `json_layout` finds them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from frameweave.frames import InputError

from ..decoding import decode_verbatim
from ..structure.fields import as_id
from ..structure.rows import ID_NAMES, RECORD_LIMIT, TOO_LONG, RecordRow, RowProblem
from .json_layout import Span, find_records
from .jsonl import parse_json

JSON_LIMIT = 64 << 20
"""The most bytes in a JSON file, which is held in memory. JSON Lines has no limit."""

Rows = Iterator[RecordRow | RowProblem]


def tables(stream: BinaryIO, encoding: str | None = None) -> Iterator[tuple[str, Rows]]:
    """Yield each table's name and its records, with their lines. An only table has an empty name.

    Raises:
        NoRecordsError: the JSON is of another kind, such as settings.
        InputError: the file is too large, or is not JSON. The records before the fault are given.
    """
    stream.seek(0)
    if len(data := stream.read(JSON_LIMIT + 1)) > JSON_LIMIT:
        raise InputError(f"it is larger than {JSON_LIMIT >> 20} MiB: save it as JSON Lines")
    text = decode_verbatim(data, encoding)
    with _naming_faults():
        found, _, left_out = find_records(text)
    if left_out:
        reason = f"only its records are read, and not {', '.join(left_out)[:200]}"
        yield "", iter([RowProblem(reason, 1, fatal=False)])
    line, counted = 1, 0

    def rows(spans: Iterable[Span]) -> Rows:
        nonlocal line, counted
        with _naming_faults():
            for span in spans:
                line += text.count("\n", counted, span.start)
                counted = span.start
                yield _row(text[span.start : span.stop], line, span.key)

    for name, spans in found:
        yield name if len(found) > 1 else "", rows(spans)


@contextmanager
def _naming_faults() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at")
        raise InputError(f"not JSON: {reason} at line {error.lineno}") from None


def _row(text: str, line: int, key: str | None) -> RecordRow | RowProblem:
    if len(text) > RECORD_LIMIT:
        return RowProblem(TOO_LONG, line)
    fields: Any = parse_json(text)
    if isinstance(fields, dict) and fields:
        return RecordRow(_with_key(fields, key), line, line + text.count("\n"))
    return RowProblem(f"expected an object with fields, not {' '.join(text[:40].split())}", line)


def _with_key(fields: dict[str, Any], key: str | None) -> dict[str, Any]:
    """The key that a record is under is its id or, if it states another, the field `_key`."""
    if key is None:
        return fields
    # A key may hold half of a surrogate pair, which cannot be stored.
    key = key.encode(errors="replace").decode()
    stated = [as_id(v) for n, v in fields.items() if n.lower() in ID_NAMES and v not in (None, "")]
    if not stated:
        return fields | {"id": key}
    return fields if key in stated else {"_key": key} | fields
