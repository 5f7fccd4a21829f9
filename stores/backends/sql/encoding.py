"""How times, paths and node ids are spelled in tables and in queries."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FOREVER = 2**63 - 1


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


def split_node_id(node_id: str) -> tuple[str, int] | None:
    """The document and position that an id names, if it is spelled as a store spells it."""
    doc_id, _, number = node_id.rpartition("#")
    if number.isdecimal() and len(number) < 12 and str(int(number)) == number:
        return doc_id, int(number)
    return None
