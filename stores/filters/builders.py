"""Functions that build conditions from convenient arguments. The classes state the exact rules."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, cast

from .algebra import Filter, and_filters
from .arguments import ArgumentError, Moment, Scalar, as_flag, as_name, as_scalar
from .conditions import (
    Comparison,
    FieldFilter,
    GraphFilter,
    HeadingFilter,
    PredicateFilter,
    SpaceRelation,
    SpatialFilter,
    TemporalFilter,
    TextFilter,
    TimeRelation,
    TreeFilter,
)


def text_filter(query: str, *, limit: int | None = None) -> TextFilter:
    """Select passages that contain every word of `query`; with `limit`, only the top `limit`.

    Raises `UsageError` if `query` is not text or `limit` is out of range.
    """
    return TextFilter(query, limit)


def heading_filter(query: str) -> HeadingFilter:
    """Passages under a heading that has every word of `query`, in any document.

    Raises `UsageError` if `query` is not text.
    """
    return HeadingFilter(query)


def graph_filter(
    *,
    entity: str | None = None,
    relation: str | None = None,
    temporal: TemporalFilter | None = None,
    spatial: SpatialFilter | None = None,
) -> GraphFilter:
    """Documents with one fact that meets all of these conditions.

    Raises `UsageError` if no condition is given, or one is invalid.
    """
    return GraphFilter(entity, relation, temporal, spatial)


def tree_filter(
    *,
    tree_id: str | None = None,
    path: str | Sequence[str] | None = None,
    prefix: bool = False,
    node_id: str | None = None,
) -> TreeFilter:
    """Passages at a node or, with `prefix`, anywhere below it.

    A `path` given as text is split at each `/`. Give a list if a title has one in it.

    Raises `UsageError` unless there is a valid `tree_id`, `path` or `node_id`.
    """
    return TreeFilter(tree_id, cast(Any, path), prefix, node_id)


def predicate_filter(
    name: str, *, args: Mapping[str, Any] | Sequence[Any] | None = None
) -> PredicateFilter:
    """Passages that pass the function registered with the store as `name`.

    Raises `UsageError` if `name` is empty, or `args` is not a JSON object or list.
    """
    return PredicateFilter(name, cast(Any, args))


def temporal_filter(
    start: Moment | None = None, end: Moment | None = None, *, relation: TimeRelation = "overlaps"
) -> TemporalFilter:
    """Documents with any fact at this time. `start` is inclusive and `end` is exclusive.

    A bound is a datetime, a date, a year or ISO 8601 text. One without a zone is in UTC.

    Raises `UsageError` for an unreadable bound, an unknown relation, or `end` before `start`.
    """
    return TemporalFilter(cast(Any, start), cast(Any, end), relation)


def spatial_filter(
    min_x: float = -180,
    min_y: float = -90,
    max_x: float = 180,
    max_y: float = 90,
    *,
    relation: SpaceRelation = "intersects",
) -> SpatialFilter:
    """Documents with any fact in this box. x is longitude; `min_x > max_x` wraps round.

    Raises `UsageError` for a coordinate out of range, `min_y > max_y`, or an unknown relation.
    """
    return SpatialFilter(min_x, min_y, max_x, max_y, relation)


def field_filter(
    name: str,
    *,
    eq: Scalar | date | None = None,
    ne: Scalar | date | None = None,
    lt: Scalar | date | None = None,
    lte: Scalar | date | None = None,
    gt: Scalar | date | None = None,
    gte: Scalar | date | None = None,
    in_: Iterable[Scalar | date] | None = None,
    contains: str | None = None,
    exists: bool | None = None,
) -> Filter:
    """Documents whose metadata passes each comparison given. A date stands for its ISO text.

    `ne` is the complement of `eq`, so it matches documents that lack the field.

    Raises `UsageError` if there is no comparison, or a value cannot be compared.
    """
    given: dict[Comparison, Any] = {
        "eq": eq,
        "gt": gt,
        "gte": gte,
        "lt": lt,
        "lte": lte,
        "in": in_,
        "contains": contains,
    }
    parts: list[Filter] = [FieldFilter(name, op, v) for op, v in given.items() if v is not None]
    if ne is not None:
        parts.append(~FieldFilter(name, "eq", as_scalar("ne", ne)))
    if exists is not None:
        present = FieldFilter(name, "exists", True)
        parts.append(present if as_flag("exists", exists) else ~present)
    if not parts:
        rule = "field needs a comparison: eq, ne, lt, lte, gt, gte, in, contains or exists"
        raise ArgumentError(None, rule, 'Write it like field("status", eq="Final").')
    return and_filters(parts)


def leaf_scope(
    *,
    tree_id: str | None = None,
    path: str | Sequence[str] | None = None,
    node_id: str | None = None,
) -> TreeFilter:
    """Every passage below a node. Raises `UsageError` as `tree_filter` does."""
    return tree_filter(tree_id=tree_id, path=path, prefix=True, node_id=node_id)


def cites_doc(doc_id: str) -> GraphFilter:
    """Documents that cite `doc_id`. Raises `UsageError` unless it is non-empty text."""
    return GraphFilter(as_name("doc_id", doc_id), "cites")


def written_between(start: Moment | None = None, end: Moment | None = None) -> GraphFilter:
    """Documents written from `start` up to, but not including, `end`.

    Bounds are read as by `temporal_filter`, and bad ones raise `UsageError`.
    """
    return GraphFilter(relation="written_at", temporal=temporal_filter(start, end))


def located_in(
    min_x: float = -180,
    min_y: float = -90,
    max_x: float = 180,
    max_y: float = 90,
    *,
    relation: SpaceRelation = "intersects",
) -> GraphFilter:
    """Documents about a place in this box: west, south, east, north.

    Raises `UsageError` as `spatial_filter` does.
    """
    box = SpatialFilter(min_x, min_y, max_x, max_y, relation)
    return GraphFilter(relation="located_in", spatial=box)
