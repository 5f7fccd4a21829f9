"""Random documents, and random filters that match some of their passages.

Both use the same few values, so that boundaries coincide and most filters select some passages but
not all. The values are awkward ones: SQL wildcards, quotes, near-equal numbers and prefixes.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, timezone
from random import Random
from typing import Any, TypeVar, get_args

from frameweave.stores import filters
from frameweave.stores.filters.conditions import SpaceRelation, TimeRelation
from frameweave.stores.model.documents import (
    Box,
    Document,
    Fact,
    Passage,
    Period,
    Section,
    place_passages,
)

T = TypeVar("T")

WORDS = ("sort", "sorting", "tape", "Drum", "the", "NOT", "café", "C++", "don't", "数据库")
QUERIES = (*WORDS, "sort tape", "drum the café", "数据", '"tape" OR drum*', "absent", "?!", "")
"""Every query that a random `text` filter may have."""

PREDICATES: dict[str, Callable[..., bool]] = {
    "longer": lambda hit, than: len(hit.text) > than,
    "has_metadata": lambda hit: bool(hit.metadata),
}
"""Register these with the store under test."""

_TITLES = ("a", "ab", "A", "a/b", "a%", "a_", "it's", "tape")
_TREES = ("main", "main", "other")
_RELATIONS = ("cites", "written_at", "located_in", "mentions")
_ENTITIES = ("doc:1", "doc:10", "Doc:1", "o'x")
_KEYS = ("status", "year", "a.b", 'q"t')
_TEXTS = ("Final", "final", "Fin", "", "1", "10", "9", "%", "é", "\U0001f600", "\uff5e")
_SCALARS = (*_TEXTS, 0, 1, 1.0, 9, 10, -2.5, True, False, 2**53, 2**53 + 1)
_NEW_YEAR = datetime(1975, 1, 1, tzinfo=UTC)
_MOMENTS = (
    datetime(1066, 10, 14, tzinfo=UTC),
    datetime(1969, 12, 31, 23, 59, 59, 500_000, tzinfo=UTC),
    _NEW_YEAR - timedelta(microseconds=1),
    _NEW_YEAR,
    _NEW_YEAR + timedelta(microseconds=1),
    datetime(1976, 1, 1, tzinfo=UTC),
    datetime(2999, 6, 1, 12, tzinfo=UTC),
)
# Some neighbours are the same in single precision, which is all that an R*Tree keeps.
_XS = (-180, -118.24, -67, 0, 8.55, 8.55000001, 167, 180)
_YS = (-90, -33.9, 0, 47.37, 47.37000001, 90)


def random_documents(rng: Random, count: int) -> list[Document]:
    """`count` documents with the ids `doc:0`, `doc:1`, ... The same seed gives the same ones."""
    return [_document(rng, f"doc:{number}") for number in range(count)]


def random_filter(rng: Random, documents: Sequence[Document], depth: int = 3) -> filters.Filter:
    """A filter at most `depth` operators deep. `documents` must not be empty."""
    kind = rng.choice(("condition", "not", "and", "or")) if depth else "condition"
    if kind == "condition":
        return _condition(rng, rng.choice(documents))
    if kind == "not":
        return ~random_filter(rng, documents, depth - 1)
    count = rng.choice((2, 2, 2, 2, 2, 3, 3, 3, 4, 0))
    parts = [random_filter(rng, documents, depth - 1) for _ in range(count)]
    return filters.and_filters(parts) if kind == "and" else filters.or_filters(parts)


def _maybe(rng: Random, value: T) -> T | None:
    return rng.choice((None, value))


def _some(rng: Random, choices: Sequence[T], most: int) -> list[T]:
    return [rng.choice(choices) for _ in range(rng.randint(0, most))]


def _document(rng: Random, doc_id: str) -> Document:
    return Document(
        doc_id,
        _children(rng, 2),
        title=" ".join(_some(rng, WORDS, 1)),
        facts=tuple(_fact(rng) for _ in range(rng.randint(0, 4))),
        metadata={key: _stored_value(rng) for key in _some(rng, _KEYS, 6)},
        tree_id=rng.choice(_TREES),
        path=(*_some(rng, _TITLES, 2), rng.choice((doc_id, *_TITLES))),
    )


def _children(rng: Random, depth: int) -> tuple[Section | Passage, ...]:
    return tuple(
        Section(rng.choice(_TITLES), _children(rng, depth - 1))
        if depth and rng.random() < 0.4
        else Passage(" ".join(_some(rng, WORDS, 6)))
        for _ in range(rng.randint(0, 3))
    )


def _stored_value(rng: Random) -> object:
    odd = (None, {"status": "Final"}, [["Final"], None], _some(rng, _SCALARS, 3))
    return rng.choice(_SCALARS if rng.random() < 0.7 else odd)


def _fact(rng: Random) -> Fact:
    start, end = sorted(rng.sample(_MOMENTS, 2))
    times = (None, Period.at(end), Period(start, end), Period(_maybe(rng, start), _maybe(rng, end)))
    point = Box.at(lon=rng.choice(_XS), lat=rng.choice(_YS))
    place = rng.choice((None, point, Box(*_corners(rng))))
    return Fact(rng.choice(_RELATIONS), rng.choice((None, *_ENTITIES)), rng.choice(times), place)


def _corners(rng: Random) -> tuple[float, float, float, float]:
    south, north = sorted(rng.choice(_YS) for _ in range(2))
    return rng.choice(_XS), south, rng.choice(_XS), north


def _condition(rng: Random, document: Document) -> filters.Filter:
    makers = (_text, _field, _field, _graph, _graph, _temporal, _spatial, _predicate, None, None)
    make = rng.choice((*makers, _heading))
    return make(rng) if make else _tree(rng, document)


def _text(rng: Random) -> filters.Filter:
    return filters.text_filter(rng.choice(QUERIES), limit=rng.choice((None, None, None, 1, 5)))


def _heading(rng: Random) -> filters.Filter:
    return filters.heading_filter(rng.choice((*_TITLES, "tapes", "a tape", "?!")))


def _field(rng: Random) -> filters.Filter:
    comparisons: dict[str, Any] = {
        **dict.fromkeys(("eq", "ne", "lt", "lte", "gt", "gte"), rng.choice(_SCALARS)),
        "in_": _some(rng, _SCALARS, 6),
        "contains": rng.choice(("in", "F", "%", "_", "1")),
        "exists": rng.random() < 0.5,
    }
    name = rng.choice(list(comparisons))
    return filters.field_filter(rng.choice(_KEYS), **{name: comparisons[name]})


def _graph(rng: Random) -> filters.Filter:
    conditions: dict[str, Any] = {
        "entity": rng.choice(_ENTITIES),
        "relation": rng.choice(_RELATIONS),
        "temporal": _temporal(rng),
        "spatial": _spatial(rng),
    }
    names = rng.sample(list(conditions), rng.choice((1, 2, 2, 2, 3, 4)))
    return filters.graph_filter(**{name: conditions[name] for name in names})


def _temporal(rng: Random) -> filters.TemporalFilter:
    start, end = sorted(rng.choice(_MOMENTS) for _ in range(2))
    naive, zoned = start.replace(tzinfo=None), end.astimezone(timezone(timedelta(hours=-8)))
    bounds = rng.choice(((naive, zoned), (naive, None), (None, zoned)))
    return filters.temporal_filter(*bounds, relation=rng.choice(get_args(TimeRelation)))


def _spatial(rng: Random) -> filters.SpatialFilter:
    return filters.spatial_filter(*_corners(rng), relation=rng.choice(get_args(SpaceRelation)))


def _predicate(rng: Random) -> filters.Filter:
    args = rng.choice((None, {"than": rng.randint(0, 20)}, [rng.randint(0, 20)]))
    return filters.predicate_filter("longer" if args else "has_metadata", args=args)


def _tree(rng: Random, document: Document) -> filters.Filter:
    placed = rng.choice(list(place_passages(document)))
    conditions: dict[str, Any] = {
        "tree_id": rng.choice((*_TREES, "absent")),
        "path": placed.path[: rng.randint(0, len(placed.path))],
        "node_id": rng.choice((placed.node_id, *placed.ancestors, "absent")),
    }
    names = rng.sample(list(conditions), rng.choice((1, 1, 1, 2, 3)))
    chosen = {name: conditions[name] for name in names}
    return filters.tree_filter(**chosen, prefix=rng.random() < 0.6)
