"""A reference implementation of filters, which backends are checked against.

It tests every passage, with no index, planner or SQL, so it is slow and easy to verify.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from math import inf
from typing import Any

from msgspec import Struct

from frameweave.stores.filters import (
    AndFilter,
    FieldFilter,
    Filter,
    GraphFilter,
    HeadingFilter,
    NotFilter,
    OrFilter,
    PredicateFilter,
    SpatialFilter,
    TemporalFilter,
    TextFilter,
    TreeFilter,
)
from frameweave.stores.model.documents import Box, Document, Fact, Period, place_passages
from frameweave.stores.model.terms import required_terms, terms


class OraclePassage(Struct, frozen=True):
    """A passage with everything that a filter can test. Predicates get this in place of a hit."""

    node_id: str
    doc_id: str
    tree_id: str
    title: str
    text: str
    path: tuple[str, ...]
    headings: tuple[str, ...]
    ancestors: tuple[str, ...]
    metadata: Mapping[str, Any]
    facts: tuple[Fact, ...]
    terms: frozenset[str]


class FilterOracle:
    """Selects from the passages of `documents`.

    Args:
        predicates: the functions registered with the store under test.
        rankings: for the query of each `text` filter with a limit, the node ids that a text search
            finds in scope, best first. Scores differ between backends, so each brings its own.
    """

    def __init__(
        self,
        documents: Iterable[Document],
        *,
        predicates: Mapping[str, Callable[..., object]] | None = None,
        rankings: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.rows = [row for document in documents for row in _rows(document)]
        self.predicates = predicates or {}
        self.rankings = rankings or {}

    def select(self, filter: Filter) -> set[str]:
        """The node ids of the passages that `filter` selects.

        Raises:
            KeyError: the filter needs a predicate or a ranking that was not given.
        """
        everything = {row.node_id for row in self.rows}
        match filter:
            case AndFilter(parts):
                return everything.intersection(*map(self.select, parts))
            case OrFilter(parts):
                return {node_id for part in parts for node_id in self.select(part)}
            case NotFilter(part):
                return everything - self.select(part)
            case TextFilter(query, int(limit)):
                whole = self.select(TextFilter(query))
                return set(
                    [node_id for node_id in self.rankings[query] if node_id in whole][:limit]
                )
        return {row.node_id for row in self.rows if self._holds(filter, row)}

    def _holds(self, condition: Filter, row: OraclePassage) -> bool:
        match condition:
            case TextFilter(query):
                return _has_words(query, row.terms)
            case HeadingFilter(query):
                return any(_has_words(query, terms(heading)) for heading in row.headings)
            case TreeFilter():
                return _is_at(condition, row)
            case FieldFilter():
                return _field_passes(condition, row.metadata.get(condition.name))
            case PredicateFilter(name):
                return condition.passes(self.predicates[name], row)
            case TemporalFilter():
                return any(_time_holds(condition, fact.time) for fact in row.facts)
            case SpatialFilter():
                return any(_place_holds(condition, fact.place) for fact in row.facts)
            case GraphFilter():
                return any(_fact_holds(condition, fact) for fact in row.facts)
        raise NotImplementedError(f"the oracle does not know {type(condition).__name__}")


def _rows(document: Document) -> Iterable[OraclePassage]:
    for placed in place_passages(document):
        headings = placed.path[len(document.path) :]
        searched = (document.title, *headings, placed.passage.text)
        yield OraclePassage(
            node_id=placed.node_id,
            doc_id=document.doc_id,
            tree_id=document.tree_id,
            title=document.title,
            text=placed.passage.text,
            path=placed.path,
            headings=headings,
            ancestors=placed.ancestors,
            metadata=document.metadata,
            facts=document.facts,
            terms=frozenset(term for text in searched for term in terms(text)),
        )


def _has_words(query: str, present: Iterable[str]) -> bool:
    needed = set(required_terms(query))
    return bool(needed) and needed.issubset(present)


def _is_at(place: TreeFilter, row: OraclePassage) -> bool:
    above = row.ancestors if place.prefix else row.ancestors[-1:]
    paths = [row.path[:size] for size in range(len(row.path) + 1)] if place.prefix else [row.path]
    return (
        place.tree_id in (None, row.tree_id)
        and place.node_id in (None, row.node_id, *above)
        and place.path in (None, *paths)
    )


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "in": operator.eq,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "contains": operator.contains,
}


def _field_passes(condition: FieldFilter, stored: object) -> bool:
    if condition.op == "exists":
        return stored is not None
    wanted = condition.value if isinstance(condition.value, tuple) else (condition.value,)
    return any(
        isinstance(item, str if isinstance(value, str) else int | float)
        and _TESTS[condition.op](item, value)
        for item in (stored if isinstance(stored, list | tuple) else (stored,))
        for value in wanted
    )


def _fact_holds(condition: GraphFilter, fact: Fact) -> bool:
    return (
        condition.entity in (None, fact.entity)
        and condition.relation in (None, fact.relation)
        and (condition.temporal is None or _time_holds(condition.temporal, fact.time))
        and (condition.spatial is None or _place_holds(condition.spatial, fact.place))
    )


def _time_holds(window: TemporalFilter, period: Period | None) -> bool:
    if period is None:
        return False
    a, b = _microseconds(period.start, -inf), _microseconds(period.end, inf)
    start, end = _microseconds(window.start, -inf), _microseconds(window.end, inf)
    return {
        "overlaps": a < end and b > start,
        "within": a >= start and b <= end,
        "contains": a <= start and b >= end,
        "before": b <= start,
        "after": a >= end,
    }[window.relation]


def _microseconds(moment: datetime | None, open_end: float) -> float:
    if moment is None:
        return open_end
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def _place_holds(area: SpatialFilter, box: Box | None) -> bool:
    """Works on sample points, so that it shares no interval arithmetic with any backend.

    Which box a point is in changes only at an edge, so the edges and one point between each two
    of them stand for all the others.
    """
    if box is None:
        return False
    xs = _samples(-180, 180, area.min_x, area.max_x, box.min_x, box.max_x)
    ys = _samples(area.min_y, area.max_y, box.min_y, box.max_y)
    asked, stored = _points(area, xs, ys), _points(box, xs, ys)
    return {
        "intersects": not stored.isdisjoint(asked),
        "within": stored <= asked,
        "contains": stored >= asked,
        "disjoint": stored.isdisjoint(asked),
    }[area.relation]


def _samples(*edges: float) -> list[float]:
    return [*edges, *((low + high) / 2 for low, high in pairwise(sorted(edges)))]


def _points(box: Box | SpatialFilter, xs: list[float], ys: list[float]) -> set[tuple[float, float]]:
    wraps = box.min_x > box.max_x
    xs = [x for x in xs if (any if wraps else all)((x >= box.min_x, x <= box.max_x))]
    return {(x, y) for x in xs for y in ys if box.min_y <= y <= box.max_y}
