"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import msgspec

from frameweave.frames import InputError

from ..decoding import decode_lines
from ..structure.fields import as_json
from ..structure.rows import RECORD_LIMIT, TOO_LONG, RecordRow, RowProblem


def rows(stream: BinaryIO, encoding: str | None = None) -> Iterator[RecordRow | RowProblem]:
    """Yield a row for each object, and a problem for each line that is not one.

    Raises:
        InputError: the file is binary, or is indented JSON.
    """
    opening = True
    for number, line in enumerate(decode_lines(stream, RECORD_LIMIT, encoding), 1):
        if line is None:
            yield RowProblem(TOO_LONG, number)
        # An array written with one object a line differs only by its brackets and commas.
        elif (text := line.strip().removesuffix(",")) not in ("", "[", "]"):
            if opening and text in ("{", "[{"):
                raise InputError("it is indented JSON, not JSON Lines: name it .json")
            opening = False
            yield from _rows(text, number)


def _rows(text: str, number: int) -> Sequence[RecordRow | RowProblem]:
    try:
        value = parse_json(text)
    except json.JSONDecodeError as error:
        reason = f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    except RecursionError:
        reason = "the record is nested too deeply"
    except ValueError as error:
        reason = f"not JSON: {error}"
    else:
        objects = value if isinstance(value, list) and value else [value]
        if all(isinstance(fields, dict) and fields for fields in objects):
            return [RecordRow(fields, number, number) for fields in objects]
        reason = f"expected an object with fields, not {text[:40]}"
    return [RowProblem(reason, number)]


def parse_json(text: str) -> Any:
    """Parse one value. Raises `ValueError` or `RecursionError` if it cannot be read."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        # Slower, but it reads what Python itself writes: NaN, raw tabs, half of a surrogate pair.
        loose = json.dumps(as_json(json.loads(text, strict=False)), ensure_ascii=False)
        return json.loads(loose.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
