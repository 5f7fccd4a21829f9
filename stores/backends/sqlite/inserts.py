"""Bulk inserts."""

from collections.abc import Sequence
from itertools import chain
from sqlite3 import Connection

from ..sql.batch import TableRow

_ROWS_AT_ONCE = 1024
"""SQLite allows 32,766 values in a statement."""


def insert_rows(db: Connection, table: str, rows: Sequence[TableRow]) -> None:
    """Insert many rows with each statement.

    `executemany` takes the GIL again after every row, and so waits on the thread that is parsing.
    Sizes are powers of two, so that few statements have to be compiled.
    """
    start = 0
    while left := len(rows) - start:
        count = min(1 << (left.bit_length() - 1), _ROWS_AT_ONCE)
        marks = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * count)
        values = list(chain.from_iterable(rows[start : start + count]))
        db.execute(f"INSERT INTO {table} VALUES {marks}", values)
        start += count
