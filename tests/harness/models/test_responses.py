import pytest
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from frameweave import History
from frameweave.frames import Completion, Message, Usage
from frameweave.frames.models import INVALID_JSON
from frameweave.harness import Agent, OpenAIModel, load_model
from frameweave.harness.models.responses_reader import MAX_ITEMS

from .contracts import strict
from .replies import called, refusal, response, response_events, said, thought, whole_response
from .server import HI, TOOLS, ask, plain, sse

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
THOUGHT = thought("One.", "Two.", encrypted_content="SEALED")


@pytest.fixture
def model(model_for):
    return model_for("responses")


async def add(a: int) -> int:
    return a + 1


def incomplete(reason, *items):
    return response(*items, status="incomplete", incomplete_details={"reason": reason})


def test_the_events_in_these_tests_are_those_of_the_sdk():
    events = response_events(THOUGHT, said("ab"), called("add", "{}"))
    assert len(TypeAdapter(list[ResponseStreamEvent]).validate_python(events)) == len(events)


async def test_text_streams_and_nothing_is_stored(server, model):
    strict(server, lambda _: response(said("ab")))
    deltas = []
    result = await ask(model, [Message("system", "S"), *HI], on_progress=deltas.append)
    assert result.value == Completion("ab", usage=Usage(9, 7, 4), model="m-1")
    assert [delta.text for delta in deltas] == ["a", "b"]
    assert server.paths == ["/v1/responses"]
    assert server.bodies[0] == {
        "model": "m",
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "input": [
            {"type": "message", "role": "system", "content": "S"},
            {"type": "message", "role": "user", "content": "hi"},
        ],
    }


async def test_reasoning_and_phases_go_back_with_the_results(server, model):
    items = [THOUGHT, said("Adding.", phase="commentary"), called("add", '{"a":1}')]
    strict(server, lambda body: len(body["input"]) == 1 and response(*items))
    history = History()
    answer = await Agent(model, [add]).run("go", history=history)
    assert (answer.content, answer.usage) == ("ok", Usage(18, 14, 8))
    assert history.messages[1].reasoning == "One.\n\nTwo."
    output = {"type": "function_call_output", "call_id": "call_1", "output": "2"}
    assert server.bodies[1]["input"][1:] == [*items, output]


async def test_reasoning_that_the_server_did_not_keep_is_not_referred_to(server, model):
    strict(server, lambda body: len(body["input"]) == 1 and response(thought(), called("add", "")))
    await Agent(model, [add]).run("go")
    assert len(server.bodies) == 2
    assert not any("id" in item for item in server.bodies[1]["input"])


async def test_settings_for_chat_completions_are_translated(server, model):
    strict(server)
    params = {
        "max_tokens": 99,
        "reasoning_effort": "low",
        "reasoning": {"summary": "auto"},
        "verbosity": "low",
        "seed": 1,
        "store": True,
        "tools": [{"type": "web_search"}],
    }
    (await ask(model, tools=TOOLS, tool_choice="sub", schema=SCHEMA, params=params)).unwrap()
    [body] = server.bodies
    form = {"type": "json_schema", "name": "answer", "schema": SCHEMA, "strict": False}
    assert body["text"] == {"verbosity": "low", "format": form}
    assert body["reasoning"] == {"effort": "low", "summary": "auto"}
    assert (body["max_output_tokens"], body["store"]) == (99, True)
    assert [tool.get("name") for tool in body["tools"]] == ["add", "sub", None]
    assert body["tool_choice"] == {"type": "function", "name": "sub"}


@pytest.mark.parametrize(
    ("reply", "arguments"),
    [
        (response(called("add", "")), {}),
        (response(called("add", "", status="incomplete")), {INVALID_JSON: "{"}),
        (incomplete("max_output_tokens", called("add", "")), {INVALID_JSON: "{"}),
        (incomplete("steered", called("add", '{"a"')), {INVALID_JSON: '{"a"'}),
    ],
)
async def test_arguments_are_never_guessed(server, model, reply, arguments):
    server.answer(reply)
    assert (await ask(model)).value.tool_calls[0].arguments == arguments


async def test_arguments_that_come_only_as_deltas(server, model):
    events = response_events(item := called("add", '{"a":1}'))
    item["arguments"] = ""
    server.answer(sse(events))
    assert (await ask(model)).value.tool_calls[0].arguments == {"a": 1}


async def test_an_answer_that_is_only_reasoning_has_nothing_to_resend(server, model):
    server.answer(incomplete("max_output_tokens", THOUGHT))
    answer = (await ask(model)).value
    assert (answer.content, answer.finish_reason, answer.state) == ("", "length", None)


async def test_a_response_that_is_not_streamed(server, model):
    server.answer(plain(whole_response(THOUGHT, said("So."), called("add", '{"a":1}'))))
    answer = (await ask(model, params={"stream": False})).value
    assert (answer.reasoning, answer.content) == ("One.\n\nTwo.", "So.")
    assert (answer.finish_reason, answer.tool_calls[0].arguments) == ("tool_calls", {"a": 1})


def failed(code):
    return response_events(status="failed", error={"code": code, "message": "why"})[-1:]


@pytest.mark.parametrize(
    ("ending", "code", "retryable"),
    [
        ([], "unavailable", True),
        (failed("server_error"), "model_error", True),
        (failed("context_length_exceeded"), "context_overflow", False),
        ([{"type": "error", "code": "rate_limit_exceeded", "message": "why"}], "model_error", True),
        ([{"type": "error", "error": {"code": "insufficient_quota"}}], "model_error", False),
    ],
)
async def test_half_an_answer_never_passes_for_a_whole_one(server, model, ending, code, retryable):
    server.answer(sse([*response_events(said("half"), called("add", "{}"))[:-1], *ending]))
    error = (await ask(model)).error
    assert (error.code, error.retryable) == (code, retryable)


@pytest.mark.parametrize(
    ("count", "size", "words"), [(MAX_ITEMS + 1, 1, "items"), (5, 10**6, "long")]
)
async def test_what_is_kept_is_bounded(server, model, count, size, words):
    done = {"type": "response.output_item.done", "item": thought(encrypted_content="x" * size)}
    server.answer(sse([done] * count))
    assert words in (await ask(model)).error.message


async def test_a_model_by_name_moves_when_it_is_only_served_there(server):
    only = refusal(
        "This model is only supported in v1/responses and not in v1/chat/completions.", 404
    )
    strict(server, lambda body: "messages" in body and only)
    assert (await ask(load_model("openai:m", server.url))).value.content == "ok"


async def test_a_base_url_can_name_the_api(server):
    strict(server)
    (await ask(OpenAIModel("m", base_url=f"{server.url}/v1/responses/"))).unwrap()
    assert server.paths == ["/v1/responses"]
