"""Hypothesis strategies for filters."""

from datetime import datetime, timedelta, timezone
from typing import get_args

from hypothesis import strategies as st

from frameweave.stores import filters
from frameweave.stores.filters.conditions import SpaceRelation, TimeRelation
from frameweave.testing.random_filters import random_filter


def filters_over(documents):
    """Filters that bite on these `random_documents`. A failing one shrinks."""
    return st.randoms().map(lambda rng: random_filter(rng, documents))


def _optional(strategy):
    return st.none() | strategy


texts = st.text(max_size=8) | st.text("\"'\\/(),=\n\x00\x1b\u202e\U000e0001u ", max_size=6)
names = texts.filter(bool)
scalars = st.one_of(
    texts,
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
)
json_values = st.recursive(
    st.none() | scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
moments = st.datetimes(datetime(1, 1, 3), datetime(9999, 12, 29))
zones = _optional(st.integers(-1439, 1439).map(lambda m: timezone(timedelta(minutes=m))))


@st.composite
def temporals(draw):
    zone = draw(zones)
    start, end = (m.replace(tzinfo=zone) for m in sorted((draw(moments), draw(moments))))
    bounds = draw(st.sampled_from([(start, end), (start, None), (None, end), (start.date(), None)]))
    relation = draw(st.sampled_from(get_args(TimeRelation)))
    return filters.temporal_filter(*bounds, relation=relation)


@st.composite
def spatials(draw):
    xs, ys = st.floats(-180, 180), st.floats(-90, 90)
    south, north = sorted((draw(ys), draw(ys)))
    relation = draw(st.sampled_from(get_args(SpaceRelation)))
    return filters.spatial_filter(draw(xs), south, draw(xs), north, relation=relation)


def _some_of(**arguments):
    return st.fixed_dictionaries({}, optional=arguments).filter(bool)


_graphs = _some_of(
    entity=names,
    relation=st.sampled_from(["cites", "written_at", "located_in"]) | names,
    temporal=temporals(),
    spatial=spatials(),
)
_trees = _some_of(tree_id=names, path=names | st.lists(texts, max_size=3), node_id=names)
_comparisons = st.one_of(
    st.dictionaries(st.sampled_from(["eq", "ne", "lt", "lte", "gt", "gte"]), scalars, min_size=1),
    _some_of(in_=st.lists(scalars, max_size=3), contains=names, exists=st.booleans()),
)
_args = st.none() | st.lists(json_values, max_size=2) | st.dictionaries(texts, json_values)

conditions = st.one_of(
    st.builds(filters.text_filter, texts, limit=_optional(st.integers(1, 10_000))),
    st.builds(filters.heading_filter, texts),
    st.builds(lambda name, given: filters.field_filter(name, **given), names, _comparisons),
    st.builds(lambda given: filters.graph_filter(**given), _graphs),
    st.builds(lambda given, deep: filters.tree_filter(**given, prefix=deep), _trees, st.booleans()),
    st.builds(filters.predicate_filter, names, args=_args),
    temporals(),
    spatials(),
)

any_filters = st.recursive(
    conditions,
    lambda inner: st.one_of(
        inner.map(filters.not_filter),
        st.lists(inner, max_size=3).map(filters.and_filters),
        st.lists(inner, max_size=3).map(filters.or_filters),
    ),
    max_leaves=6,
)
"""Every kind of filter, with any text, number or time in it."""
