import pytest

from frameweave.combinators import History
from frameweave.frames import CallError, ToolCall, UsageError, WrongTypeError
from frameweave.harness import Agent, Budget
from frameweave.testing import ScriptedModel


def names(request):
    return [spec.name for spec in request.tools]


async def test_the_other_agent_stays_active_until_it_hands_back():
    first = ScriptedModel([ToolCall("transfer_to_billing", call_id="0"), "Welcome back."])
    second = ScriptedModel(["1", "2", ToolCall("transfer_to_front_desk", call_id="0")])
    billing = Agent(
        second, {"pay": lambda: 0}, name="billing", system="B", output=int, description="Money."
    )
    desk, history = Agent(first, name="front desk", system="D", handoffs=[billing]), History()
    answers = [await desk.run(prompt, history=history) for prompt in "abc"]
    assert [(a.content, a.output) for a in answers] == [("1", 1), ("2", 2), ("Welcome back.", None)]
    assert names(first.calls[0]) == ["transfer_to_billing"]
    assert "Money." in first.calls[0].tools[0].description
    assert names(second.calls[0]) == ["pay", "transfer_to_front_desk"]
    assert [m.content[:1] for m in second.calls[0].messages] == ["B", "a", "", "H"]
    assert first.calls[1].messages[0].content == "D"


@pytest.mark.parametrize("limit", [1, 2, 3, 5])
async def test_a_hand_off_outlasts_the_trimming_of_its_message(limit):
    billing = Agent(ScriptedModel([*"1234", ToolCall("transfer_to_agent")]), name="billing")
    desk = Agent(ScriptedModel([ToolCall("transfer_to_billing"), *"xyz"]), handoffs=[billing])
    history = History(limit=limit)
    assert [(await desk.run("hi", history=history)).content for _ in range(7)] == list("1234xyz")


async def test_the_first_hand_off_of_a_step_wins_and_its_other_calls_run():
    legal = Agent(ScriptedModel(["Legal here."]), name="legal")
    sales = Agent(ScriptedModel(lambda _: "Sales here."), name="sales")
    step = [ToolCall("transfer_to_sales"), ToolCall("note"), ToolCall("transfer_to_legal")]
    desk = Agent(ScriptedModel([step]), {"note": lambda: "noted"}, handoffs=[legal, sales])
    history = History()
    assert (await desk.run("hi", history=history)).content == "Sales here."
    assert [m.content[:6] for m in history.messages[2:5]] == ["Handed", "noted", "Error "]
    assert (await desk.run("again", history=history)).content == "Sales here."


async def test_an_agent_reaches_only_its_own_tools_and_neighbours():
    far = Agent(ScriptedModel(["Far."]), {"secret": lambda: 1}, name="far")
    near = Agent(ScriptedModel([ToolCall("transfer_to_far")]), name="near", handoffs=[far])
    tries = [[ToolCall("transfer_to_far"), ToolCall("secret")], ToolCall("transfer_to_near")]
    history = History()
    answer = await Agent(ScriptedModel(tries), handoffs=[near]).run("hi", history=history)
    assert answer.content == "Far."
    assert all("unknown_tool" in message.content for message in history.messages[2:4])


async def test_agents_that_hand_to_and_fro_run_out_of_the_first_ones_budget():
    other = Agent(ScriptedModel(lambda _: ToolCall("transfer_to_agent")), name="other")
    model = ScriptedModel(lambda _: ToolCall("transfer_to_other"))
    with pytest.raises(CallError, match="budget of 6 model calls"):
        await Agent(model, handoffs=[other], budget=Budget(model_calls=6)).run("hi")
    assert len(model.calls) == 3


def test_hand_offs_that_cannot_work_are_refused_at_once():
    model = ScriptedModel([])
    with pytest.raises(UsageError, match="both named 'agent'"):
        Agent(model, handoffs=[Agent(model)])
    with pytest.raises(UsageError, match="a tool and a hand-off"):
        Agent(model, {"transfer_to_b": lambda: 0}, handoffs=[Agent(model, name="b")])
    for wrong in (Agent(model), [model]):
        with pytest.raises(WrongTypeError, match="list of agents"):
            Agent(model, handoffs=wrong)
