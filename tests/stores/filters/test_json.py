import json

import pytest
from hypothesis import given, settings

from frameweave.stores import filters as f
from frameweave.stores.filters import FilterParseError, as_filter, filter_from_json, filter_to_json

from .strategies import any_filters
from .test_algebra import nested

TEXT = {"source": "text", "query": "a"}
TIME = {"relation": "within", "start": "1975-01-01", "end": "1976-01-01T12:00:00Z"}
BOX = {"relation": "intersects", "minX": 1, "minY": 2, "maxX": 3, "maxY": 4}
a = f.text_filter("a")
period = f.temporal_filter(1975, "1976-01-01T12:00", relation="within")


def failure(data):
    with pytest.raises(FilterParseError) as caught:
        filter_from_json(data)
    return caught.value


@pytest.mark.parametrize(
    ("shape", "filter"),
    [
        (TEXT, a),
        ({"op": "and", "filters": [TEXT, {"op": "not", "filter": TEXT}]}, a & ~a),
        ({"op": "or", "filters": []}, f.or_filters()),
        ({"source": "graph", "entity": "d", "relation": "cites"}, f.cites_doc("d")),
        ({"source": "graph", "temporal": TIME}, f.graph_filter(temporal=period)),
        ({"source": "graph", "relation": "located_in", "spatial": BOX}, f.located_in(1, 2, 3, 4)),
        (
            {"source": "tree", "treeId": "t", "path": "a/b", "prefix": True, "nodeId": "n"},
            f.leaf_scope(tree_id="t", path="a/b", node_id="n"),
        ),
        ({"source": "predicate", "name": "p", "args": [1]}, f.predicate_filter("p", args=[1])),
        ({"source": "field", "name": "n", "in": [1]}, f.field_filter("n", in_=[1])),
        ({"temporal": TIME}, period),
        ({"spatial": BOX}, f.spatial_filter(1, 2, 3, 4)),
    ],
)
def test_shapes(shape, filter):
    assert filter_to_json(filter) == shape
    assert filter_from_json(shape) == filter


@pytest.mark.parametrize(
    ("shape", "filter"),
    [
        ({"op": "and", "filters": [None, TEXT]}, a),
        ({"source": "tree", "tree_id": "t", "path": None}, f.tree_filter(tree_id="t")),
        ({"source": "graph", "temporal": {"temporal": TIME}}, f.graph_filter(temporal=period)),
        ({"source": "predicate", "name": None, "predicate": "p"}, f.predicate_filter("p")),
    ],
)
def test_other_spellings(shape, filter):
    assert filter_from_json(shape) == filter


@settings(max_examples=200)
@given(any_filters)
def test_round_trip(filter):
    shape = filter_to_json(filter)
    text = json.dumps(shape, allow_nan=False)
    assert json.loads(text) == shape
    assert filter_from_json(shape) == filter_from_json(text) == filter


@pytest.mark.parametrize(
    ("shape", "path", "advice"),
    [
        ({}, "$", "needs an 'op' or a 'source'"),
        ([TEXT], "$", "must be an object"),
        ({"op": "nor", "filters": []}, "$.op", "Did you mean 'or'?"),
        ({"op": "and"}, "$", "takes 'filters'"),
        ({"op": "and", "filters": TEXT}, "$.filters", "must be a list"),
        ({"op": "and", "filters": [], "filter": TEXT}, "$", "nothing else"),
        ({"op": "not", "filter": None}, "$.filter", "must be an object"),
        ({"op": "or", "filters": [TEXT, {**TEXT, "limt": 1}]}, "$.filters[1].limt", "'limit'?"),
        ({"source": "tree", "treeId": 1}, "$.treeId", "must be text"),
        ({"temporal": {"start": "soon"}}, "$.temporal", "start must be"),
        ({"temporal": TIME, "query": "a"}, "$", "needs an 'op' or a 'source'"),
        ({"source": "predicate", "predicate": len}, "$.predicate", "name must be text"),
    ],
)
def test_mistakes_have_a_path(shape, path, advice):
    error = failure(shape)
    assert (error.layer, error.path) == ("semantic", path)
    assert advice in str(error)


def test_bad_json_text():
    error = failure('{"source": "text",\n "query": a}')
    assert (error.layer, error.location.line, error.you_wrote) == ("syntax", 2, "a")
    assert "given twice" in failure('{"source": "text", "query": "a", "query": "b"}').rule
    assert "finite" in failure('{"source": "field", "name": "n", "eq": NaN}').rule
    assert "finite" in failure('{"source": "field", "name": "n", "eq": %s}' % ("9" * 5000)).rule


def test_limits():
    deepest = filter_to_json(nested(32))
    assert filter_from_json(deepest) == nested(32)
    assert "32 levels" in failure({"op": "not", "filter": deepest}).rule
    assert "32 levels" in failure("[" * 200_000).rule
    assert len(filter_from_json({"op": "or", "filters": [TEXT] * 500}).filters) == 500
    assert "500 conditions" in failure({"op": "or", "filters": [TEXT] * 501}).rule
    assert filter_from_json(json.dumps(TEXT).ljust(262_144)) == a
    assert "262,144" in failure(json.dumps(TEXT).ljust(262_145)).rule


def test_endless_objects_are_refused():
    loop = {"op": "not"}
    loop["filter"] = loop
    assert "32 levels" in failure(loop).rule
    doubling = {"op": "and", "filters": []}
    for _ in range(30):
        doubling = {"op": "and", "filters": [doubling, doubling]}
    assert "500 conditions" in failure(doubling).rule


def test_as_filter_takes_every_form():
    for form in (a, 'text("a")', TEXT, "\ufeff " + json.dumps(TEXT)):
        assert as_filter(form) == a
    assert as_filter(None) is None


@pytest.mark.parametrize("blank", ["", {}, [], False, "null"])
def test_nothing_but_none_means_no_filter(blank):
    with pytest.raises(FilterParseError):
        as_filter(blank)
