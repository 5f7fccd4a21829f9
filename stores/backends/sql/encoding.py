"""How times, paths and node ids are spelled in tables and in queries."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FOREVER = 2**63 - 1


def span(start: datetime | None, end: datetime | None) -> tuple[int, int]:
    """Return a time range in microseconds since the epoch. An open end becomes a 64-bit extreme."""
    tick = timedelta(microseconds=1)
    return (
        -_FOREVER if start is None else (start - _EPOCH) // tick,
        _FOREVER if end is None else (end - _EPOCH) // tick,
    )


def join_path(path: Iterable[str]) -> str:
    """Encode a path. Slashes appear only between segments, so a prefix matches whole segments."""
    return "/" + "".join(name.replace("%", "%25").replace("/", "%2F") + "/" for name in path)


def split_path(path: str) -> tuple[str, ...]:
    """Reverse `join_path`."""
    names = path.split("/")[1:-1]
    if "%" in path:
        names = [name.replace("%2F", "/").replace("%25", "%") for name in names]
    return tuple(names)


def split_node_id(node_id: str) -> tuple[str, int] | None:
    """Return the document id and position in a node id, or None if it is not `DOC_ID#NUMBER`."""
    doc_id, _, number = node_id.rpartition("#")
    if number.isdecimal() and len(number) < 12 and str(int(number)) == number:
        return doc_id, int(number)
    return None
