"""The call tree reaches through agents, behaviour trees and sync tools."""

import asyncio

import anyio
import pytest

from frameweave import Call, Text, ToolCall, source, transform
from frameweave.combinators.runtime.pending_call import CURRENT_CALL
from frameweave.frames import Interim, Message, ModelCall
from frameweave.harness import Agent, FunctionModel, model_calls
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter, tool

pytestmark = pytest.mark.anyio

HI = (Message("user", "hi"),)


def use_the_tool(request):
    last = request.messages[-1]
    return last.content if last.role == "tool" else ToolCall(request.tools[0].name)


async def where(call: Call) -> str:
    path = [getattr(above.request, "name", "agent") for above in CURRENT_CALL.get().lineage()]
    return f"{call.request.stream_id}: {' < '.join(path)}, deadline {call.remaining is not None}"


async def test_a_sub_agents_tool_knows_its_conversation_and_deadline():
    async def ask() -> str:
        return (await Agent(ScriptedModel(use_the_tool), [where]).run("hi")).content

    async with Agent(ScriptedModel(use_the_tool), [ask]).open() as conn:
        reply = await conn.call(ModelCall(HI, stream_id="ann"), timeout=600)
    assert reply.unwrap().content == "ann: where < agent < ask < agent, deadline True"


@pytest.mark.parametrize("own_loop", [False, True])
async def test_a_call_from_a_sync_tools_thread_is_its_child(own_loop):
    async def call_where():
        async with ToolRouter([where]).open() as conn:
            return (await conn.call(ToolCall("where"))).unwrap()

    def blocking() -> str:
        if own_loop:
            return asyncio.run(call_where())
        return asyncio.run_coroutine_threadsafe(call_where(), loop).result()

    loop = asyncio.get_running_loop()
    async with ToolRouter([blocking], timeout=600).open() as conn:
        reply = await conn.call(ToolCall("blocking", stream_id="ann"))
    assert reply.unwrap() == "ann: where < blocking, deadline True"


async def test_cancelling_a_sync_tool_ends_the_call_that_its_thread_waits_for():
    loop, digging, replies = asyncio.get_running_loop(), anyio.Event(), asyncio.Queue()

    async def dig() -> None:
        digging.set()
        await anyio.sleep_forever()

    def blocking() -> None:
        reply = asyncio.run_coroutine_threadsafe(inner.call(ToolCall("dig")), loop).result()
        loop.call_soon_threadsafe(replies.put_nowait, reply)

    async with ToolRouter([dig]).open() as inner, ToolRouter([blocking]).open() as conn:
        await conn.send(ToolCall("blocking", call_id="c1"))
        await digging.wait()
        conn.cancel("c1")
        assert (await replies.get()).error.code == "cancelled"


async def test_a_model_shared_with_a_sub_agent_keeps_its_limit():
    running, counts = set(), []

    async def think(request):
        running.add(request.call_id)
        counts.append(len(running))
        await anyio.sleep(0.002)
        running.remove(request.call_id)
        return use_the_tool(request)

    model = FunctionModel(think, max_concurrency=2)
    expert = Agent(model, [where])

    @tool(uses=[expert])
    async def ask(call: Call) -> str:
        return (await call.forward(expert, ModelCall(HI))).unwrap().content

    async with Agent(model, [ask]).open() as conn:
        await asyncio.gather(*(conn.call(ModelCall(HI)) for _ in range(10)))
    assert (len(counts), max(counts)) == (40, 2)


async def test_a_tools_own_interim_frames_reach_the_agents_caller():
    class Card(Interim, frozen=True):
        title: str

    async def show(call: Call) -> None:
        await call.emit(Card("", "order 1"))

    frames, model = [], ScriptedModel([ToolCall("show", call_id="t1"), "ok"])
    await Agent(model, [show]).run("hi", on_progress=frames.append)
    (card,) = (frame for frame in frames if isinstance(frame, Card))
    assert (card.title, card.metadata["tool_call_id"]) == ("order 1", "t1")


async def test_a_transform_keeps_one_users_text_out_of_anothers_prompt():
    model = ScriptedModel(lambda request: "ok")
    said = [Text(" my address", stream_id="ann"), Text(" hello", stream_id="bob")]
    tidy = transform(lambda frame: Text(frame.text.strip()))
    await (source(said) | tidy | model_calls(history={}) | model).collect()
    assert [message.content for message in model.calls[-1].messages] == ["hello"]
