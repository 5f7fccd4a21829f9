"""All three APIs against a real llama.cpp server, whose address is in FRAMEWEAVE_LLAMA_URL.

Start it with `--jinja -c 4096` and a chat template that renders tools. These tests check the
protocol, so that a tiny model can pass them. They say nothing about the quality of answers.
"""

import os

import msgspec
import pytest

from frameweave.combinators import History
from frameweave.frames import Media, Message, ModelCall, Step, ToolCall
from frameweave.harness import Agent, AnthropicModel, Budget, OpenAIModel

from .server import ask

pytestmark = pytest.mark.live

PARAMS = {"temperature": 0, "max_tokens": 60}
STORY = (Message("user", "Tell me a long story."),)


@pytest.fixture
def url():
    return os.environ.get("FRAMEWEAVE_LLAMA_URL") or pytest.skip("FRAMEWEAVE_LLAMA_URL is not set")


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request):
    return request.param


@pytest.fixture
def model(api, url):
    if api != "messages":
        return OpenAIModel("any", base_url=f"{url}/v1", params=PARAMS, api=api)
    version = {"anthropic-version": "2023-06-01"}
    return AnthropicModel("any", base_url=url, params=PARAMS, headers=version)


async def test_calls_in_a_row_stream_up_to_their_limit(model, api):
    async with model.open() as conn:
        for _ in range(4):
            deltas = []
            request = ModelCall(STORY, params={"max_tokens": 6})
            said = (await conn.call(request, on_progress=deltas.append)).unwrap()
            assert len(deltas) > 1
            assert "".join(delta.text for delta in deltas) == said.content
            # llama.cpp calls every response complete, even one that it cut off.
            assert said.finish_reason == "length" or api == "responses"
            assert said.usage.output_tokens == 6
            assert said.usage.input_tokens > 0


async def test_a_cancel_frees_the_server(model):
    async with model.open() as conn:
        long = ModelCall(STORY, params={"max_tokens": 3000})
        result = await conn.call(long, on_progress=lambda _: conn.cancel(long.call_id))
        assert result.error.code == "cancelled"
        assert (await conn.call(ModelCall(STORY, params={"max_tokens": 2}))).unwrap().content


async def test_a_prompt_that_is_too_long(model):
    assert (await ask(model, [Message("user", "word " * 6000)])).error.code == "context_overflow"


async def test_a_model_without_vision_refuses_a_question_and_gets_past_a_result(model):
    image = (Media("image/png", b"\x89PNG\r\n\x1a\n"),)
    error = (await ask(model, [Message("user", "What is this?", media=image)])).error
    assert (error.code, error.retryable) == ("invalid_arguments", False)
    messages = [
        Message("assistant", "Summary: we met."),
        Message("user", "Draw."),
        Message("assistant", tool_calls=(ToolCall("draw", call_id="a"),)),
        Message("tool", "Done.", call_id="a", media=image),
    ]
    assert (await ask(model, messages, params={"max_tokens": 2})).unwrap().usage.output_tokens


async def test_a_schema_is_enforced(url):
    class Verdict(msgspec.Struct, forbid_unknown_fields=True):
        wet: bool

    model = OpenAIModel("any", base_url=f"{url}/v1", params=PARAMS)
    result = await ask(
        model, [Message("user", "Is rain wet?")], schema=msgspec.json.schema(Verdict)
    )
    assert isinstance(msgspec.json.decode(result.unwrap().content, type=Verdict), Verdict)


async def test_an_agent_runs_the_tool_that_the_model_calls(model):
    asked = []

    async def weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return "sunny"

    # A tiny model calls a tool only when it has seen that done.
    history = History(
        message
        for city in ("Paris", "Rome")
        for message in (
            Message("user", f"Weather in {city}?"),
            Message("assistant", tool_calls=(ToolCall("weather", {"city": city}, call_id=city),)),
            Message("tool", "sunny", call_id=city),
            Message("assistant", f"It is sunny in {city}."),
        )
    )
    frames = []
    agent = Agent(model, [weather], budget=Budget(model_calls=3))
    said = await agent.run("Weather in Oslo?", history=history, on_progress=frames.append)
    call, result = (frame.message for frame in frames if type(frame) is Step)
    assert asked == [call.tool_calls[0].arguments["city"]]
    assert (result.call_id, result.content) == (call.tool_calls[0].call_id, "sunny")
    assert said.content
