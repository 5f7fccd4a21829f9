from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import pytest

from frameweave.frames import (
    CallError,
    Completion,
    ErrorInfo,
    InputError,
    Message,
    ModelResult,
    UsageError,
)
from frameweave.harness.models.structured import MAX_REPLY, ask_json, parse_json


class Pick(msgspec.Struct):
    choice: int
    why: str = ""


@pytest.mark.parametrize(
    "reply",
    [
        '{"choice": 2}',
        '```json\n{"choice": 2}\n```',
        '```\n{"choice": 2}',
        'Sure! It\'s this one [see above]: {"choice": 2}. Hope that "helps.',
        '<think>Perhaps {"choice": 1}? No.</think>{"choice": 2}',
        'Perhaps {"choice": 1}? No.\n</think>\n{"choice": 2}',
        '{"choice": 2,}',
        "{'choice': 2}",
        '{"choice": "2"}',
        '\ufeff{"choice": 2, "extra": [1, {"choice": 3}]}',
        'The form is {"choice": N}, so: {"choice": 2}',
        '{"choice": 2}, that is, {"choice": 2}',
        'On a scale of [1, 5) I say:\n```json\n{"choice": 2}\n```',
        'Between [1, 5) and (0, 1] it is {"choice": 2}',
        'Sets open with { and lists with [ so: {"choice": 2}',
        'A [5" nail: {"choice": 2}',
        'Alas :-[\n```json\n{"choice": 2}\n```\n:-]',
        'It starts {"choice": and so on.\n```json\n{"choice": 2}\n```',
    ],
)
def test_a_wrapped_or_untidy_value_is_read(reply):
    assert parse_json(reply, Pick) == Pick(2)


def test_strings_are_left_as_they_are():
    reply = '{"choice": 1, "why": "a,} \\" ] ```\nb </think>"}'
    assert parse_json(reply, Pick).why == 'a,} " ] ```\nb </think>'


def test_lists_and_bare_values_are_read():
    assert parse_json('Here: ["a", "b",]', list[str]) == ["a", "b"]
    assert parse_json("```json\n3\n```", int) == 3
    assert parse_json("In [1, 5]:\n```json\n3\n```", int) == 3
    assert parse_json('"see [1]"', str) == "see [1]"


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("", "no complete JSON"),
        ("The second one.", "no complete JSON"),
        ('{"choice": 2', "no complete JSON"),
        ('{"options": [{"choice": 2}, {"cho', "no complete JSON"),
        ('{"a": oops, "b": {"choice": 2}, ', "no complete JSON"),
        ('{best: {"choice": 2}, next: {"cho', "no complete JSON"),
        ('[1, "a", {"choice": 2}, {"cho', "no complete JSON"),
        ('In [1, 5): ```json\n[{"choice": 2},\n```', "no complete JSON"),
        pytest.param("[a " * 60_000, "no complete JSON", id="strays"),
        ('<think>{"choice": 2}', "no complete JSON"),
        ('{"choice": NaN}', "no complete JSON"),
        ('{"choice": 1} or {"choice": 2}', "more than one"),
        ('{"choice": 1.5}', "Expected `int`"),
        ('{"choice": true}', "Expected `int`"),
        ('{"pick": 1}', "missing required field `choice`"),
        pytest.param("[" * 90_000 + "]" * 90_000, "no complete JSON", id="deep"),
        pytest.param('{"choice": 2}'.ljust(MAX_REPLY + 1), "longer than", id="long"),
    ],
)
def test_nothing_is_guessed(reply, fault):
    with pytest.raises(InputError, match=fault):
        parse_json(reply, Pick)


def replying(*replies):
    async def send(request):
        send.requests.append(request)
        reply = replies[len(send.requests) - 1]
        if isinstance(reply, ErrorInfo):
            return ModelResult(request.call_id, error=reply)
        return ModelResult(request.call_id, Completion(reply))

    send.requests = []
    return send


def small(pick):
    if pick.choice > 3:
        raise ValueError("at most 3")


ASK = [Message("user", "Pick one.")]


async def test_a_mistake_goes_back_with_its_reason():
    send = replying("no idea", '{"choice": 9}', '{"choice": 3}')
    assert await ask_json(send, ASK, Pick, check=small, params={"temperature": 0}) == Pick(3)
    _, mistake, correction = send.requests[-1].messages
    assert mistake == Message("assistant", '{"choice": 9}')
    assert "at most 3" in correction.content
    assert [request.params for request in send.requests] == [{"temperature": 0}] * 3


async def test_attempts_are_bounded():
    send = replying("a", "b", '{"choice": 1}')
    with pytest.raises(CallError, match="model_error: no usable reply in 2 attempts"):
        await ask_json(send, ASK, Pick, attempts=2)
    assert len(send.requests) == 2


async def test_the_models_own_error_is_not_asked_again():
    with pytest.raises(CallError, match="unavailable: down"):
        await ask_json(replying(ErrorInfo("unavailable", "down")), ASK, Pick)


class Outline(msgspec.Struct):
    picks: list[Pick]


async def test_the_shapes_schema_goes_with_the_call():
    send = replying('{"picks": []}', "[1]")
    await ask_json(send, ASK, Outline)
    await ask_json(send, ASK, list[int])
    nested, bare = (request.schema for request in send.requests)
    assert (nested["type"], list(nested["$defs"]), bare) == ("object", ["Pick"], None)


async def test_the_types_that_tools_take_are_answers_too():
    pydantic = pytest.importorskip("pydantic")

    class Rating(pydantic.BaseModel):
        stars: int = pydantic.Field(le=5)

    @dataclass
    class Refusal:
        kind: Literal["refusal"]
        days: Annotated[int, pydantic.Field(gt=0)]

    send = replying('{"stars": 9}', '{"stars": 4}')
    assert await ask_json(send, ASK, Rating) == Rating(stars=4)
    assert send.requests[0].schema["properties"]["stars"]["maximum"] == 5
    assert "less than or equal to 5" in send.requests[1].messages[-1].content
    send = replying('{"kind": "refusal", "days": 0}', '{"kind": "refusal", "days": "2"}')
    assert await ask_json(send, ASK, Rating | Refusal) == Refusal("refusal", 2)


async def test_a_type_that_json_cannot_carry_costs_no_call():
    with pytest.raises(UsageError, match="the answer has a type that JSON cannot carry"):
        await ask_json(replying(), ASK, memoryview | type(replying))
