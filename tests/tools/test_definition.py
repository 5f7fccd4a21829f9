"""Schemas from signatures, and arguments checked against them."""

import dataclasses
import datetime
import enum
import functools
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, TypedDict, Unpack

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from frameweave.combinators import Call
from frameweave.frames import CallError, ToolCall, UsageError, WrongTypeError
from frameweave.tools import SyncCall, ToolRouter, tool


class Unit(enum.Enum):
    METRE = "m"
    FOOT = "ft"


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


class Options(TypedDict):
    fast: bool
    note: NotRequired[str]


class Branch(msgspec.Struct):
    label: str
    children: list["Branch"] = []


async def run(function, /, **arguments):
    made = tool(function, name="it")
    async with ToolRouter([made]).open() as conn:
        return await conn.call(ToolCall("it", arguments))


def properties(function):
    return tool(function).spec.parameters["properties"]


def test_the_schema_comes_from_annotations_and_the_docstring():
    @tool
    def forecast(city: str, days: int = 3, *, unit: Literal["C", "F"] = "C") -> str:
        """Tell the weather.

        It may be wrong.

        Args:
            city: where to look,
                in English.
            days: how far ahead.

        Returns:
            One line a day.

        Raises:
            KeyError: for a city that is not known.
        """

    assert forecast.spec.name == "forecast"
    assert forecast.spec.description == (
        "Tell the weather.\n\nIt may be wrong.\n\nReturns: One line a day."
    )
    assert forecast.spec.parameters == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "where to look, in English."},
            "days": {"type": "integer", "description": "how far ahead.", "default": 3},
            "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
        },
        "required": ["city"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    "docstring",
    [
        "Greet.\n\nArgs:\n    who (str): a name.",
        "Greet.\n\nParameters\n----------\nwho : str\n    a name.",
        "Greet.\n\n:param who: a name.\n:type who: str",
    ],
)
def test_each_docstring_style_is_read(docstring):
    def greet(who: str): ...

    greet.__doc__ = docstring
    assert tool(greet).spec.description == "Greet."
    assert properties(greet)["who"]["description"] == "a name."


def test_prose_that_looks_like_a_section_is_kept():
    def greet(who: str): ...

    greet.__doc__ = "Greet.\n\nExamples:\n    only when asked\n\n:-) is fine"
    assert tool(greet).spec.description == greet.__doc__


def test_annotated_gives_descriptions_and_constraints():
    def page(size: Annotated[int, msgspec.Meta(ge=1, le=50), "Rows a page."]): ...

    assert properties(page)["size"] == {
        "type": "integer",
        "minimum": 1,
        "maximum": 50,
        "description": "Rows a page.",
    }


def test_nested_types_are_written_out_in_place():
    def draw(line: list[Point], unit: Unit = Unit.FOOT): ...

    schema = tool(draw).spec.parameters
    assert "$ref" not in str(schema)
    assert schema["properties"]["line"]["items"]["required"] == ["x"]
    assert schema["properties"]["unit"]["default"] == "ft"


async def test_arguments_arrive_as_their_annotated_types():
    def echo(p: Point, unit: Unit, day: datetime.date, path: Path, o: Options, ids: set[int]):
        return p, unit, day, path, o, ids

    result = await run(
        echo, p={"x": 1}, unit="m", day="2026-03-01", path="a/b", o={"fast": True}, ids=[1, 1]
    )
    day = datetime.date(2026, 3, 1)
    assert result.unwrap() == (Point(1), Unit.METRE, day, Path("a/b"), {"fast": True}, {1})


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "missing required field `a`"),
        ({"a": "1"}, "Expected `int`, got `str` - at `$.a`"),
        ({"a": True}, "Expected `int`, got `bool`"),
        ({"a": 1.5}, "Expected `int`, got `float`"),
        ({"a": None}, "Expected `int`, got `null`"),
        ({"\udcff": 1}, "surrogate"),
        ({"a": 1, "c": 2}, "unknown field `c`"),
        ({"a": 1, "b": [{"x": "no"}]}, "at `$.b[0].x`"),
    ],
)
async def test_bad_arguments_are_named_and_the_tool_does_not_run(arguments, complaint):
    ran = []

    async def add(a: int, b: list[Point] | None = None):
        ran.append(a)

    error = (await run(add, **arguments)).error
    assert (error.code, error.retryable, ran) == ("invalid_arguments", False, [])
    assert complaint in error.message
    assert error.message.endswith("The tool takes a, b (optional).")


@pytest.mark.parametrize(
    ("arguments", "place"),
    [({"tags": 3}, "$.tags"), ({"rows": 3}, "$.rows"), ({"rows": [3]}, "$.rows[0]")],
)
async def test_a_complaint_names_an_argument_that_may_hold_any_value(arguments, place):
    async def save(tags: dict | None = None, rows: list[dict] | None = None): ...

    assert f" - at `{place}`. " in (await run(save, **arguments)).error.message


async def test_a_complaint_does_not_repeat_a_huge_argument():
    error = (await run(lambda: None, **{"x" * 100_000: 1})).error
    assert len(error.message) < 600


async def test_object_means_any_value():
    async def keep(notes: dict[str, object]):
        return notes

    assert "$comment" not in str(properties(keep))
    assert (await run(keep, notes={"a": [1]})).value == {"a": [1]}


async def test_a_whole_float_is_an_integer():
    async def scale(times: int, by: float, at: list[Point]):
        return repr((times, by, at[0].x))

    assert (await run(scale, times=2.0, by=3.0, at=[{"x": 4.0}])).value == "(2, 3.0, 4)"


async def test_every_kind_of_parameter_is_passed_rightly():
    unset = object()

    def odd(a: int, b: int = 2, /, self: str = "", *, _c: Any = unset, **rest: int):
        return a, b, self, _c is unset, rest

    assert (await run(odd, a=1, self="me", z=9)).value == (1, 2, "me", True, {"z": 9})
    assert (await run(odd, a=1, z="nine")).error.code == "invalid_arguments"
    assert tool(odd).spec.parameters["additionalProperties"] == {"type": "integer"}
    assert properties(odd)["_c"] == {}


async def test_what_a_partial_binds_is_hidden_and_cannot_be_replaced():
    def lookup(table: dict, key: str, *, tenant: str):
        """Look a key up."""
        return table[tenant, key]

    bound = functools.partial(lookup, {("us", "k"): 1, ("them", "k"): 2}, tenant="us")
    spec = tool(bound).spec
    assert (spec.name, spec.description) == ("lookup", "Look a key up.")
    assert list(spec.parameters["properties"]) == ["key"]
    assert (await run(bound, key="k")).value == 1
    assert (await run(bound, key="k", tenant="them")).error.code == "invalid_arguments"


async def test_open_keywords_do_not_reach_what_a_partial_binds():
    def lookup(*, tenant: str, **where: str):
        return tenant

    result = await run(functools.partial(lookup, tenant="us"), tenant="them")
    assert result.error.code == "invalid_arguments"


async def test_methods_and_callable_objects_are_tools():
    class Counter:
        total = 10

        @tool
        def add(self, n: int):
            return self.total + n

        async def __call__(self, n: int):
            return self.total - n

    counter = Counter()
    assert list(counter.add.spec.parameters["properties"]) == ["n"]
    assert counter.add(1) == (await run(counter.add, n=1)).value == 11
    assert (await run(counter, n=1)).value == 9
    other = Counter()
    other.total = 20
    assert (other.add(1), counter.add(1)) == (21, 11)


async def test_an_async_function_behind_a_plain_wrapper_is_awaited():
    async def double(n: int):
        return 2 * n

    @functools.wraps(double)
    def logged(*args, **kwargs):
        return double(*args, **kwargs)

    assert (await run(logged, n=4)).value == 8
    assert (await run(logged, n="4")).error.code == "invalid_arguments"


def test_a_tool_is_still_its_function():
    @tool(name="plus", description="Sum.", idempotent=True)
    def add(a: int, b: int):
        """Add."""
        return a + b

    assert (add(1, b=2), add.__name__, add.__doc__) == (3, "add", "Add.")
    renamed = tool(add, name="sum").spec
    assert (renamed.name, renamed.description, renamed.idempotent) == ("sum", "Sum.", True)


def test_annotations_in_quotes_are_evaluated_and_the_return_type_is_not():
    def move(to: "Point") -> "OnlyForTypeCheckers": ...  # noqa: F821

    assert properties(move)["to"]["required"] == ["x"]


async def test_pydantic_types_keep_their_constraints():
    pydantic = pytest.importorskip("pydantic")

    class Address(pydantic.BaseModel):
        zip: str = pydantic.Field(pattern=r"^\d{5}$")

    class Customer(pydantic.BaseModel):
        address: Address

    def ship(to: list[Customer], boxes: Annotated[int, pydantic.Field(gt=0)] = 1):
        return to[0].address.zip, boxes

    to = [{"address": {"zip": "12345"}}]
    assert "$ref" not in str(properties(ship))
    assert properties(ship)["boxes"]["exclusiveMinimum"] == 0
    assert (await run(ship, to=to)).value == ("12345", 1)
    assert "`$.boxes`" in (await run(ship, to=to, boxes=0)).error.message
    assert "`$.to.0.address.zip`" in (await run(ship, to=[{"address": {"zip": ""}}])).error.message


def starred(*names: str): ...
def opaque(database: functools.partial): ...
def unresolved(thing: "Missing"): ...  # noqa: F821
def prose(city: "the name of a city"): ...  # noqa: F722
def misspelt(day: "datetime.Date"): ...
def unnameable(**options: Unpack[TypedDict("Mail", {"from": str})]): ...
def sync_with_call(call: Call): ...
async def async_with_sync_call(call: SyncCall): ...


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (starred, r"tool 'starred': .*\*names"),
        (opaque, "'database' has a type that JSON cannot carry"),
        (unresolved, "'thing' cannot be evaluated"),
        (prose, "'city' is not a type"),
        (misspelt, "'day' is not a type"),
        (unnameable, "'from' cannot name a parameter"),
        (sync_with_call, "annotate 'call' SyncCall"),
        (async_with_sync_call, "annotate 'call' Call"),
        (lambda: 1, "pass name="),
    ],
)
def test_a_signature_that_cannot_work_is_refused_at_once(function, complaint):
    with pytest.raises(UsageError, match=complaint):
        tool(function)


def test_generators_and_other_values_are_refused():
    def count():
        yield 1

    with pytest.raises(WrongTypeError, match="generator"):
        tool(count)
    with pytest.raises(WrongTypeError, match="must be a function"):
        tool("name")


@pytest.mark.parametrize("name", ["", "a b", "a.b", "é", "a\n", "x" * 65])
def test_a_name_that_model_apis_refuse_is_refused(name):
    tool(lambda: 1, name="x" * 64)
    with pytest.raises(UsageError, match="cannot name a tool"):
        tool(lambda: 1, name=name)


@tool
def varied(
    n: Annotated[int, msgspec.Meta(ge=0)] = 0,
    label: str | None = None,
    x: list[float] = (),
    children: Branch | None = None,
    at: Point | None = None,
): ...


KEYS = st.sampled_from(["n", "label", "x", "children", "at", "other"])
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 0, 2.0, 2.5, "", "3"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
BRANCHES = st.recursive(
    st.fixed_dictionaries({"label": VALUES}),
    lambda inner: st.fixed_dictionaries({"label": st.just(""), "children": st.lists(inner)}),
    max_leaves=3,
)


@given(st.dictionaries(KEYS, VALUES, max_size=2) | st.fixed_dictionaries({"children": BRANCHES}))
def test_a_tool_accepts_just_what_its_schema_allows(arguments):
    jsonschema = pytest.importorskip("jsonschema")
    try:
        accepted = bool(varied._arguments.check(arguments))
    except CallError:
        accepted = False
    assert accepted == jsonschema.Draft202012Validator(varied.spec.parameters).is_valid(arguments)


@pytest.mark.parametrize(
    "hint", [int, int | None, Annotated[int, "How many."], Annotated[int, msgspec.Meta(ge=1)]]
)
async def test_a_default_that_the_schema_shows_is_accepted(hint):
    def find(limit: hint = None, within: float = float("inf")):
        return limit

    assert properties(find)["limit"]["default"] is None
    assert "default" not in properties(find)["within"]
    assert ("description" in properties(find)["limit"]) == ("How many." in repr(hint))
    assert (await run(find, limit=None)).error is None
    assert (await run(find, limit="1")).error.code == "invalid_arguments"
