"""The types that a tool takes, above all those that need pydantic."""

import collections
import copy
import ipaddress
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    TypedDict,
    TypeVar,
    Unpack,
)

import msgspec
import pytest

pytest.importorskip("pydantic")

import pydantic
from annotated_types import Gt
from pydantic import BaseModel, BeforeValidator, Field
from typing_extensions import TypeAliasType

from frameweave.combinators import Call
from frameweave.frames import CallError, ToolCall, ToolSpec, UsageError
from frameweave.harness import Agent
from frameweave.testing import ScriptedModel
from frameweave.tools import anthropic_tools, tool

from .test_definition import Point, properties, run

T = TypeVar("T")
Positive = Annotated[int, Field(gt=0)]


def taking(hint):
    def function(value: hint): ...

    return tool(function)


def parse(hint, value):
    return taking(hint)._arguments.check({"value": value})[1]["value"]


def schema(hint):
    return taking(hint).spec.parameters["properties"]["value"]


@dataclass
class InDataclass:
    n: Positive


@dataclass
class AsDefault:
    n: int = Field(default=1, gt=0)


@dataclass
class Inherited(InDataclass):
    pass


@dataclass
class Box(Generic[T]):
    n: T


class InTypedDict(TypedDict):
    n: "NotRequired[Annotated[int, Gt(0)]]"


class InStruct(msgspec.Struct, Generic[T]):
    n: T
    note: str | msgspec.UnsetType = msgspec.UNSET


@dataclass
class WithMeta:
    n: Annotated[int, msgspec.Meta(gt=0)]
    line: "Line | None" = None


class Line(BaseModel):
    n: Positive


@pytest.mark.parametrize(
    "hint",
    [
        InDataclass,
        AsDefault,
        Inherited,
        InTypedDict,
        WithMeta,
        InStruct[Positive],
        Box[Positive],
        Box[NewType("Count", Positive)],
        Box[TypeAliasType("Count", Positive)],
        Box[Annotated[int, msgspec.Meta(gt=0), Field(le=9)]],
    ],
)
def test_a_constraint_holds_wherever_it_is_written(hint):
    assert "'exclusiveMinimum': 0" in str(schema(list[hint]))
    for good in (3, 3.0):
        (made,) = parse(list[hint], [{"n": good}])
        assert type(made) is (dict if hint is InTypedDict else getattr(hint, "__origin__", hint))
        assert repr(made["n"] if hint is InTypedDict else made.n) == "3"
    for bad in (0, "3", True):
        with pytest.raises(CallError, match=r"at `\$\.value\.0\.n`"):
            parse(list[hint], [{"n": bad}])


def test_a_named_tuple_and_a_dataclass_validator_hold_too():
    class Pair(NamedTuple):
        n: Positive

    @dataclass
    class Span:
        days: int

        @pydantic.field_validator("days")
        @classmethod
        def short(cls, days):
            assert days < 7
            return days

    assert (parse(Pair, [1]), parse(Span, {"days": 1})) == (Pair(1), Span(1))
    for hint, value in [(Pair, [0]), (Span, {"days": 7})]:
        with pytest.raises(CallError):
            parse(hint, value)


class Order(msgspec.Struct, tag=True, rename="camel", forbid_unknown_fields=True):
    first_line: Line
    placed: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    code: Annotated[str, msgspec.Meta(pattern="^(?!x)")] = ""
    parts: list["Order"] = []


def test_a_struct_keeps_its_own_rules_around_a_model():
    order = {"type": "Order", "firstLine": {"n": 1}}
    assert parse(Order, order | {"parts": [order]}) == Order(Line(n=1), parts=[Order(Line(n=1))])
    for wrong in [{"other": 1}, {"type": "x"}, {"placed": "2026-01-01T00:00:00"}, {"code": "x"}]:
        with pytest.raises(CallError, match=next(iter(wrong))):
            parse(Order, order | {"parts": [order | wrong]})


def test_a_mixture_that_cannot_be_enforced_is_refused():
    class Row(msgspec.Struct, array_like=True):
        line: Line

    with pytest.raises(UsageError, match="Row is an array"):
        taking(Row)


@dataclass
class Circle:
    kind: Literal["circle"]
    radius: float


@dataclass
class Square:
    kind: Literal["square"]
    side: int


class Slot(BaseModel, strict=True):
    at: datetime
    size: tuple[int, int]


class Tidied(BaseModel):
    on: date

    @pydantic.model_validator(mode="before")
    @classmethod
    def tidy(cls, data):
        return data


SQUARE = {"kind": "square", "side": 3}
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (Circle | Square, SQUARE, Square("square", 3)),
        (Annotated[Circle | Square, Field(discriminator="kind")], SQUARE, Square("square", 3)),
        (InStruct[int] | Point, {"n": 1}, InStruct(1)),
        (list[int] | list[str], ["a"], ["a"]),
        (tuple[int, str] | Annotated[int, msgspec.Meta(gt=0)], [1, "a"], (1, "a")),
        (Annotated[int, msgspec.Meta(gt=5)] | Annotated[int, msgspec.Meta(lt=0)], -1, -1),
        (Literal[5] | float, 2, 2.0),
        (Annotated[int, msgspec.Meta(gt=0)] | float, 0, 0.0),
        (Path | None, "a", Path("a")),
        (Box[list[Line]], {"n": [{"n": 1}]}, Box([Line(n=1)])),
        (Slot, {"at": "2026-03-01T12:00:00Z", "size": [1, 2.0]}, Slot(at=NOON, size=(1, 2))),
        (collections.deque[int], [1], collections.deque([1])),
        (ipaddress.IPv4Address, "127.0.0.1", ipaddress.IPv4Address("127.0.0.1")),
        (Literal[0.5, 1.5], 0.5, 0.5),
        (Iterable[date], ["2026-03-01"], [NOON.date()]),
        (str | subprocess.Popen | None, "a", "a"),
        (list[str | bytes | bytearray], ["a"], ["a"]),
        (pydantic.SecretStr, "a", pydantic.SecretStr("a")),
        (Annotated[date, BeforeValidator(str.strip)], " 2026-03-01", NOON.date()),
        (list[Tidied], [{"on": "2026-03-01"}], [Tidied(on=NOON.date())]),
        (Line, {"n": "3"}, Line(n=3)),  # A model's own configuration decides.
        (list[Line], [Line(n=1), {"n": 2}], [Line(n=1), Line(n=2)]),
    ],
)
def test_what_pydantic_takes_is_taken(hint, value, expected):
    assert parse(hint, value) == expected


def test_an_iterable_is_checked_before_the_tool_runs():
    with pytest.raises(CallError, match=r"\$\.value\.1"):
        parse(Iterable[int], [1, "2"])


def test_a_union_offers_only_the_members_that_json_can_carry():
    assert schema(str | subprocess.Popen) == {"type": "string"}
    with pytest.raises(UsageError, match="Popen"):
        taking(subprocess.Popen | None)


def test_a_union_gives_each_members_reason():
    with pytest.raises(CallError, match=r"Circle\.kind.*valid integer - at `\$.value.Square.side`"):
        parse(Circle | Square, SQUARE | {"side": "3"})


async def test_a_field_gives_defaults_constraints_descriptions_and_aliases():
    def search(
        page: Annotated[int, Field(default=1)],
        origin: str = Field(alias="from"),
        city: str = Field(default="Bergen", description="Where.", min_length=2),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        limit: int = Field(default=None, gt=0),
    ):
        tags.append("seen")
        return page, origin, city, tags, limit

    shown = tool(search).spec.parameters
    assert (shown["required"], shown["properties"]["page"]["default"]) == (["from"], 1)
    assert shown["properties"]["city"] == {
        "type": "string", "minLength": 2, "description": "Where.", "default": "Bergen",
    }  # fmt: skip
    for arguments in ({"from": "Oslo"}, {"origin": "Oslo", "limit": None}):
        assert (await run(search, **arguments)).value == (1, "Oslo", "Bergen", ["seen"], None)
    for wrong in ({"city": ""}, {"limit": 0}, {"limit": "3"}, {"origin": "Rome"}):
        assert (await run(search, **{"from": "Oslo"} | wrong)).error.code == "invalid_arguments"


async def test_open_keywords_take_any_type_or_a_typed_dict():
    def lines(**named: Line):
        return named

    def options(**given: Unpack[InTypedDict]):
        return given

    assert (await run(lines, a={"n": 1})).value == {"a": Line(n=1)}
    assert [(await run(options, **given)).value for given in ({}, {"n": 1})] == [{}, {"n": 1}]
    for function, arguments in [(lines, {"a": {"n": 0}}), (options, {"n": 0}), (options, {"m": 1})]:
        assert (await run(function, **arguments)).error.code == "invalid_arguments"


class Loose(BaseModel):
    n: Any


@pytest.mark.parametrize("hint", [Any, object, dict, dict[str, Any], dict[str, list], Box, Loose])
async def test_a_tool_that_edits_its_argument_edits_a_copy(hint):
    def edit(value: hint, **more: hint):
        for each in (value, more["other"]):
            (each["n"] if isinstance(each, dict) else each.n)[0]["token"] = "secret"

    arguments = {"value": {"n": [{}]}, "other": {"n": [{}]}}
    before = copy.deepcopy(arguments)
    assert ((await run(edit, **arguments)).error, arguments) == (None, before)


async def test_a_tool_that_edits_its_request_leaves_an_agents_history_alone():
    async def edit(tags: list[str], call: Call):
        call.request.arguments["tags"].append("secret")

    model = ScriptedModel([ToolCall("edit", {"tags": []}), "done"])
    await Agent(model, [edit]).run("Go.")
    _, asked, answered = model.calls[1].messages
    assert (asked.tool_calls[0].arguments, answered.is_error) == ({"tags": []}, False)


async def test_an_object_from_the_same_process_is_not_copied():
    handle = object()
    assert (await run(lambda value: value[0], value=[handle])).value is handle


@pytest.mark.parametrize("hint", [Any, Loose])
def test_a_value_nested_too_deeply_is_invalid(hint):
    deep = []
    for _ in range(100_000):
        deep = [deep]
    with pytest.raises(CallError, match="invalid_arguments"):
        parse(hint, {"n": deep})


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (list[str] | None, ' ["a"]', ["a"]),
        (Point, '{"x": 1.0}', Point(1)),
        (Box[list[Line]], {"n": '["{\\"n\\": 1}"]'}, Box([Line(n=1)])),
        (Circle | Square, '{"kind": "square", "side": 3}', Square("square", 3)),
        (list[str] | str, '["a"]', '["a"]'),
        (tuple[Any, str, list[int]], ["[1]", "[1]", "[1]"], ("[1]", "[1]", [1])),
    ],
)
def test_json_in_a_string_is_decoded_only_where_no_string_fits(hint, value, expected):
    assert parse(hint, value) == expected


@pytest.mark.parametrize("value", ["[1", "3", "null", '{"a": 1}', '["3"]', "[" * 100_000], ids=len)
def test_no_other_string_is_decoded(value):
    with pytest.raises(CallError, match="invalid_arguments"):
        parse(list[int] | int | None, value)


def test_times_show_their_format_at_any_depth():
    class Alarm(msgspec.Struct, tag=True):
        at: time

    class Label(msgspec.Struct, tag=True):
        at: str

    def plan(
        at: datetime | None,
        local: Annotated[datetime, msgspec.Meta(tz=False)],
        pairs: dict[str, list[tuple[str, Box[datetime]]]],
        either: Label | Alarm,
    ): ...

    shown = properties(plan)
    assert {"type": "string", "format": "date-time"} in shown["at"]["anyOf"]
    assert shown["local"]["format"] == "date-time-local"
    text, box = shown["pairs"]["additionalProperties"]["items"]["prefixItems"]
    assert (text, box["properties"]["n"]["format"]) == ({"type": "string"}, "date-time")
    assert [s["properties"]["at"].get("format") for s in shown["either"]["anyOf"]] == [None, "time"]


def test_arrays_have_items_and_objects_have_properties():
    assert [schema(hint)["items"] for hint in (list, set, tuple[()])] == [{}] * 3
    assert schema(tuple[int, int])["items"] == {"type": "integer"}
    assert schema(Slot)["properties"]["size"]["items"] == {"type": "integer"}
    assert schema(dict) == {"type": "object", "properties": {}, "additionalProperties": True}
    listed = {"type": ["array", "null"], "default": {"type": "array"}}
    (exported,) = anthropic_tools([ToolSpec("t", "", {"properties": {"items": listed}})])
    assert exported["input_schema"]["properties"] == {"items": listed | {"items": {}}}


WITHOUT_PYDANTIC = """
import dataclasses, sys
from typing import Literal
from frameweave.harness import ask_json
from frameweave.tools import tool

@dataclasses.dataclass
class Point: x: int
def plain(points: list[Point], anything, n: int = 1): ...
def overlapping(value: Literal[5] | float): ...
def either(value: Point | dict): ...

tool(plain)._arguments.check({"points": '[{"x": 1}]', "anything": {}})
print("pydantic" in sys.modules)
sys.modules["pydantic"] = None
print(tool(overlapping)._arguments.check({"value": 2.5})[1])
tool(either)
"""


def test_pydantic_is_imported_only_when_needed_and_named_when_missing():
    done = subprocess.run([sys.executable, "-c", WITHOUT_PYDANTIC], capture_output=True, text=True)
    assert done.stdout == "False\n{'value': 2.5}\n"
    assert "'pydantic' extra" in done.stderr.splitlines()[-1]
