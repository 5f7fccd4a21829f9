"""The `--queries` file: JSON Lines of `_id` and `text`."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from frameweave.frames import InputError
from frameweave.stores.ingest.decoding import read_text

FILE_LIMIT = 64 << 20


class Query(NamedTuple):
    """One question or search query, with the id that its result is printed under."""

    id: str
    text: str


def read_queries(path: str | Path) -> list[Query]:
    """Read every query, so that a bad line is refused before any work is done.

    Raises:
        InputError: the file is unreadable, too large or empty, or a line is not a query.
    """
    try:
        lines = read_text(path, FILE_LIMIT).split("\n")
    except (OSError, InputError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the queries in {path}: {reason}") from None
    queries = [
        _query(line, f"{path}, line {number}")
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]
    if not queries:
        raise InputError(f"{path} holds no queries")
    return queries


def _query(line: str, place: str) -> Query:
    try:
        row = msgspec.json.decode(line.strip())
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from None
    match row:
        case {"_id": str() | int() as name, "text": str(text)}:
            return Query(str(name), text)
        case {"id": str() | int() as name, "text": str(text)}:
            return Query(str(name), text)
    raise InputError(f'{place}: expected an object like {{"_id": "q1", "text": "a question"}}')
