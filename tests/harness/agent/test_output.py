from dataclasses import dataclass
from typing import Literal

import pytest

from frameweave.combinators import Duplex, History
from frameweave.frames import CallError, Completion, ModelCall, ToolCall, UsageError, decode, encode
from frameweave.harness import Agent, ask_json
from frameweave.testing import ScriptedModel

from .parts import HI, echoing


@dataclass
class Receipt:
    cents: int


async def test_a_bad_answer_is_asked_for_again_and_no_tool_is_repeated():
    paid, history = [], History()
    model = ScriptedModel([ToolCall("refund"), "All done!", '{"cents": "many"}', '{"cents": 5}'])
    agent = Agent(model, {"refund": lambda: paid.append(5)}, output=Receipt)
    answer = await agent.run("hi", history=history)
    assert (answer.output, paid) == (Receipt(5), [5])
    assert all(call.schema["required"] == ["cents"] for call in model.calls)
    assert "Expected `int`" in model.calls[-1].messages[-1].content
    assert history.messages[:-1] == model.calls[-1].messages


async def test_the_third_bad_answer_fails_the_turn():
    model = ScriptedModel(lambda _: "no")
    with pytest.raises(CallError, match="no usable output in 3 attempts") as caught:
        await Agent(model, output=Receipt).run("hi")
    assert (len(model.calls), caught.value.usage.output_tokens) == (3, 3)


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        (list[int], "```json\n[1, 2]\n```", [1, 2]),
        (Literal["a", "b"], '"b"', "b"),
        (bool, "false", False),
        (Receipt | None, "null", None),
    ],
)
async def test_a_type_that_is_no_object_is_described_in_the_prompt(hint, text, value):
    model = ScriptedModel([text])
    assert (await Agent(model, system="Be brief.", output=hint).run("hi")).output == value
    assert model.calls[0].messages[0].content.startswith("Be brief.\n\nGive your final answer")


async def test_text_needs_no_quotes():
    assert (await Agent(ScriptedModel(["a [1]"]), output=str).run("hi")).output == "a [1]"


def test_a_type_that_json_cannot_carry_is_refused_at_once():
    with pytest.raises(UsageError, match="output has a type"):
        Agent(ScriptedModel([]), output=History)


async def test_output_crosses_a_wire_and_reaches_another_agent_as_json():
    expert = Agent(ScriptedModel(lambda _: "So: {'cents': 5}"), output=Receipt, name="expert")
    async with expert.open() as conn:
        assert decode(encode(await conn.call(ModelCall(HI)))).value.output == {"cents": 5}
    answer = await Agent(echoing("expert", prompt="go"), [expert.as_tool()]).run("hi")
    assert answer.content == '{"cents":5}'


async def test_ask_json_shows_an_agent_its_results_and_lets_it_repeat_no_tool():
    paid = []
    model = ScriptedModel([ToolCall("refund"), "Done!", ToolCall("refund"), '{"cents": 5}'])

    async def over_a_wire(request):
        return decode(encode(await conn.call(decode(encode(request)))))

    async with Agent(model, {"refund": lambda: paid.append(5) or "paid 5"}).open() as conn:
        assert await ask_json(over_a_wire, HI, Receipt) == Receipt(5)
    assert paid == [5]
    assert [m.content for m in model.calls[2].messages[:4]] == ["hi", "", "paid 5", "Done!"]


@pytest.mark.parametrize("reason", ["refusal", "content_filter"])
async def test_a_refusal_runs_no_tool_and_gives_no_output(reason):
    class Refusing(Duplex):
        async def handle(self, request, call):
            return Completion("No.", tool_calls=(ToolCall("pay"),), finish_reason=reason)

    paid, history = [], History()
    answer = await Agent(Refusing(), {"pay": lambda: paid.append(1)}).run("hi", history=history)
    assert (answer.finish_reason, answer.tool_calls, paid) == (reason, (), [])
    assert [message.role for message in history.messages] == ["user", "assistant"]
    with pytest.raises(CallError, match="refused"):
        await Agent(Refusing(), output=Receipt).run("hi")
