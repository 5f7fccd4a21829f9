"""Finds where a JSON file keeps its records: in arrays or keyed by id, at the top or below it."""

import json
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

from ..structure.rows import NoRecordsError

WRAPPER_LIMIT = 8
"""Records are looked for this many levels down. Each level scans its text again."""

_MEMBERS_COMPARED = 100
_PROSE_NAMES = frozenset(("text", "title", "body", "content", "question"))
# Comments and commas after the last item are not JSON, but people who edit it leave them.
_GAP = re.compile(r"(?:[\s,:]+|//.*|/\*(?s:.*?)\*/)*")
_ARRAYS_OF_RECORDS = re.compile(r"\[[\s\[]*\{")
_NO_RECORDS = (
    "it is not mostly records (objects in an array, or keyed by id), and has no text field"
)
_skim = json.JSONDecoder(strict=False).raw_decode


class Span(NamedTuple):
    """Where a value is in the text. A member of an object has its name as `key`."""

    start: int
    stop: int
    key: str | None = None


class Layout(NamedTuple):
    """Each table's dotted name and records, in order, and the size of all the records.

    `left_out` has the size of each field around them.
    """

    tables: list[tuple[str, Iterable[Span]]]
    size: int
    left_out: dict[str, int]

    @property
    def is_mostly_records(self) -> bool:
        """Whether the records outweigh what is left out."""
        return self.size > sum(self.left_out.values())


def find_records(text: str) -> Layout:
    """Raises `NoRecordsError` if there are none, and `JSONDecodeError` if it is not JSON."""
    start = _after_gap(text, 0)
    if start == len(text):
        raise NoRecordsError("it holds no records")
    if _starts_records(text, start):
        return _one_table(_arrays(text, start), len(text))
    if text.startswith("{", start):
        return _in_document(text, start)
    if _ARRAYS_OF_RECORDS.match(text, start):
        return _in_children(text, _numbered(_arrays(text, start)), ())
    if not text.startswith("[", start):
        _skim(text, start)
    raise NoRecordsError(_NO_RECORDS)


def _in_document(text: str, start: int) -> Layout:
    """The records of a file that starts with an object."""
    members = _members(text, start)
    stop = _after_gap(text, members[-1].stop if members else start + 1) + 1
    if _after_gap(text, stop) < len(text):
        return _one_table(_items(text, start, ""), len(text))  # JSON Lines under another name.
    if any(member.key == "lockfileVersion" for member in members):
        raise NoRecordsError("it is a package manager's lock file")
    prose = _PROSE_NAMES & {str(m.key).lower() for m in members if text[m.start] == '"'}
    in_arrays = sum(m.stop - m.start for m in members if _starts_records(text, m.start))
    # A title may only label what is below it. With other prose, that is part of one record.
    if prose <= {"title"} or 2 * in_arrays > stop - start:
        found = _in_object(text, members, ())
        if found.is_mostly_records:
            return found
    if prose:
        return _one_table([Span(start, stop)], stop - start)
    raise NoRecordsError(_NO_RECORDS)


def _in_value(text: str, value: Span, path: tuple[str, ...]) -> Layout:
    if len(path) <= WRAPPER_LIMIT:
        if _starts_records(text, value.start):
            return _one_table(_items(text, value.start + 1, "]"), _size([value]), path)
        if text[value.start] == "{":
            return _in_object(text, _members(text, value.start), path)
        if _ARRAYS_OF_RECORDS.match(text, value.start):
            return _in_children(text, _numbered(_items(text, value.start + 1, "]")), path)
    return Layout([], 0, {})


def _in_object(text: str, members: list[Span], path: tuple[str, ...]) -> Layout:
    """Members that are alike are records, unless all that they share is records further down."""
    sample: list[Any] = [
        _skim(text, m.start)[0] if text[m.start] == "{" else {} for m in members[:_MEMBERS_COMPARED]
    ]
    keyed = _one_table(members, _size(members), path)
    if _share_a_field([[n for n, value in each.items() if _is_plain(value)] for each in sample]):
        return keyed
    below = _in_children(text, members, path)
    is_only_record = len(sample) == 1 and not _PROSE_NAMES.isdisjoint(sample[0])
    if not below.is_mostly_records and (is_only_record or _share_a_field(sample)):
        return keyed
    return below


def _in_children(text: str, children: Iterable[Span], path: tuple[str, ...]) -> Layout:
    left_out: dict[str, int] = {}
    tables, size = [], 0
    for child in children:
        found = _in_value(text, child, place := (*path, str(child.key)))
        tables += found.tables
        size += found.size
        left_out |= found.left_out if found.tables else {".".join(place): _size([child])}
    return Layout(tables, size, left_out)


def _share_a_field(objects: list[Iterable[str]]) -> bool:
    """Whether most of them, and at least two, have a field of the same name."""
    most = max(Counter(name for names in objects for name in names).values(), default=0)
    return most > 1 and 2 * most > len(objects)


def _is_plain(value: Any) -> bool:
    return not isinstance(value[0] if isinstance(value, list) and value else value, dict)


def _one_table(records: Iterable[Span], size: int, path: tuple[str, ...] = ()) -> Layout:
    return Layout([(".".join(path), records)], size, {})


def _size(spans: Iterable[Span]) -> int:
    return sum(span.stop - span.start for span in spans)


def _numbered(items: Iterable[Span]) -> Iterator[Span]:
    return (item._replace(key=str(number)) for number, item in enumerate(items, 1))


def _members(text: str, at: int) -> list[Span]:
    parts = _items(text, at + 1, "}")
    pairs = zip(parts, parts, strict=False)
    return [Span(value.start, value.stop, str(_skim(text, name.start)[0])) for name, value in pairs]


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _starts_records(text: str, at: int) -> bool:
    return text.startswith("[", at) and text.startswith("{", _after_gap(text, at + 1))


def _items(text: str, at: int, closing: str) -> Generator[Span, None, int]:
    """Yield the values from `at` to the `closing` bracket, and return the position after that."""
    while text[(at := _after_gap(text, at)) : at + 1] != closing:
        yield (span := Span(at, _skim(text, at)[1]))
        at = span.stop
    return at + 1


def _arrays(text: str, at: int) -> Iterator[Span]:
    """The items of an array, and of any after it, as `cat` or a paged download leaves them."""
    while text.startswith("[", at):
        at = _after_gap(text, (yield from _items(text, at + 1, "]")))
    if at < len(text):
        raise json.JSONDecodeError("Extra data", text, at)
