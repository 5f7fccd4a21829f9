"""How values travel to the server.

All text is kept as UTF-8 in `bytea`. Unlike `text`, that can hold NUL, and it compares by code
point whatever the database's encoding and collation are.
"""

from array import array
from collections.abc import Iterable

import msgspec


def parameter(value: object) -> object:
    """Encode a bound value. A `frozenset` needs the cast `::bigint[]`, and a vector `::vector`."""
    match value:
        case str():
            return value.encode()
        case list():
            return list(map(parameter, value))
        case frozenset():
            # Many times quicker than having psycopg look at each key.
            return f"{{{_json(sorted(value))[1:-1]}}}"
        case array():
            return _json(value.tolist())
    return value


def copy_data(rows: Iterable[Iterable[object]]) -> bytes:
    """The text format of COPY. Text goes as hexadecimal, so nothing needs escaping."""
    return "".join(["\t".join(map(_column, row)) + "\n" for row in rows]).encode()


def _column(value: object) -> str:
    if isinstance(value, str):
        return rf"\\x{value.encode().hex()}"
    if isinstance(value, array):
        return _json(value.tolist())
    if value is None:
        return r"\N"
    return str(int(value) if isinstance(value, int) else value)


def _json(numbers: object) -> str:
    return msgspec.json.encode(numbers).decode()
