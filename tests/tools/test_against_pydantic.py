"""Generated signatures and values, given both to a tool and to pydantic in strict JSON mode.

Set FRAMEWEAVE_SIGNATURES to try more than the default number of signatures.
"""

import copy
import dataclasses
import enum
import inspect
import json
import os
import random
import typing
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import msgspec
import pytest

pytest.importorskip("pydantic")
pytest.importorskip("jsonschema")

import jsonschema
import pydantic
import typing_extensions

from frameweave.frames import CallError
from frameweave.tools import tool

SIGNATURES = int(os.getenv("FRAMEWEAVE_SIGNATURES", "200"))
VALUES = 20
STRICT = pydantic.ConfigDict(strict=True)

# Left out, because we differ on purpose: whole floats and JSON in strings, which we repair. And
# where pydantic is looser than its own schema: true for 1 in a Literal, and "3" as a timestamp.
JUNK = [None, True, -4, 7, 2.5, "", "three", [], [[]], ["x", 1], {}, {"f0": None}]


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Case(NamedTuple):
    """A type as the tool is given it, its equal for pydantic, and a maker of likely values."""

    ours: Any
    theirs: Any
    value: Callable[[], Any]


def leaf(rng):
    positive = Annotated[int, pydantic.Field(gt=0)]
    ours, theirs, values = rng.choice(
        [
            (int, int, [0, 5]),
            (float, float, [1.5, 2]),
            (bool, bool, [False, True]),
            (str, str, ["a", "żółć"]),
            (Any, Any, JUNK),
            (Colour, Colour, ["red", "blue"]),
            (Literal["a", 5], Literal["a", 5], ["a", 5]),
            (date, date, ["2026-03-01"]),
            (time, time, ["09:30:00"]),
            (datetime, datetime, ["2026-03-01T09:30:00Z", "2026-03-01T09:30:00"]),
            (UUID, UUID, [str(UUID(int=7))]),
            (pydantic.StrictInt, pydantic.StrictInt, [3]),
            (positive, positive, [1, 2, 3, 0]),
            (Annotated[int, msgspec.Meta(gt=0)], positive, [1, 2, 3, 0]),
        ]
    )
    return Case(ours, theirs, lambda: rng.choice(values))


def record(rng, depth):
    fields = {f"f{n}": generate(rng, depth) for n in range(rng.randint(1, 2))}
    name = f"R{rng.getrandbits(40)}"
    ours, theirs = ({key: case[side] for key, case in fields.items()} for side in (0, 1))
    kind = rng.choice(["dataclass", "struct", "typed dict", "model"])
    if kind == "model":
        required = {key: (hint, ...) for key, hint in theirs.items()}
        types = [pydantic.create_model(name, __config__=STRICT, **required)] * 2
    elif kind == "typed dict":
        types = [typing.TypedDict(name, ours), typing_extensions.TypedDict(name, theirs)]
    else:
        make = msgspec.defstruct if kind == "struct" else dataclasses.make_dataclass
        types = [make(name, list(ours.items())), dataclasses.make_dataclass(name, theirs.items())]
    return Case(*types, lambda: {key: draw(rng, case) for key, case in fields.items()})


def generate(rng, depth):
    kind = rng.choice(["leaf", "list", "dict", "tuple", "optional", "union", "record", "record"])
    if kind == "leaf" or not depth:
        return leaf(rng)
    if kind == "record":
        return record(rng, depth - 1)
    a, b = generate(rng, depth - 1), generate(rng, depth - 1)
    if kind == "union" and any(Any in (c.ours, *typing.get_args(c.ours)) for c in (a, b)):
        return a  # To msgspec, as to a type checker, a union with Any is just Any.
    build, value = {
        "list": (lambda x, y: list[x], lambda: [draw(rng, a) for _ in range(rng.randrange(3))]),
        "dict": (lambda x, y: dict[str, x], lambda: {"key": draw(rng, a)}),
        "tuple": (lambda x, y: tuple[x, y], lambda: [draw(rng, a), draw(rng, b)]),
        "optional": (lambda x, y: typing.Optional[x], lambda: rng.choice([None, draw(rng, a)])),  # noqa: UP045
        "union": (lambda x, y: typing.Union[x, y], lambda: draw(rng, rng.choice([a, b]))),  # noqa: UP007
    }[kind]
    return Case(build(a.ours, b.ours), build(a.theirs, b.theirs), value)


def draw(rng, case):
    return rng.choice(JUNK) if rng.random() < 0.1 else case.value()


def tool_of(cases):
    def function(**arguments): ...

    function.__signature__ = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=case.ours)
            for name, case in cases.items()
        ]
    )
    return tool(function)


def comparable(value):
    """The value with its classes by name, since each side has classes of its own."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(comparable, value))
    if isinstance(value, msgspec.Struct):
        return type(value).__name__, comparable(msgspec.structs.asdict(value))
    if isinstance(value, pydantic.BaseModel) or dataclasses.is_dataclass(value):
        return type(value).__name__, comparable(vars(value))
    return type(value), value


def outcome(check, arguments):
    try:
        return comparable(check(arguments))
    except (CallError, pydantic.ValidationError):
        return None


def assert_complete(node):
    if isinstance(node, dict):
        assert node.get("type") != "array" or isinstance(node["items"], dict)
        assert node.get("type") != "object" or "properties" in node
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        assert_complete(child)


def compare(seed):
    """Compare on one signature. Returns how many of its values were accepted."""
    rng = random.Random(seed)
    cases = {f"p{n}": generate(rng, 3) for n in range(rng.randint(1, 2))}
    ours = tool_of(cases)
    fields = {name: (case.theirs, ...) for name, case in cases.items()}
    theirs = pydantic.create_model("Arguments", __config__=STRICT, **fields)
    assert_complete(ours.spec.parameters)
    by_schema = jsonschema.Draft202012Validator(ours.spec.parameters)
    accepted = 0
    for _ in range(VALUES):
        arguments = {name: draw(rng, case) for name, case in cases.items()}
        before = copy.deepcopy(arguments)
        got = outcome(lambda given: ours._arguments.check(given)[1], arguments)
        wanted = outcome(lambda a: vars(theirs.model_validate_json(json.dumps(a))), arguments)
        assert (got, arguments) == (wanted, before), (seed, [c.ours for c in cases.values()])
        assert got is None or by_schema.is_valid(arguments), seed
        accepted += got is not None
    return accepted


def test_a_tool_agrees_with_pydantic():
    accepted = sum(map(compare, range(SIGNATURES)))
    assert 0.3 < accepted / (SIGNATURES * VALUES) < 0.9  # Both outcomes were really tried.
