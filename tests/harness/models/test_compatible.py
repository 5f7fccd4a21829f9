"""What Gemini, OpenRouter, Mistral, Groq and Azure add to chat completions."""

import pytest

from frameweave import History, decode, encode
from frameweave.frames import ModelCall, Usage
from frameweave.harness import Agent, OpenAIModel

from .contracts import strict
from .replies import DONE, delta, fragment, refusal, says
from .server import TOOLS, ask, plain, sse


async def add(a: int = 0) -> int:
    return a + 1


async def sent_back(server, model_for, *chunks):
    """The assistant's message as it is resent, by a history that has crossed a wire."""
    server.answer(sse([*chunks, delta("tool_calls"), DONE]), says())
    history, model = History(), model_for("chat")
    await Agent(model, [add]).run("go", history=history)
    await ask(model, decode(encode(ModelCall(history.messages))).messages)
    assert server.bodies[1]["messages"][1] == server.bodies[2]["messages"][1]
    return server.bodies[1]["messages"][1]


async def test_gemini_gets_each_signature_back_on_its_own_call(server, model_for):
    first, second = ({"google": {"thought_signature": name}} for name in "12")
    message = await sent_back(
        server,
        model_for,
        fragment("add", "{}", index=0, id="", extra_content=first),
        fragment("add", "{}", index=1, id=""),
        fragment("add", "{}", index=2, id=""),
        fragment(index=2, extra_content=second),
    )
    assert [call.get("extra_content") for call in message["tool_calls"]] == [first, None, second]


async def test_openrouter_gets_its_details_back_whole(server, model_for):
    text = {"type": "reasoning.text", "index": 0, "format": "f"}
    encrypted = {"type": "reasoning.encrypted", "index": 0, "data": "abc"}
    pieces = [
        text | {"text": "h", "signature": ""},
        text | {"text": "m"},
        text | {"signature": "SIG"},
        text | {"text": "next"},
        encrypted,
        encrypted,
    ]
    chunks = [delta(reasoning=piece.get("text"), reasoning_details=[piece]) for piece in pieces]
    message = await sent_back(server, model_for, *chunks, fragment("add", "{}", id="x"))
    whole = [text | {"text": "hm", "signature": "SIG"}, *pieces[3:]]
    assert message["reasoning_details"] == whole


async def test_mistrals_parts_are_read_and_sent_back(server, model_for):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "So."},
    ]
    chunks = [delta(content=[part]) for part in (*parts, {"type": "reference", "ids": [1]})]
    message = await sent_back(server, model_for, *chunks, fragment("add", "{}", id="x"))
    assert message["content"] == parts


@pytest.mark.parametrize(
    ("chunk", "usage"),
    [
        ({"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 95}}, (10, 85)),
        ({"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}, (10, 5)),
        ({"usage": {"total_tokens": 15}}, (0, 0)),
        ({"x_groq": {"id": "r", "usage": {"prompt_tokens": 3, "completion_tokens": 2}}}, (3, 2)),
    ],
)
async def test_all_tokens_are_counted_once(server, model_for, chunk, usage):
    server.answer(sse([delta("stop", content="a"), chunk, DONE]))
    assert (await ask(model_for("chat"))).value.usage == Usage(*usage)


CLASSIC = "/openai/deployments/mine"


@pytest.mark.parametrize("written", [CLASSIC, f"{CLASSIC}/", f"{CLASSIC}/chat/completions"])
async def test_azure_gets_its_version_and_key_on_both_apis(server, written):
    strict(server, lambda body: "messages" in body and refusal("Use /v1/responses instead."))
    model = OpenAIModel("m", base_url=f"{server.url}{written}?api-version=v", api_key="secret")
    (await ask(model, tools=TOOLS)).unwrap()
    assert server.paths == [
        f"{CLASSIC}/chat/completions?api-version=v",
        "/openai/responses?api-version=v",
    ]
    assert [headers["api-key"] for headers in server.headers] == ["secret"] * 2
    assert server.bodies[1]["model"] == "mine"


async def test_azures_key_does_not_follow_a_redirect(server):
    server.answer(plain("", 307, {"location": f"{server.url}/elsewhere"}), says())
    model = OpenAIModel("m", base_url=f"{server.url}{CLASSIC}?api-version=v", api_key="secret")
    assert "307" in (await ask(model)).error.message
    assert len(server.paths) == 1
