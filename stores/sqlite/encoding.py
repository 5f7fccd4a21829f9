"""How times, paths and lists are spelled in the file and in queries."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import msgspec

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FOREVER = 2**63 - 1

EACH = "(SELECT value FROM json_each(?))"
"""The items of a `json_list`. One parameter holds any number, and the statement is reused."""


def json_list(items: Iterable[object]) -> str:
    return msgspec.json.encode(list(items)).decode()


def span(start: datetime | None, end: datetime | None) -> tuple[int, int]:
    tick = timedelta(microseconds=1)
    return (
        -_FOREVER if start is None else (start - _EPOCH) // tick,
        _FOREVER if end is None else (end - _EPOCH) // tick,
    )


def join_path(path: Iterable[str]) -> str:
    """A slash ends each segment and stands nowhere else, so a prefix is of whole segments."""
    return "/" + "".join(name.replace("%", "%25").replace("/", "%2F") + "/" for name in path)


def split_path(path: str) -> tuple[str, ...]:
    return tuple(name.replace("%2F", "/").replace("%25", "%") for name in path.split("/")[1:-1])


def match_any(terms: Iterable[str]) -> str:
    """FTS5 syntax. A term holds no quote, so in quotes it is only text."""
    return " OR ".join(f'"{term}"' for term in terms)


def match_all(terms: Iterable[str]) -> str:
    return " ".join(f'"{term}"' for term in terms)


def split_node_id(node_id: str) -> tuple[str, int] | None:
    """The document and position that an id names, if it is spelled as a store spells it."""
    doc_id, _, number = node_id.rpartition("#")
    if number.isdecimal() and len(number) < 12 and str(int(number)) == number:
        return doc_id, int(number)
    return None
