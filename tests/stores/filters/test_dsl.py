import pickle
import subprocess
import sys

import pytest
from hypothesis import given, settings

from frameweave.frames import InputError, WrongTypeError
from frameweave.stores import filters as f
from frameweave.stores.filters import FilterParseError, format_filter, parse_filter

from .strategies import any_filters
from .test_algebra import nested


def failure(text):
    with pytest.raises(FilterParseError) as caught:
        parse_filter(text)
    return caught.value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('text("climate change")', f.text_filter("climate change")),
        ('text(query="search", limit=5)', f.text_filter("search", limit=5)),
        ('text({query: "a", "limit": 2})', f.text_filter("a", limit=2)),
        (r"""text('don\'t "x" \u00e9\n')""", f.text_filter('don\'t "x" é\n')),
        ('\ufeff TEXT (\r\n"a",\u00a0)\n', f.text_filter("a")),
        (
            'and(text("neural"), graph(entity="doc:1", relation="cites"))',
            f.text_filter("neural") & f.cites_doc("doc:1"),
        ),
        (
            'or(tree(treeId="t1"), not(predicate(name="spam")))',
            f.tree_filter(tree_id="t1") | ~f.predicate_filter("spam"),
        ),
        ('or([cites("a"), citesDoc(docId="b")])', f.cites_doc("a") | f.cites_doc("b")),
        ("or()", f.or_filters()),
        ('and(null, heading("Why"), None)', f.heading_filter("Why")),
        ("or(null)", f.or_filters()),
        ('andFilters(text_filter("a"), notFilter(or()))', f.text_filter("a") & ~f.or_filters()),
        ('leafScope("t", path=["a/b", "c"])', f.leaf_scope(tree_id="t", path=["a/b", "c"])),
        ('tree(node_id="n", prefix=true)', f.leaf_scope(node_id="n")),
        ('temporal(start="1975-01-01", end="1976-01-01")', f.temporal_filter(1975, 1976)),
        ("writtenBetween(null, 1976)", f.written_between(end=1976)),
        ("spatial(minX=167, minY=-1.5, maxX=-67, maxY=6e1)", f.spatial_filter(167, -1.5, -67, 60)),
        ("located_in(1, 2, 3, 4)", f.located_in(1, 2, 3, 4)),
        ('graph(relation="written_at", temporal={start: 1975})', f.written_between(1975)),
        ('graph(relation="located_in", spatial=spatial(min_y=0))', f.located_in(min_y=0)),
        ('field("status", eq="Final")', f.field_filter("status", eq="Final")),
        ('field("n", ge=1, in=[1, False])', f.field_filter("n", gte=1, in_=[1, False])),
        ('predicate("p", args={k: [null]})', f.predicate_filter("p", args={"k": [None]})),
    ],
)
def test_forms(text, expected):
    assert parse_filter(text) == expected


@settings(max_examples=200)
@given(any_filters)
def test_printing_round_trips(filter):
    text = format_filter(filter)
    assert text.isprintable()
    assert parse_filter(text) == filter
    assert str(parse_filter(text)) == text


def test_printing_uses_short_forms():
    filter = f.cites_doc("é") & f.written_between(1975) & f.field_filter("n", ne=1)
    assert str(filter) == 'and(cites("é"), written_between(start="1975-01-01"), field("n", ne=1))'


def test_error_has_every_field_and_a_caret():
    error = failure('and(\n\ttext("a"),\n\tgrpah(entity="x"))')
    assert isinstance(error, InputError)
    assert error.layer == "semantic" == f.FilterErrorLayer.SEMANTIC
    assert (error.location.line, error.location.column, error.location.length) == (3, 2, 5)
    assert (error.you_wrote, error.fix) == ("grpah", "Did you mean 'graph'?")
    assert "graph" in error.expected
    assert str(error).splitlines()[:3] == [
        f"semantic error in filter at line 3, column 2: {error.rule}",
        '   grpah(entity="x"))',
        "   ^^^^^",
    ]
    assert str(pickle.loads(pickle.dumps(error))) == str(error) == error.format(error.source)


@pytest.mark.parametrize(
    ("text", "layer", "you_wrote", "advice"),
    [
        (" ", "syntax", None, "leave it out"),
        ('not(text("a"', "syntax", None, "Add '))'"),
        ('text("a"))', "syntax", ")", "Remove this ')'"),
        ('text("a)', "syntax", '"', 'Add "'),
        ("text(\u201ca\u201d)", "syntax", "\u201c", "straight double quotes"),
        ('text("a") AND text("b")', "syntax", "AND", "and(a, b)"),
        ('text("a") | text("b")', "syntax", "|", "or(a, b)"),
        ('not text("a")', "syntax", "text", "not(a)"),
        ('or(text("a") text("b"))', "syntax", "text", "comma"),
        ("text(climate change)", "syntax", "change", "quotes"),
        ("temporal(start=1975-01-01)", "syntax", "-01", "quotes"),
        ('graph(entity: "x")', "syntax", ":", "name=value"),
        ("year >= 1975", "syntax", ">", "gte=1975"),
        ('status = "Final"', "syntax", "=", 'field("status"'),
        (r'text("C:\docs")', "syntax", r'"C:\docs"', "backslash"),
        ("climate", "semantic", "climate", 'text("climate")'),
        ('tree(treId="t")', "semantic", "treId", "Did you mean 'tree_id'?"),
        ('tree(treeId="a", tree_id="b")', "semantic", 'tree_id="b"', "Remove one"),
        ('field("a", eq=Final)', "semantic", "Final", 'Write "Final"'),
        ('field("a", "b")', "semantic", '"b"', "eq="),
        ('field("a", ne=[1])', "semantic", "ne=[1]", "ne must be"),
        ("cites(12)", "semantic", "12", "quotes"),
        ("cites(null)", "semantic", "cites(null)", "needs a doc_id"),
        ('temporal("soon")', "semantic", '"soon"', "1975-03-01"),
        ("spatial(minX=0, minY=91)", "semantic", "minY=91", "latitude"),
        ('not(text("a"), text("b"))', "semantic", "not", "not(or(a, b))"),
        ('and(status="x")', "semantic", 'status="x"', "field("),
        ("and(true)", "semantic", "true", "expected a filter"),
        ('predicate("p", args={a: 1, a: 2})', "semantic", "a: 2", "given twice"),
        ('__import__("os")', "semantic", "__import__", "not a kind of filter"),
    ],
)
def test_mistakes_are_pointed_at_with_advice(text, layer, you_wrote, advice):
    error = failure(text)
    assert (error.layer, error.you_wrote) == (layer, you_wrote)
    assert advice in str(error)


def test_the_caret_allows_for_wide_and_escaped_characters():
    _, line, caret = str(failure('text("日本\x1b", limit=0)')).splitlines()
    assert line == r'  text("日本\x1b", limit=0)'
    assert caret == " " * (line.index("limit") + 2) + "^" * 7


def test_nesting_limit():
    assert parse_filter(str(nested(32))) == nested(32)
    assert "32 levels" in failure(f"not({nested(32)})").rule
    assert failure("[" * 16_000).location.column == 66


def test_condition_limit():
    assert len(parse_filter("or(" + 'text("a"),' * 500 + ")").filters) == 500
    assert "500 conditions" in failure("or(" + 'text("a"),' * 501 + ")").rule


def test_length_limit():
    assert parse_filter("and()".ljust(16_384)) == f.and_filters()
    assert "16,384 characters" in failure("and()".ljust(16_385)).rule


def test_only_text_is_parsed():
    with pytest.raises(WrongTypeError):
        parse_filter(b'text("a")')


def test_the_guide_shows_forms_that_parse():
    examples = [line[: line.index(")") + 1] for line in f.FILTER_SYNTAX.splitlines()]
    whole = [example for example in examples if "..." not in example]
    assert len({parse_filter(example) for example in whole}) == 8


def test_lark_is_loaded_only_to_parse():
    code = "import sys, frameweave.stores.filters; sys.exit('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_not_of_null_is_an_error():
    assert failure("not(null)").rule == "not takes exactly one filter"
