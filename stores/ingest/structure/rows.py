"""What the readers of JSON and tables produce, and the field names that have a meaning."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from frameweave.frames import InputError

from ..dates import Order
from .fields import LATITUDES, LONGITUDES, RECORD_DATES

RECORD_LIMIT = 4 << 20
"""The most characters in one record."""
TOO_LONG = f"the record is longer than {RECORD_LIMIT:,} characters"

ID_NAMES = ("_id", "id")
TEXT_NAMES = ("title", "name", "text")
KNOWN_NAMES = frozenset(
    (*ID_NAMES, *TEXT_NAMES, *RECORD_DATES, *LATITUDES, *LONGITUDES, "cites", "metadata")
)


class NoRecordsError(InputError):
    """A file is of a format that can hold records, but is something else, such as settings."""


class RecordRow(NamedTuple):
    """One record's fields, its lines in the file, and the date order that its column shows.

    `written` has the cells, such as `$1,200`, of the fields that became numbers or booleans. A
    table's first record has the text above the table as its `caption`.
    """

    fields: dict[str, Any]
    start_line: int
    end_line: int
    date_order: Order | None = None
    written: Mapping[str, str] = {}
    caption: str = ""


class RowProblem(NamedTuple):
    """Why a record was skipped or, if not `fatal`, a warning about one that was kept."""

    reason: str
    line: int
    fatal: bool = True
