"""docs/limits.md must give the figures that the code really uses.

A row's Limit cell ends in a comment that names one source for each of its figures, in order:

    | A page | 5 MiB, in 15 s <!-- MAX_PAGE_BYTES PageReader(timeout) --> | Cut |

Figures with a unit are compared in bytes or seconds. A source is one of:

    MAX_EDGES             a module-level name in any file, with or without a leading underscore
    nats:CAPACITY         the same, where files disagree: only under that folder, or in that file
    BUDGET.steps          followed by any Python without spaces, such as `["id"]` or `*2`
    PageReader(timeout)   the default of a parameter; `History.from_chat(limit)` for a method
    FIRST&SECOND          several that share the figure
    -                     no constant holds it, as when another program sets it
"""

import ast
import inspect
import re
import tomllib
from collections import defaultdict
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from frameweave.frames import MissingExtraError

ROOT = Path(__file__).parents[2]
UNITS = {
    "KiB": 2**10, "MiB": 2**20, "GiB": 2**30,
    "ms": 0.001, "s": 1, "minute": 60, "hour": 3600, "day": 86_400, "year": 365 * 86_400,
}  # fmt: skip
FIGURE = re.compile(rf"(?<![\w-])(\d+(?:,\d{{3}})*(?:\.\d+)?)`?(?: ({'|'.join(UNITS)})s?\b)?")
SOURCE = re.compile(r"(?:(?P<place>\w+):)?(?P<name>\w+)(?P<rest>.*?)(?:\((?P<parameter>\w+)\))?")
LIMIT_NAME = re.compile(r"MAX_[A-Z_]+|[A-Z][A-Z_]*_LIMIT")


def rows():
    """Each row's subject, the text of its limit, and its sources."""
    for line in (ROOT / "docs/limits.md").read_text(encoding="utf-8").splitlines():
        if line.startswith("|") and not line.startswith(("| What |", "|--")):
            what, limit = line.split("|")[1:3]
            text, _, comment = limit.partition("<!--")
            yield what.strip(), text, comment.partition("-->")[0].split()


def modules():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    for package, folder in project["tool"]["setuptools"]["package-dir"].items():
        for path in sorted((ROOT / folder).rglob("*.py")):
            parts = path.relative_to(ROOT / folder).with_suffix("").parts
            yield ".".join([package, *parts]).removesuffix(".__init__"), path


def names_defined_by(statement):
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return [name]
    return []


@cache
def definitions():
    """Where each module-level name is defined. Searching for them lets the code move freely."""
    found = defaultdict(list)
    for module, path in modules():
        for statement in ast.parse(path.read_bytes()).body:
            for name in names_defined_by(statement):
                found[name.removeprefix("_")].append((module, name))
    return dict(found)


def definitions_of(source):
    parts = SOURCE.fullmatch(source)
    return [
        (module, name)
        for module, name in definitions().get(parts["name"].removeprefix("_"), [])
        if parts["place"] in (None, *module.split("."))
    ]


def value_of(source, module, name):
    parts = SOURCE.fullmatch(source)
    try:
        value = eval(name + parts["rest"], vars(import_module(module)))
    except (MissingExtraError, ModuleNotFoundError) as error:
        pytest.skip(str(error))
    if parts["parameter"]:
        return inspect.signature(value).parameters[parts["parameter"]].default
    return value


def figures(text):
    return [
        float(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in FIGURE.findall(text)
    ]


def each_source(sources):
    return [] if sources == "-" else sources.split("&")


@pytest.mark.parametrize(("text", "sources"), [pytest.param(*r[1:], id=r[0]) for r in rows()])
def test_a_row_gives_the_figures_in_the_code(text, sources):
    assert len(sources) == len(figures(text)), "the row's comment needs one source for each figure"
    for figure, shared in zip(figures(text), sources, strict=True):
        for source in each_source(shared):
            assert definitions_of(source), f"nothing defines {source}"
            for module, name in definitions_of(source):
                actual = value_of(source, module, name)
                assert actual == pytest.approx(figure, rel=1e-12), f"{source}, in {module}"


def test_every_constant_named_as_a_limit_has_a_row():
    documented = {
        definition
        for _, _, sources in rows()
        for shared in sources
        for source in each_source(shared)
        for definition in definitions_of(source)
    }
    missing = [
        f"{module}.{name}"
        for places in definitions().values()
        for module, name in places
        if LIMIT_NAME.fullmatch(name) and (module, name) not in documented
    ]
    assert not missing, "add a row to docs/limits.md"
