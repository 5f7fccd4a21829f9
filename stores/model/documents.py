"""What a store holds: documents, made of sections and passages, with facts about them."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Self
from urllib.parse import quote

from msgspec import Struct, field
from msgspec.structs import force_setattr

from frameweave.frames import InputError

DEFAULT_TREE = "main"
ROOT = "/"
"""The id of every tree's root node."""


def as_utc(moment: datetime) -> datetime:
    """Convert to UTC, reading a naive value as UTC. Raises `InputError` if out of range."""
    try:
        return moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment.astimezone(UTC)
    except OverflowError:
        raise InputError(f"{moment} is outside the years 1 to 9999 in UTC") from None


class Period(Struct, frozen=True):
    """A time range in UTC. `start` is inclusive, `end` is exclusive, and None is unbounded.

    Raises `InputError` if a bound is not a datetime, or `end` is not after `start`.
    """

    start: datetime | None = None
    end: datetime | None = None

    def __post_init__(self) -> None:
        for name, moment in (("start", self.start), ("end", self.end)):
            if isinstance(moment, datetime):
                force_setattr(self, name, as_utc(moment))
            elif moment is not None:
                raise InputError(f"a period's {name} must be a datetime, not {moment!r}")
        if self.start and self.end and self.start >= self.end:
            raise InputError(f"a period must end after it starts: {self.start} to {self.end}")

    @classmethod
    def at(cls, moment: datetime) -> Self:
        """Return the microsecond that starts at `moment`. Raises `InputError` for a bad one."""
        if not isinstance(moment, datetime):
            raise InputError(f"an instant must be a datetime, not {moment!r}")
        if (start := as_utc(moment)) == as_utc(datetime.max):
            raise InputError(f"{moment} is too late to be stored")
        return cls(start, start + timedelta(microseconds=1))


class Box(Struct, frozen=True):
    """An area, edges included. x is longitude, and `min_x > max_x` wraps the antimeridian.

    Raises `InputError` for a coordinate that is out of range, or if `min_y > max_y`.
    """

    min_x: float
    min_y: float
    max_x: float
    max_y: float

    def __post_init__(self) -> None:
        # Written this way round so that NaN fails too.
        if not (-180 <= self.min_x <= 180 and -180 <= self.max_x <= 180):
            raise InputError(f"longitude must be from -180 to 180: {self.min_x}, {self.max_x}")
        if not -90 <= self.min_y <= self.max_y <= 90:
            raise InputError(
                f"latitude must be from -90 to 90, south first: {self.min_y}, {self.max_y}"
            )

    @classmethod
    def at(cls, *, lon: float, lat: float) -> Self:
        """Return a point: a box with no area. Raises `InputError` if it is out of range."""
        return cls(lon, lat, lon, lat)


class Fact(Struct, frozen=True):
    """A statement about a document, such as `Fact("cites", "doc:1")`, that filters can match."""

    relation: str
    entity: str | None = None
    time: Period | None = None
    place: Box | None = None


class Passage(Struct, frozen=True):
    """The text that a search finds and cites. Lines and pages start at 1; ranges are inclusive."""

    text: str
    start_line: int | None = None
    end_line: int | None = None
    page: int | None = None


class Section(Struct, frozen=True):
    """A heading and its contents, in reading order."""

    title: str
    children: tuple["Section | Passage", ...] = ()
    summary: str = ""


class Document(Struct, frozen=True):
    """The unit that is written, replaced and deleted. One with no passage gets an empty one.

    Raises `InputError` unless `doc_id` is a non-empty string. `Store.put` checks the rest.

    Args:
        doc_id: unique in the store. Other documents' `cites` facts name it.
        title: searched along with each passage, as are the headings above the passage.
        metadata: JSON values, for `field` filters.
        source: the file that citations name. The default is `doc_id`.
        path: its place in the tree: the folders, then its own name. The default is `(doc_id,)`.
        origin: where it was read from, so that indexing again can drop what is gone.
        fingerprint: any string that changes when the document does.
        aliases: its other names, which are searched as the title is. A query that is just one of
            them strongly favours its first passage.
        keywords: further text to find it by, searched as part of its first passage. Hits do not
            carry aliases or keywords.
        language: whose stemmer and stop words apply, such as `"de"`. The default is to detect it.
    """

    doc_id: str
    children: tuple[Section | Passage, ...] = ()
    title: str = ""
    summary: str = ""
    facts: tuple[Fact, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    tree_id: str = DEFAULT_TREE
    path: tuple[str, ...] = ()
    origin: str = ""
    fingerprint: str = ""
    aliases: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    language: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.doc_id, str) or not self.doc_id:
            raise InputError(f"doc_id must be a string that is not empty, not {self.doc_id!r}")
        if not self.source:
            force_setattr(self, "source", self.doc_id)
        if not self.path:
            force_setattr(self, "path", (self.doc_id,))


class Fingerprint(Struct, frozen=True):
    """Enough of a stored document to tell whether it has changed."""

    doc_id: str
    origin: str
    source: str
    fingerprint: str


class PlacedPassage(Struct, frozen=True):
    """A passage and its place in the tree.

    `path` holds the titles above it: folders, the document's name, headings. `ancestors` holds
    the ids of those nodes, after the root's.
    """

    node_id: str
    passage: Passage
    path: tuple[str, ...]
    ancestors: tuple[str, ...]


@lru_cache(maxsize=256)
def folder_id(folders: tuple[str, ...]) -> str:
    """Return a folder's node id. Only the ids of folders and the root end in a slash."""
    return ROOT + "".join(quote(name, safe=" ") + "/" for name in folders)


def place_passages(document: Document) -> Iterator[PlacedPassage]:
    """Yield every passage in reading order, or one empty passage if the document has none.

    Nodes are numbered in reading order, the document being `DOC_ID#0`, so ids are the same on
    every backend and each time the same document is written.
    """
    folders = tuple(folder_id(tuple(document.path[:depth])) for depth in range(len(document.path)))
    top = (*folders, f"{document.doc_id}#0")
    stack = [(iter(document.children), tuple(document.path), top)]
    number, found = 0, False
    while stack:
        children, path, ancestors = stack[-1]
        child = next(children, None)
        if child is None:
            stack.pop()
            continue
        number += 1
        node_id = f"{document.doc_id}#{number}"
        if isinstance(child, Section):
            stack.append((iter(child.children), (*path, child.title), (*ancestors, node_id)))
        else:
            found = True
            yield PlacedPassage(node_id, child, path, ancestors)
    if not found:
        yield PlacedPassage(f"{document.doc_id}#{number + 1}", Passage(""), document.path, top)
