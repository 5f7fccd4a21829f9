import json

import pytest

from frameweave.frames import Completion, ModelCall, ToolCall, Usage
from frameweave.harness import Agent, FallbackModel, OpenAIModel
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter
from tests.combinators.monitoring.test_otel import Backend
from tests.harness.models.conftest import _no_real_keys_or_servers, server  # noqa: F401
from tests.harness.models.server import plain

from .parts import HI


async def turn(backend):
    look_up = ToolCall("look_up", {"word": "secret"}, call_id="call_1")
    answer = Completion("secret", usage=Usage(30, 4, 20), model="m-2")
    model = ScriptedModel([[look_up, Usage(10, 2)], answer], name="m")
    tools = [ToolRouter({"look_up": lambda word: word})]
    with backend.observe():
        async with Agent(FallbackModel(model), tools, system="secret", name="desk").open() as conn:
            await conn.call(ModelCall(HI, params={"temperature": 0.5}, stream_id="c1"))
    spans = backend.exporter.get_finished_spans()
    return [span for span in spans if "gen_ai.operation.name" in span.attributes]


async def test_each_operation_has_one_span_and_no_contents():
    backend = Backend()
    first, tool, second, agent = spans = await turn(backend)
    assert [s.name for s in spans] == [
        "chat m",
        "execute_tool look_up",
        "chat m",
        "invoke_agent desk",
    ]
    assert {span.attributes["gen_ai.conversation.id"] for span in spans} == {"c1"}
    assert [s.attributes["gen_ai.usage.input_tokens"] for s in (first, second, agent)] == [
        10,
        30,
        40,
    ]
    assert second.attributes.items() >= {
        ("gen_ai.request.model", "m"),
        ("gen_ai.request.temperature", 0.5),
        ("gen_ai.response.model", "m-2"),
        ("gen_ai.response.finish_reasons", ("stop",)),
        ("gen_ai.usage.cache_read.input_tokens", 20),
    }
    assert (tool.attributes["gen_ai.tool.call.id"], tool.parent) == ("call_1", agent.context)
    assert not any("secret" in span.to_json() for span in backend.exporter.get_finished_spans())


async def test_contents_on_request_and_only_names_that_the_conventions_have():
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

    _, tool, second, _ = spans = await turn(Backend(contents=True))
    used = {key for span in spans for key in span.attributes if key.startswith("gen_ai")}
    assert used <= {v for v in vars(gen_ai_attributes).values() if isinstance(v, str)}
    assert tool.attributes["gen_ai.tool.call.arguments"] == '{"word":"secret"}'
    sent = json.loads(second.attributes["gen_ai.input.messages"])
    kinds = [message["parts"][0]["type"] for message in sent]
    assert kinds == ["text", "text", "tool_call", "tool_call_response"]
    assert json.loads(second.attributes["gen_ai.output.messages"])[0]["finish_reason"] == "stop"


@pytest.mark.parametrize("messages", ["hi", None, [object()]])
async def test_a_bad_request_still_gets_its_answer(messages):
    with Backend(contents=True).observe():
        async with ScriptedModel([]).open() as conn:
            assert (await conn.call(ModelCall(messages))).error.code == "invalid_arguments"


async def test_a_servers_model_is_a_client_span(server):  # noqa: F811
    backend, model = Backend(), OpenAIModel("gpt-x", base_url=server.url, name="main")
    server.answer(plain({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}))
    with backend.observe():
        await Agent(model).run("hi")
    span = backend.spans()["chat gpt-x"]
    assert (span.kind.name, span.attributes["gen_ai.provider.name"]) == ("CLIENT", "openai")
