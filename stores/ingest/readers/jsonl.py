"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from ..decoding import decode_lines
from ..fields import as_json
from ..records import RECORD_LIMIT, TOO_LONG, Problem, Row


def rows(stream: BinaryIO) -> Iterator[Row | Problem]:
    for number, line in enumerate(decode_lines(stream, RECORD_LIMIT), 1):
        if line is None:
            yield Problem(TOO_LONG, number)
        # An array written with one object a line differs only by its brackets and commas.
        elif (text := line.strip().removesuffix(",")) not in ("", "[", "]"):
            yield _row(text, number)


def _row(text: str, number: int) -> Row | Problem:
    try:
        value = _parse(text)
    except json.JSONDecodeError as error:
        return Problem(f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}", number)
    except RecursionError:
        return Problem("the record is nested too deeply", number)
    except ValueError as error:
        return Problem(f"not JSON: {error}", number)
    if not isinstance(value, dict) or not value:
        return Problem(f"expected an object with fields, not {text[:40]}", number)
    return Row(value, number, number)


def _parse(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        # Slower, but it reads what Python itself writes: NaN, raw tabs, half of a surrogate pair.
        loose = json.dumps(as_json(json.loads(text, strict=False)), ensure_ascii=False)
        return json.loads(loose.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
