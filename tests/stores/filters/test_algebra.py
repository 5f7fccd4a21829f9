import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from functools import reduce
from operator import or_

import pytest

from frameweave.frames import UsageError, WrongTypeError
from frameweave.stores.filters import (
    AndFilter,
    GraphFilter,
    NotFilter,
    OrFilter,
    and_filters,
    cites_doc,
    field_filter,
    graph_filter,
    leaf_scope,
    located_in,
    not_filter,
    or_filters,
    predicate_filter,
    spatial_filter,
    temporal_filter,
    text_filter,
    tree_filter,
    written_between,
)

a, b, c = map(text_filter, "abc")


def test_operators_build_the_same_values_as_functions():
    assert a & b & c == and_filters(a, b, c) == AndFilter((a, b, c))
    assert a | (b | c) == or_filters(a, b, c) == OrFilter((a, b, c))
    assert ~a == not_filter(a) == NotFilter(a)
    assert ~~a == a
    assert a & b != a | b


def test_lists_are_flattened_and_none_is_skipped():
    assert and_filters([a, None, (b, [c])], None) == a & b & c
    assert or_filters(f for f in (None, a)) is a
    assert None & a is a & None is None | a is a | None is a


def test_nothing_restricts_nothing_but_allows_nothing():
    assert and_filters() == and_filters(None, []) == AndFilter(())
    assert or_filters() == or_filters(None, []) == OrFilter(())
    assert and_filters() & a is a
    assert or_filters([]) & a == AndFilter((OrFilter(()), a))
    assert or_filters([]), "a host that writes `if scope:` must not drop an empty allow-list"
    with pytest.raises(UsageError, match="not None"):
        not_filter(None)


@pytest.mark.parametrize("operand", ['text("a")', {"source": "text"}, {}, "", 0, False])
def test_only_filters_combine(operand):
    for combine in (and_filters, or_filters, not_filter, a.__and__):
        with pytest.raises(WrongTypeError, match="expected a filter"):
            combine(operand)


def test_short_forms():
    assert cites_doc("doc:1") == graph_filter(entity="doc:1", relation="cites")
    assert leaf_scope(path="/a//b/") == tree_filter(path=["a", "b"], prefix=True)
    period, box = temporal_filter(1975, 1976), spatial_filter(1, 2, 3, 4)
    assert written_between(1975, 1976) == GraphFilter(None, "written_at", period)
    assert located_in(1, 2, 3, 4) == GraphFilter(None, "located_in", None, box)


def test_field_comparisons():
    assert field_filter("n", ne=0) == ~field_filter("n", eq=0)
    assert field_filter("n", exists=False) == ~field_filter("n", exists=True)
    assert field_filter("n", gte=1, lt=2) == field_filter("n", gte=1) & field_filter("n", lt=2)
    assert field_filter("day", eq=date(1975, 3, 1)).value == "1975-03-01"
    assert field_filter("n", in_=range(2)).value == (0, 1)


@pytest.mark.parametrize(
    "start",
    [
        1975,
        "1975",
        "1975-01",
        " 1975-01-01 ",
        "1975-01-01T00:00:00Z",
        "1974-12-31T19:00:00-05:00",
        date(1975, 1, 1),
        datetime(1975, 1, 1),
        datetime(1975, 1, 1, 9, tzinfo=timezone(timedelta(hours=9))),
    ],
)
def test_times_become_utc(start):
    moment = temporal_filter(start).start
    assert (moment, moment.tzinfo) == (datetime(1975, 1, 1, tzinfo=UTC), UTC)


@pytest.mark.parametrize("relation", ["before", "after"])
def test_either_lone_bound_is_the_point_of_reference(relation):
    assert temporal_filter(1975, relation=relation) == temporal_filter(end=1975, relation=relation)


def test_filters_are_frozen_values():
    args = {"tags": ["x"]}
    filter = predicate_filter("p", args=args) & written_between(1975)
    args["tags"].append("y")
    assert filter.filters[0].args == {"tags": ("x",)}
    assert {filter: 1}[pickle.loads(pickle.dumps(filter))] == 1
    with pytest.raises(AttributeError):
        filter.filters = ()
    with pytest.raises(TypeError):
        filter.filters[0].args["tags"] = ()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: text_filter(None), "query must be text"),
        (lambda: text_filter("\ud800"), "surrogate"),
        (lambda: text_filter("a", limit=0), "from 1 to"),
        (lambda: text_filter("a", limit=True), "whole number"),
        (lambda: graph_filter(), "graph needs"),
        (lambda: graph_filter(temporal=a), "must be a temporal filter"),
        (lambda: cites_doc(None), "doc_id must be text"),
        (lambda: cites_doc(""), "must not be empty"),
        (lambda: leaf_scope(tree_id=None), "tree needs"),
        (lambda: leaf_scope(path=""), "path must not be empty"),
        (lambda: tree_filter(path=[1]), "path must be text"),
        (lambda: temporal_filter("March"), "a year, a date or a time"),
        (lambda: temporal_filter(1_700_000_000), "a year, a date or a time"),
        (lambda: temporal_filter("0001-01-01T00:00+05:00"), "a year, a date or a time"),
        (lambda: temporal_filter(1976, 1975), "earlier than start"),
        (lambda: temporal_filter(relation="after"), "needs a start or an end"),
        (lambda: temporal_filter(relation="overlap"), "Did you mean 'overlaps'"),
        (lambda: spatial_filter(34, -118, 35, -117), "y is latitude"),
        (lambda: spatial_filter(float("nan")), "from -180 to 180"),
        (lambda: spatial_filter(0, 2, 0, 1), "less than min_y"),
        (lambda: field_filter("n", eq=None), "needs a comparison"),
        (lambda: field_filter("n", eq=2**63), "64-bit"),
        (lambda: field_filter("n", gt=float("inf")), "finite"),
        (lambda: field_filter("n", in_="abc"), "must be a list"),
        (lambda: field_filter("n", exists="no"), "true or false"),
        (lambda: predicate_filter(len), "name must be text"),
        (lambda: predicate_filter("p", args={"f": len}), "args must be"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(UsageError, match=message):
        build()


def nested(levels):
    filter = a
    for level in range(levels):
        filter = filter & b if level % 2 else filter | b
    return filter


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (nested, 32),
        (lambda n: reduce(or_, [a] * n), 500),
        (lambda n: or_filters([a] * 250) & or_filters([b] * (n - 250)), 500),
        (lambda n: field_filter("n", in_=range(n)), 10_000),
        (lambda n: text_filter("a", limit=n), 10_000),
        (lambda n: cites_doc("x" * n), 65_536),
        (lambda n: predicate_filter("p", args=reduce(lambda x, _: [x], range(n), 1)), 32),
    ],
)
def test_limits(build, limit):
    build(limit)
    with pytest.raises(UsageError, match=f"{limit:,}"):
        build(limit + 1)
