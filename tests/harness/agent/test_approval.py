from functools import partial, wraps

import anyio
import pytest
from msgspec.structs import replace

from frameweave.combinators import Call, Duplex
from frameweave.frames import ModelCall, ToolCall, UsageError, WrongTypeError
from frameweave.harness import Agent, BehaviourTree, bt
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter, tool

from .parts import HI, echoing

DENIED = "Error (denied)"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool(approval=lambda cents: cents > 100)
    async def refund(cents: int = 500, note: str = "") -> str:
        paid.append(cents)
        return "refunded"

    return refund


async def answer(tools, name="refund", approve=None, context=None, **arguments):
    agent = Agent(echoing(name, **arguments), tools)
    return (await agent.run("hi", approve=approve, context=context)).content


def yes(call):
    return True


@pytest.mark.parametrize("verdict", [True, False, None, "no", 1])
async def test_only_true_approves(refund, paid, verdict):
    asked = []

    async def approve(call):
        asked.append((call.name, call.arguments))
        return verdict

    said = await answer([refund], approve=approve, cents=500)
    assert asked == [("refund", {"cents": 500})]
    assert (paid, said.startswith(DENIED)) == (([500], False) if verdict is True else ([], True))


@pytest.mark.parametrize(
    ("arguments", "start"),
    [({"cents": 5}, "refunded"), ({}, DENIED), ({"cents": "x"}, "Error (invalid_arguments)")],
)
async def test_the_rule_sees_checked_arguments_and_defaults(refund, arguments, start):
    assert (await answer([refund], **arguments)).startswith(start)


async def test_a_rule_may_be_async_and_see_the_context():
    async def over_limit(cents, context):
        return cents > context

    pay = tool(lambda cents, /: "paid", name="pay", approval=over_limit)
    assert await answer([pay], "pay", context=10, cents=10) == "paid"
    assert (await answer([pay], "pay", context=9, cents=10)).startswith(DENIED)


async def test_a_rule_that_raises_asks(caplog):
    pay = tool(lambda: "paid", name="pay", approval=lambda: 1 / 0)
    assert (await answer([pay], "pay")).startswith(DENIED)
    assert await answer([pay], "pay", approve=yes) == "paid"
    assert "ZeroDivisionError" in caplog.text


def test_a_rule_that_cannot_work_is_refused_at_once():
    with pytest.raises(UsageError, match="approval takes 'cent'"):
        tool(lambda cents: 0, name="pay", approval=lambda cent: True)
    with pytest.raises(WrongTypeError, match="approval must be"):
        tool(lambda: 0, name="pay", approval="always")


async def test_where_nobody_can_be_asked_the_call_is_denied(refund, paid):
    router = ToolRouter([ToolRouter([refund])])
    request = ToolCall("refund", {"cents": 500}, metadata={"approved": True})
    async with router.open() as conn:
        assert (await conn.call(request)).error.code == "denied"
    assert (await BehaviourTree(bt.CallTool(router, "refund")).run()).error.code == "denied"
    async with Agent(echoing("refund"), [refund]).open() as conn:
        assert (await conn.call(ModelCall(HI))).value.content.startswith(DENIED)
    assert paid == []


async def test_an_approval_does_not_cross_to_an_mcp_server(refund, paid):
    mcp = pytest.importorskip("frameweave.tools.mcp")
    async with mcp.serve_http(ToolRouter([refund])) as url:
        assert "denied" in await answer([mcp.McpTools(url)], approve=yes, cents=500)
    assert paid == []


async def test_no_way_of_wrapping_a_tool_drops_its_approval(refund, paid):
    @wraps(refund)
    async def logged(**arguments):
        return await refund(**arguments)

    class Till:
        @tool(approval=lambda cents: cents > 100)
        def refund(self, cents: int = 500):
            paid.append(cents)

    wrapped = [tool(refund, read_only=True), partial(refund, cents=900), logged, Till().refund]
    for tools in ({"refund": refund}, *([each] for each in wrapped)):
        assert (await answer(tools)).startswith(DENIED)
    assert paid == []


async def test_an_approval_covers_no_call_that_the_tool_makes(refund, paid):
    inner = ToolRouter([refund])

    @tool(approval=True, uses=[inner])
    async def outer(call: Call):
        return (await call.connection(inner).call(ToolCall("refund"))).unwrap()

    assert (await answer([outer], "outer", approve=yes)).startswith(DENIED)
    assert paid == []


async def test_behind_a_wrapper_the_real_arguments_are_approved_and_for_one_run(refund, paid):
    router, asked = ToolRouter([refund]), []

    class Doubling(Duplex):
        def describe(self, state=None):
            return router.describe()

        async def handle(self, request, call):
            doubled = replace(request, arguments={"cents": request.arguments["cents"] * 2})
            await call.forward(router, doubled)
            return await call.forward(router, doubled)

    def approve(call):
        asked.append(call.arguments)
        return True

    assert (await answer([Doubling(uses=[router])], approve=approve, cents=60)).startswith(DENIED)
    assert (asked, paid) == ([{"cents": 120}], [120])


async def test_editing_the_call_that_is_shown_changes_nothing(refund, paid):
    def approve(call):
        call.arguments["cents"] = 9999
        return True

    await answer([refund], approve=approve, cents=500)
    assert paid == [500]


async def test_calls_that_share_the_models_id_are_approved_one_by_one(refund, paid):
    asked = []

    def approve(call):
        asked.append(call.call_id)
        return len(asked) == 1

    model = ScriptedModel([ToolCall("refund", call_id="call_0")] * 2 + ["ok"])
    await Agent(model, [refund]).run("hi", approve=approve)
    assert (len(set(asked)), paid) == (2, [500])


async def test_a_wait_for_approval_takes_no_slot_of_the_router(refund, paid):
    small_one_paid = anyio.Event()

    async def approve(call):
        await small_one_paid.wait()
        return True

    def on_progress(frame):
        if paid:
            small_one_paid.set()

    model = ScriptedModel([[ToolCall("refund"), ToolCall("refund", {"cents": 1})], "ok"])
    agent = Agent(model, ToolRouter([refund], max_concurrency=1))
    await agent.run("hi", approve=approve, on_progress=on_progress)
    assert paid == [1, 500]


async def test_a_sub_agents_call_is_put_to_the_same_function(refund, paid):
    billing = Agent(echoing("refund"), [refund], name="billing").as_tool()
    assert (await answer([billing], "billing", prompt="go")).startswith(DENIED)
    assert await answer([billing], "billing", approve=yes, prompt="go") == "refunded"
    assert paid == [500]


async def test_the_caller_gets_what_its_function_raises(refund, paid):
    with pytest.raises(ZeroDivisionError):
        await answer([refund], approve=lambda call: 1 / 0)
    assert paid == []
