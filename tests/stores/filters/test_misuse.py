import warnings

import pytest

from frameweave.stores import text_filter


def evaluate(expression):
    """In a function and at the top of a module, which compile differently."""
    names = {"a": text_filter("a"), "b": text_filter("b"), "text_filter": text_filter}
    yield lambda: eval(expression, names)
    yield lambda: eval(f"lambda a, b: {expression}", names)(names["a"], names["b"])


@pytest.mark.parametrize(
    "expression",
    ["a and b", "text_filter('a') and text_filter('b')", "dict(filter=a and b)", "~a and (b | b)"],
)
def test_and_between_filters_warns(expression):
    for run in evaluate(expression):
        with pytest.warns(UserWarning, match="a & b"):
            run()


@pytest.mark.parametrize(
    "expression",
    [
        "1 if a else 0", "1 if a and b else 0", "1 if (c := a) else 0", "bool(a)", "not not a",
        "a or b", "a and str(a)", "a and b & a", "[f for f in (a, None) if f]", "all([a, b])",
        "list(filter(None, [a]))",
    ],
)  # fmt: skip
def test_a_filter_is_still_true_and_a_test_of_it_is_quiet(expression):
    for run in evaluate(expression):
        with warnings.catch_warnings(action="error"):
            assert run()
