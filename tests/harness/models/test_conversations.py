"""Whole conversations, on all three APIs, against servers that refuse what the real ones do."""

import random

import pytest

from frameweave import End, History, Start, Text, bumper, source, tap
from frameweave.combinators.conversation.chat_format import to_chat
from frameweave.frames import Media, Message, ModelCall, ToolCall
from frameweave.harness import Agent, model_calls

from .contracts import RefusedError, check_chat, signature, strict
from .replies import DONE, called, claude, delta, fragment, response, said, thought
from .server import HI, ask, sse

APIS = ["chat", "responses", "messages"]
PNG = Media("image/png", b"\x89PNG")


def thinking(body):
    return {"type": "thinking", "thinking": "", "signature": signature(body, len(body["messages"]))}


def reply_to(body, kind):
    """An answer of one `kind`, after some thinking. Every call has the same id."""
    if "input" in body:
        items = {"text": [said("ok")], "call": [called("draw", "{}")], "empty": []}
        return response(thought("hm", encrypted_content="x"), *items[kind])
    if "stream_options" in body:
        call = fragment("draw", "{}", id="call.0", extra_content={"google": {}})
        chunks = {"text": [delta(content="ok")], "call": [call], "empty": []}
        return sse([delta(reasoning="hm"), *chunks[kind], delta("stop"), DONE])
    use = {"type": "tool_use", "id": "call_1", "name": "draw", "input": {}}
    blocks = {"text": [{"type": "text", "text": "ok"}], "call": [use], "empty": []}
    return claude(thinking(body), *blocks[kind])


@pytest.mark.parametrize("seed", range(3))
async def test_a_history_stays_valid_as_it_is_trimmed_and_moves_between_apis(
    server, model_for, seed
):
    rng = random.Random(seed)
    strict(server, lambda body: reply_to(body, rng.choice(["text", "call", "call", "empty"])))
    history = History([Message("assistant", "Summary: we met.")], limit=rng.randint(4, 14))
    agents = [Agent(model_for(api), {"draw": lambda: PNG}) for api in APIS]
    async with agents[0].open() as a, agents[1].open() as b, agents[2].open() as c:
        for turn in range(15):
            history.apply(Text(f"Question {turn}", "user"))
            request = ModelCall((Message("system", f"Day {turn // 4}"), *history.messages))
            result = await rng.choice([a, b, c]).call(request, on_progress=history.apply)
            assert result.error is None
            history.apply(result)
    assert len(set(server.paths)) == 3


async def test_claude_goes_on_after_the_bumper_has_rewritten_its_prompt(server, model_for):
    strict(server, lambda body: reply_to(body, "text"))
    model, history = model_for("messages"), History([Message("system", "Be brief.")])
    await Agent(model).run("hi", history=history)
    turn = [Start(), Text("Shorter.", "user"), Text("Yes.", "assistant"), End()]
    flow = source(turn) | bumper() | model_calls(history=history) | model | tap(history.apply)
    assert (await flow.collect())[-1].unwrap().content == "ok"
    assert (await Agent(model).run("And now?", history=history)).content == "ok"


@pytest.mark.parametrize("api", APIS)
async def test_a_summary_that_opens_the_history_is_kept(server, model_for, api):
    strict(server)
    messages = [Message("system", "S"), Message("assistant", "We met."), *HI]
    (await ask(model_for(api), messages)).unwrap()
    [body] = server.bodies
    assert "We met." in str(body)


@pytest.mark.parametrize(
    "messages",
    [
        [Message("assistant", "First"), *HI],
        [*HI, Message("assistant"), *HI],
        [*HI, Message("assistant", tool_calls=(ToolCall("f"),)), *HI],
        [*HI, Message("tool", call_id="x")],
        [*HI, Message("assistant", "Look.", media=(PNG,))],
        [*HI, Message("user", "hi", call_id="x")],
    ],
    ids=["opening", "empty", "unanswered", "unasked", "wrong part", "unknown field"],
)
def test_the_strict_server_would_refuse_a_history_as_it_is(messages):
    with pytest.raises(RefusedError):
        check_chat({"model": "m", "stream": True, "messages": list(map(to_chat, messages))})


REFUSAL = {"type": "refusal", "refusal": "No."}
USE = {"type": "tool_use", "id": "x", "name": "purge", "input": {}}
FILTERED = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", sse([fragment("purge", "", id="x"), delta("content_filter"), DONE])),
        ("chat", sse([fragment("purge", "{}"), delta("content_filter: X"), delta("stop"), DONE])),
        ("chat", sse([fragment("purge", "{}"), delta("tool_calls", refusal="No."), DONE])),
        ("responses", response(called("purge", ""), **FILTERED)),
        ("responses", response(called("purge", "{}"), said("", content=[REFUSAL]))),
        ("messages", claude({"type": "redacted_thinking", "data": "x"}, USE, reason="refusal")),
    ],
)
async def test_a_refusal_runs_no_tool_and_the_conversation_goes_on(server, model_for, api, reply):
    ran, history = [], History()
    agent = Agent(model_for(api), {"purge": lambda folder="everything": ran.append(folder)})
    server.answer(reply)
    assert (await agent.run("Purge tmp.", history=history)).finish_reason == "refusal"
    assert not ran
    strict(server)
    assert (await agent.run("Never mind.", history=history)).content == "ok"
