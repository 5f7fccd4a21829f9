import asyncio

import anyio
import pytest
from msgspec.structs import replace

from frameweave.combinators import Call, Duplex
from frameweave.frames import (
    CallError,
    Completion,
    ModelCall,
    ModelResult,
    Step,
    ToolCall,
    Usage,
    UsageError,
)
from frameweave.harness import Agent, BehaviourTree, Budget, FallbackModel, FunctionModel, bt
from frameweave.harness.journal import offer_journal
from frameweave.testing import ScriptedModel
from frameweave.tools import tool

from .parts import HI, Recorded, calls, echoing, says


def forever(tokens, **options):
    """An agent that never answers, and its model."""
    model = ScriptedModel(lambda _: calls("again", tokens))
    return Agent(model, {"again": lambda: 1}, **options), model


async def test_steps_add_up_to_the_turn_and_nothing_counts_twice():
    small = ScriptedModel(lambda _: says("ok", 1000))

    @tool(uses=[small])
    async def summarise(call: Call) -> str:
        return (await call.connection(small).call(ModelCall(HI))).unwrap().content

    expert = Agent(FallbackModel(echoing("summarise")), [summarise], name="expert")
    frames = []
    agent = Agent(echoing("expert", prompt="go"), [expert.as_tool()])
    answer = await agent.run("hi", on_progress=frames.append)
    assert [f.usage.input_tokens for f in frames if isinstance(f, Step)] == [10, 1020]
    assert answer.usage == Usage(1040, 0)


async def test_a_sub_agent_stops_at_the_budget_above_it():
    expert, model = forever(400, name="expert")
    agent = Agent(echoing("expert", prompt="go"), [expert.as_tool()], budget=Budget(tokens=1000))
    with pytest.raises(CallError, match="budget of 1000 tokens") as caught:
        await agent.run("hi")
    assert (len(model.calls), caught.value.usage.input_tokens) == (3, 1210)


async def test_a_tool_that_calls_a_model_from_a_thread_is_stopped_too():
    model = ScriptedModel(lambda _: says("ok", 600))

    def burn() -> None:
        for _ in range(10):
            asyncio.run(Agent(model).run("hi"))

    with pytest.raises(CallError, match="budget_exceeded"):
        await Agent(echoing("burn"), [burn], budget=Budget(tokens=1000)).run("hi")
    assert len(model.calls) == 2


async def test_model_calls_count_only_the_agents_own():
    expert, model = forever(1, name="expert", budget=Budget(model_calls=5))
    agent = Agent(echoing("expert", prompt="go"), [expert.as_tool()], budget=Budget(model_calls=2))
    assert "budget of 5 model calls" in (await agent.run("hi")).content
    assert len(model.calls) == 5


async def test_turns_on_one_connection_have_their_own_accounts():
    agent, _ = forever(100, budget=Budget(tokens=300))
    async with agent.open() as conn:
        replies = await asyncio.gather(*(conn.call(ModelCall(HI)) for _ in range(20)))
    assert {(r.error.code, r.usage) for r in replies} == {("budget_exceeded", Usage(300, 0))}


async def test_a_task_that_outlives_a_turn_is_free_of_its_budget():
    over, tasks = asyncio.Event(), []

    async def later():
        await over.wait()
        return await Agent(ScriptedModel(["ok"])).run("hi")

    async def spawn() -> None:
        tasks.append(asyncio.create_task(later()))

    with pytest.raises(CallError, match="budget_exceeded"):
        await Agent(echoing("spawn"), [spawn], budget=Budget(tokens=1)).run("hi")
    over.set()
    assert (await tasks[0]).content == "ok"


async def test_an_interrupted_turn_reports_what_its_sub_agent_had_spent():
    request = ModelCall(HI)

    async def hang(_):
        yield Usage(7, 0)
        conn.cancel(request.call_id)
        await anyio.sleep_forever()

    model = FallbackModel(ScriptedModel([calls("again", 500)]), FunctionModel(hang))
    expert = Agent(model, {"again": lambda: 1}, name="expert")
    async with Agent(echoing("expert", prompt="go"), [expert.as_tool()]).open() as conn:
        reply = await conn.call(request)
    assert (reply.error.code, reply.usage) == ("cancelled", Usage(517, 0))


async def test_tokens_of_a_call_that_fails_are_counted():
    async def breaks(request):
        yield Usage(70, 0)
        raise CallError("model_error", "overloaded")

    model = FallbackModel(FunctionModel(breaks), ScriptedModel([says("ok")]))
    assert (await Agent(model).run("hi")).usage == Usage(80, 0)


async def test_what_a_remote_agent_reports_is_charged_even_if_it_failed():
    class Remote(Duplex):
        async def handle(self, request, call):
            async with forever(100, budget=Budget(model_calls=2))[0].open() as conn:
                failed = await conn.call(request)
            return replace(failed, usage=Usage(250, 0))

    async with Remote().open() as conn:
        reply = await conn.call(ModelCall(HI))
    assert (type(reply), reply.usage) == (ModelResult, Usage(250, 0))


async def test_a_replayed_call_is_charged_again():
    agent, model = forever(100, budget=Budget(tokens=1000))
    async with agent.open() as conn:
        with offer_journal(Recorded(calls("again", 950))):
            reply = await conn.call(ModelCall(HI))
    assert (len(model.calls), reply.usage) == (1, Usage(1050, 0))


async def test_cost_comes_from_list_prices():
    prices = pytest.importorskip("genai_prices")
    used = prices.Usage(
        input_tokens=9000, output_tokens=100, cache_read_tokens=5000, cache_write_tokens=2000
    )
    listed = float(prices.calc_price(used, "claude-sonnet-4-5").total_price)
    answer = Completion("ok", usage=Usage(9000, 100, 5000, 2000), model="claude-sonnet-4-5")
    model = ScriptedModel(lambda _: answer)
    assert (await Agent(model, price=True).run("hi")).usage.cost == listed > 0
    assert (await Agent(model).run("hi")).usage.cost is None
    tree = BehaviourTree(bt.Repeat(bt.CallModel(model, lambda _: "hi")))
    outcome = await tree.run(budget=Budget(cost=listed * 2.5))
    assert outcome.error.code == "budget_exceeded"
    assert outcome.spent.cost == pytest.approx(listed * 3)


async def test_a_cost_budget_and_its_prices_reach_sub_agents():
    expert, model = forever(400, name="expert")
    agent = Agent(
        echoing("expert", prompt="go"),
        [expert.as_tool()],
        budget=Budget(cost=1),
        price=lambda completion: completion.usage.input_tokens / 1000,
    )
    with pytest.raises(CallError, match=r"budget of \$1 has") as caught:
        await agent.run("hi")
    assert (len(model.calls), caught.value.usage.cost) == (3, pytest.approx(1.21))


@pytest.mark.parametrize(
    "price", [True, lambda _: None, lambda _: 1 / 0, lambda _: float("nan"), lambda _: -1]
)
async def test_an_unknown_price_is_never_zero(price):
    pytest.importorskip("genai_prices")
    agent, model = forever(1, budget=Budget(cost=100), price=price)
    with pytest.raises(CallError, match="call to 'scripted_model' is unknown") as caught:
        await agent.run("hi")
    assert (len(model.calls), caught.value.usage.cost) == (1, None)


async def test_a_call_with_no_tokens_reported_has_no_known_cost():
    answers = iter([ToolCall("again"), says("ok")])
    model = FunctionModel(lambda _: next(answers))
    answer = await Agent(model, {"again": lambda: 1}, price=lambda _: 0.5).run("hi")
    assert answer.usage.cost is None


def test_a_sum_has_a_cost_only_if_every_part_has():
    priced = Usage(1, 1, cost=0.25)
    assert (Usage() + priced + priced).cost == 0.5
    assert (priced + Usage(1, 0)).cost is (Usage() + Usage()).cost is None
    assert (Usage(1, 1, cost=0) + Usage()).cost == 0


@pytest.mark.parametrize("cost", [-1, float("nan")])
def test_a_cost_budget_is_checked(cost):
    with pytest.raises(UsageError, match="cost must be"):
        Budget(cost=cost)
