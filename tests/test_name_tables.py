"""Every name in the "frameweave" column of a "coming from" table exists, with its parameters."""

import inspect
import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
TEXT = "".join((DOCS / name).read_text("utf-8") for name in ("javascript.md", "coming-from.md"))
PACKAGES = [
    import_module(f"frameweave{name}")
    for name in (
        "",
        ".frames",
        ".stores",
        ".stores.filters",
        ".tools",
        ".tools.web",
        ".tools.web.scoping.results",
        ".harness",
        ".harness.research",
        ".testing",
    )
]
SPAN = re.compile(r"(?P<name>[\w.]+)(?:(?P<option>=)|\((?P<parameters>.*)\))?")


def tables():
    for rows in re.findall(r"^\| [\w .-]+ \| frameweave \|.*\n.*\n((?:\|.*\n)+)", TEXT, re.M):
        cells = (re.split(r"(?<!\\)\|", row)[2] for row in rows.splitlines())
        yield [span for cell in cells for span in re.findall(r"`([^`]+)`", cell)]


def exported(name):
    first, *rest = name.split(".")
    homes = [package for package in PACKAGES if hasattr(package, first)]
    assert homes, f"nothing exports {first}"
    return reduce(getattr, rest, getattr(homes[0], first))


def parameters(function):
    return set(inspect.signature(function).parameters)


def member(owner, name):
    """A class's attribute. One that only its instances have gives None."""
    if hasattr(owner, name):
        return getattr(owner, name)
    sources = (inspect.getsource(c) for c in owner.__mro__ if c.__module__.startswith("frameweave"))
    assert any(re.search(rf"self\.{name}\b[^=\n]* = ", s) for s in sources), (
        f"{owner} has no {name}"
    )
    return None


def check(spans):
    owner = None
    for span in spans:
        name, option, listed = SPAN.fullmatch(span).groups()
        if option:
            assert name in parameters(owner), f"{owner} does not take {name}"
            continue
        if name.startswith("."):
            found = member(owner, name[1:])
        else:
            found = owner = exported(name)
        if listed:
            assert set(re.findall(r"\w+", listed)) <= parameters(found), span


@pytest.mark.parametrize("spans", list(tables()), ids=lambda spans: spans[0].partition("(")[0])
def test_the_names_in_a_table_exist(spans):
    check(spans)


@pytest.mark.parametrize("spans", [["tea"], ["tee(count)"], ["tee", "size="], ["Flow", ".push"]])
def test_a_wrong_name_is_caught(spans):
    with pytest.raises(AssertionError):
        check(spans)


def test_no_table_is_passed_over():
    assert len(list(tables())) == TEXT.count("| frameweave |") > 0
