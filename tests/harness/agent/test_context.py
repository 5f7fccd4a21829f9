from dataclasses import dataclass

import anyio
import pytest

from frameweave.combinators import Call, History
from frameweave.frames import Media, ModelCall, ToolCall, WrongTypeError, encode
from frameweave.harness import Agent
from frameweave.testing import ScriptedModel
from frameweave.tools import SyncCall, ToolRouter, tool

from .parts import HI, echoing


@dataclass
class Shop:
    name: str


async def whose(call: Call[Shop]) -> str:
    await anyio.sleep(0.001)
    return call.context.name


def whose_in_a_thread(call: SyncCall[Shop]) -> str:
    return call.context.name


async def whose_if_any(call: Call[Shop] | None = None) -> str:
    return call.context.name


@pytest.mark.parametrize("function", [whose, whose_in_a_thread, whose_if_any])
async def test_a_tool_gets_the_context_and_the_model_does_not(function):
    assert tool(function).spec.parameters["properties"] == {}
    agent = Agent(echoing(function.__name__), [function])
    assert (await agent.run("hi", context=Shop("acme"))).content == "acme"


async def test_conversations_on_one_connection_keep_their_own_context_in_sub_agents():
    expert = Agent(echoing("whose"), [whose], name="expert")
    answers = {}

    async def converse(name):
        async with conn.stream(ModelCall(HI), context=Shop(name)) as frames:
            answers[name] = [frame async for frame in frames][-1].unwrap().content

    agent = Agent(echoing("expert", prompt="whose?"), [expert.as_tool()])
    async with agent.open() as conn, anyio.create_task_group() as group:
        for number in range(100):
            group.start_soon(converse, f"shop-{number}")
    assert len(answers) == 100
    assert all(name == answer for name, answer in answers.items())


async def test_an_inner_call_may_have_a_context_of_its_own():
    inner = ToolRouter([whose])

    @tool(uses=[inner])
    async def both(call: Call[Shop]) -> list[str]:
        conn = call.connection(inner)
        own = await conn.call(ToolCall("whose"), context=Shop("other"))
        return [own.value, (await conn.call(ToolCall("whose"))).value]

    async with ToolRouter([both]).open() as conn:
        assert (await conn.call(ToolCall("both"), context=Shop("acme"))).value == ["other", "acme"]


async def test_no_frame_holds_the_context():
    seen = []

    async def note(call: Call) -> None:
        seen.append(call.request)

    model = echoing("note")
    await Agent(model, [note]).run("hi", context="s3cret", on_progress=seen.append)
    assert len(seen) > 3
    assert not any(b"s3cret" in encode(frame) for frame in (*seen, *model.calls))


async def test_a_repeated_id_of_the_models_gets_a_new_idempotency_key():
    seen = []

    async def note(call: Call) -> None:
        seen.append(call.request.metadata)

    model = ScriptedModel([ToolCall("note", call_id="call_0")] * 2 + ["ok"])
    async with Agent(model, [note]).open() as conn:
        await conn.call(ModelCall(HI, metadata={"tenant": "a", "idempotency_key": "given"}))
    assert [(m["tool_call_id"], m["tenant"]) for m in seen] == [("call_0", "a")] * 2
    assert len({"given", *(m["idempotency_key"] for m in seen)}) == 3


async def test_media_go_with_the_prompt():
    model, history, photo = ScriptedModel(["A cat."]), History(), Media("image/png", b"png")
    await Agent(model).run("What is it?", photo, history=history)
    (sent,) = model.calls[0].messages
    assert (sent.content, sent.media) == ("What is it?", (photo,))
    assert history.messages[0] == sent
    with pytest.raises(WrongTypeError, match="only Media"):
        await Agent(model).run("Hi", history)
