"""Whatever comes in, a filter comes out, or our own error, short and safe to print."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frameweave.stores.filters import (
    FilterParseError,
    filter_from_json,
    filter_to_json,
    parse_filter,
)
from frameweave.stores.filters.forms import FORMS, OPERATORS

from .strategies import any_filters

ARGUMENTS = sorted({argument for form in FORMS.values() for argument in form.arguments})
WORDS = [*OPERATORS, *FORMS, *ARGUMENTS]
ATOMS = ["null", "true", "0", "-1", "1975", "1e999", "9" * 30, '""', '"a"', r'"\ud800"', '"after"']
any_text = st.text(st.characters(exclude_categories=()), max_size=20)
pieces = st.sampled_from([*WORDS, *ATOMS, *"()[]{},=:\"'\\ \n&"]) | any_text


def check(read, data):
    try:
        filter = read(data)
    except FilterParseError as error:
        check_error(error)
    else:
        assert filter_from_json(filter_to_json(filter)) == filter


def check_error(error):
    assert len(str(error)) < 4000
    assert str(error).replace("\n", "").isprintable()
    if error.location and error.you_wrote:
        rest = error.source.split("\n", error.location.line - 1)[-1]
        assert rest[error.location.column - 1 :].startswith(error.you_wrote)


def _calls(inner):
    argument = inner | st.builds("{}={}".format, st.sampled_from(ARGUMENTS), inner)
    entry = st.builds("{}:{}".format, st.sampled_from(ARGUMENTS), inner)
    name = st.sampled_from([*OPERATORS, *FORMS])
    return st.one_of(
        st.builds("{}({})".format, name, st.lists(argument, max_size=3).map(",".join)),
        st.lists(inner, max_size=2).map(lambda items: f"[{','.join(items)}]"),
        st.lists(entry, max_size=2).map(lambda items: f"{{{','.join(items)}}}"),
    )


@settings(max_examples=400)
@given(st.lists(pieces).map("".join) | st.recursive(st.sampled_from(ATOMS), _calls, max_leaves=8))
def test_any_text(text):
    check(parse_filter, text)
    check(filter_from_json, text)


@settings(max_examples=300)
@given(any_filters, st.integers(0, 500), st.integers(0, 6), pieces)
def test_damaged_filters(filter, position, removed, piece):
    forms = {parse_filter: str(filter), filter_from_json: json.dumps(filter_to_json(filter))}
    for read, text in forms.items():
        at = position % len(text)
        check(read, text[:at] + piece + text[at + removed :])


keys = st.sampled_from(["op", "filter", "filters", "source", *ARGUMENTS]) | st.integers(0, 1)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | any_text


def _objects(inner):
    head = st.sampled_from([{}, *({"op": o} for o in OPERATORS), *({"source": s} for s in FORMS)])
    return st.builds(dict.__or__, head, st.dictionaries(keys, inner, max_size=3)) | st.lists(inner)


@settings(max_examples=400)
@given(st.recursive(leaves | st.sampled_from(WORDS), _objects, max_leaves=8))
def test_any_data(data):
    check(filter_from_json, data)


@pytest.mark.parametrize("start", ["", "text(", 'field("n", in=[', 'field("n", eq=', "and("])
@pytest.mark.parametrize("unit", ['"', '"\\', "'a", "9", "a", "a ", "(", "not(", "{a:", "\n", "\0"])
def test_long_repeats(start, unit):
    text = start + unit * (16_000 // len(unit)) + ")"
    check(parse_filter, text)
    check(filter_from_json, text)
