"""Pausing, and resuming with the same tools or with others."""

import asyncio

import pytest

from frameweave import ToolCall
from frameweave.harness import Agent, Conversations
from frameweave.testing import ScriptedModel
from frameweave.tools import tool

from .parts import answering, refused, said

pytestmark = pytest.mark.anyio


async def test_a_step_finishes_its_other_calls_and_resumes_elsewhere(shop, store):
    async with shop.open(store) as chats:
        paused = await chats.get("c").send("refund lookup", context="Ada")
        with refused("paused"):
            await chats.get("c").send("hello?")
    [asked] = paused.approvals
    assert (paused.status, asked.name, asked.metadata["tool_call_id"]) == (
        "paused",
        "refund",
        "call0",
    )
    async with shop.open(store) as chats:
        assert await chats.get("c").resume() == paused
        done = await chats.get("c").resume(approve=answering(paused))
    assert (done.id, done.content) == (paused.id, "refunded | order of Ada")
    assert (shop.ran, len(shop.requests)) == (["lookup", "refund"], 2)


async def test_each_answer_covers_one_call(shop, memory):
    async with shop.open(memory) as chats:
        chat = chats.get("c")
        first, second, third = (await chat.send("refund refund wire")).approvals
        turn = await chat.resume(approve={first.call_id: True, third.call_id: False})
        assert (turn.status, turn.approvals, shop.ran) == ("paused", (second,), ["refund"])
        turn = await chat.resume(approve={second.call_id: False})
        assert turn.content.count("Error (denied)") == 2

        # The model uses the same ids again.
        assert (await chat.send("refund")).status == "paused"
        with refused("not_found"):
            await chat.resume(approve={first.call_id: True})
    assert shop.ran == ["refund"]


async def test_an_approval_given_twice_runs_the_tool_once(shop, store):
    async with shop.open(store) as here, shop.open(store) as there:
        yes = answering(paused := await here.get("c").send("refund"))
        resumes = [chats.get("c").resume(approve=yes) for chats in (here, there, here, there)]
        assert {turn.content for turn in await asyncio.gather(*resumes)} == {"refunded"}
        assert (await there.get("c").resume(approve=yes)).content == "refunded"
        with refused("conflict"):
            await there.get("c").resume(approve=answering(paused, False))
    assert shop.ran == ["refund"]


async def test_of_two_answers_that_race_one_counts(shop, store):
    async with shop.open(store) as here, shop.open(store) as there:
        paused = await here.get("c").send("refund")
        yes, no = await asyncio.gather(
            here.get("c").resume(approve=answering(paused)),
            there.get("c").resume(approve=answering(paused, False)),
            return_exceptions=True,
        )
    winner, loser = (yes, no) if shop.ran else (no, yes)
    assert (winner.status, loser.code) == ("done", "conflict")


async def test_an_unknown_approval_stores_none_of_the_answers(shop, memory):
    async with shop.open(memory) as chats:
        chat = chats.get("c")
        paused = await chat.send("refund")
        with refused("not_found"):
            await chat.resume(approve=answering(paused) | {"call0": True})
        assert (await chat.turn(), shop.ran) == (paused, [])


async def test_a_resume_with_an_id_can_be_repeated(shop, memory):
    async with shop.open(memory) as chats:
        chat = chats.get("c")
        yes = answering(await chat.send("refund", id="m"))
        done = await chat.resume(approve=yes, id="r")
        await chat.send("later")
        assert await chat.resume(approve=yes, id="r") == done
        with refused("conflict"):
            await chat.resume(id="m")
        with refused("conflict"):
            await chat.send("refund", id="r")


async def test_interrupting_a_paused_turn_voids_its_approvals(shop, memory):
    async with shop.open(memory) as chats:
        chat = chats.get("c")
        paused = await chat.send("refund")
        assert (await chat.interrupt()).status == "interrupted"
        assert (await chat.resume(approve=answering(paused))).status == "interrupted"
        assert "before this call ran" in (await said(chat))[-1]
    assert shop.ran == []


async def test_an_expired_approval_is_denied_and_blocks_no_new_turn(shop, memory):
    async with shop.open(memory, approval_timeout=0.01) as chats:
        late, moved_on = chats.get("late"), chats.get("moved on")
        paused = await late.send("refund")
        await moved_on.send("refund", id="m")
        await asyncio.sleep(0.02)
        for _ in range(2):
            assert "denied" in (await late.resume(approve=answering(paused))).content
        assert (await moved_on.send("hi")).status == "done"
        assert (await moved_on.turn("m")).status == "interrupted"
    assert shop.ran == []


async def test_a_sub_agent_pauses_the_turn_and_resumes_inside(shop, store):
    inner = ScriptedModel([[ToolCall("lookup", {}), ToolCall("refund", {})], "Paid"])
    outer = ScriptedModel([ToolCall("ask", {"prompt": "Pay"}, call_id="a"), "All done"])
    agent = Agent(outer, [Agent(inner, shop.tools.values()).as_tool("ask")])
    async with Conversations(agent, store).open() as chats:
        paused = await chats.get("c").send("Go")
    assert [(c.name, c.metadata["tool_call_id"]) for c in paused.approvals] == [("refund", "a")]
    async with Conversations(agent, store).open() as chats:
        await chats.get("c").resume(approve=answering(paused))
        assert await said(chats.get("c")) == ["Go", "", "Paid", "All done"]
    assert shop.ran == ["lookup", "refund"]


async def test_an_approved_tool_that_is_gone_is_unknown(shop, memory):
    async with shop.open(memory) as chats:
        paused = await chats.get("c").send("refund")
    async with shop.open(memory, [shop.tools["lookup"]]) as chats:
        assert "unknown_tool" in (await chats.get("c").resume(approve=answering(paused))).content


async def test_a_request_stands_when_its_tool_no_longer_needs_approval(shop, memory):
    async with shop.open(memory) as chats:
        first, second = (await chats.get("c").send("refund refund")).approvals
    async with shop.open(memory, {"refund": lambda: shop.ran.append("free")}) as chats:
        turn = await chats.get("c").resume(approve={first.call_id: False})
        assert (turn.approvals, shop.ran) == ((second,), [])
        await chats.get("c").resume(approve={second.call_id: True})
    assert shop.ran == ["free"]


async def test_an_approval_does_not_cover_arguments_that_new_code_adds(shop, memory):
    @tool(approval=True)
    def refund(cents: int) -> None:
        shop.ran.append(cents)

    async with shop.open(memory) as chats:
        paused = await chats.get("c").send("refund")
    async with shop.open(memory, [refund]) as chats:
        turn = await chats.get("c").resume(approve=answering(paused))
    assert "invalid_arguments" in turn.content
    assert shop.ran == []


@pytest.mark.parametrize("change", ["idempotent", "gone", "approval"])
async def test_a_tool_that_was_running_stays_unknown_whatever_it_becomes(shop, memory, change):
    def ship() -> None:
        shop.ran.append("again")

    await shop.abandon(memory, "ship")
    tools = [] if change == "gone" else [tool(**{change: True})(ship)]
    async with shop.open(memory, tools) as chats:
        turn = await chats.get("c").resume()
        turn = await chats.get("c").resume(approve=answering(turn))
    assert "outcome_unknown" in turn.content
    assert shop.ran == ["ship"]
