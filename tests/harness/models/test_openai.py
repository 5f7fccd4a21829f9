import asyncio
import json
from itertools import chain, repeat

import pytest

from frameweave.frames import Completion, Message, ModelCall, ToolSpec, Usage
from frameweave.frames.models import INVALID_JSON
from frameweave.harness import Agent, OpenAIModel, ask_json

from .replies import DONE, delta, fragment, refusal, says
from .server import HI, TOOLS, ask, event, plain, sse

pytest.importorskip("openai")

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


@pytest.fixture
def model(server):
    return OpenAIModel("m", base_url=f"{server.url}/v1", attempts=1)


async def test_a_stream_with_empty_chunks_comments_and_unknown_fields(server, model):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}
    stream = [
        {"choices": [], "prompt_filter_results": []},
        ": keep-alive\n\n",
        delta(role="assistant", content=None),
        delta(reasoning_content="hm"),
        {"choices": [{"delta": None}], "usage": None, "model": "other"},
        delta(content="a"),
        {"choices": [{"index": 1, "delta": {"content": "a second choice"}}]},
        delta("stop", content="b", tool_calls=None),
        {"choices": [], "usage": usage, "timings": {}},
        DONE,
    ]
    server.answer(sse(stream))
    deltas = []
    result = await ask(model, params={"top_k": 3}, on_progress=deltas.append)
    assert result.value == Completion("ab", "hm", usage=Usage(9, 2, 4), model="other")
    assert [(d.kind, d.text) for d in deltas] == [("reasoning", "hm"), ("text", "a"), ("text", "b")]
    assert server.paths == ["/v1/chat/completions"]
    assert server.bodies[0] == {
        "model": "m",
        "messages": [{"role": "user", "content": "hi"}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "top_k": 3,
    }


async def test_a_stream_may_be_split_at_any_byte(server, model):
    text = "æ\u2028日本😀"
    data = (event(delta("stop", content=text)) + DONE).replace("\n", "\r\n").encode()
    server.answer(sse([bytes([byte]) for byte in data]))
    assert (await ask(model)).value.content == text


A, B = '{"a": 1}', '{"a": 2}'
TWO_CALLS = {
    "interleaved by index": [
        fragment("add", "", index=0, id="x"),
        fragment("add", '{"a"', index=1, id="y"),
        fragment(None, A, index=0),
        fragment(None, ": 2}", index=1),
    ],
    "one index": [fragment("add", A, index=0, id="x"), fragment("add", B, index=0, id="y")],
    "one index, in pieces": [
        fragment("add", None, index=0, id="x"),
        fragment(None, A, index=0, id=""),
        fragment("add", None, index=0, id="y"),
        fragment("", B, index=0),
    ],
    "no index": [fragment("add", id="x"), fragment(None, A), fragment("add", B, id="y")],
    "a known id at another index": [
        fragment("add", '{"a"', index=0, id="x"),
        fragment("add", B, index=1, id="y"),
        fragment(None, ": 1}", index=1, id="x"),
    ],
    "no ids": [fragment("add", A, index=0), fragment("add", B, index=1)],
    "no ids and one index": [fragment("add", A, index=0), fragment("add", B, index=0)],
    "one id for both": [fragment("add", A, index=0, id="x"), fragment("add", B, index=1, id="x")],
    "the name in every piece": [
        fragment("add", '{"a"', index=0, id="x"),
        fragment("add", ": 1}", index=0, id="x"),
        fragment("add", "", index=0, id="x"),
        fragment("add", B, index=1, id="y"),
    ],
    "one id, and each opens without arguments": [
        fragment("add", "", index=0, id="x"),
        fragment("add", "", index=1, id="x"),
        fragment(None, A, index=0, id="x"),
        fragment(None, B, index=1, id="x"),
    ],
    "a new id in every piece": [
        fragment("add", "", index=0, id="p"),
        fragment(None, '{"a"', index=0, id="q"),
        fragment(None, ": 1}", index=0, id="r"),
        fragment("add", "", index=1, id="s"),
        fragment(None, B, index=1, id="t"),
    ],
    "a new id and the name in every piece": [
        fragment("add", "", index=0, id="p"),
        fragment("add", A, index=0, id="q"),
        fragment("add", "", index=0, id="r"),
        fragment("add", "", index=1, id="s"),
        fragment("add", B, index=1, id="t"),
    ],
    "new ids and no index": [
        fragment("add", id="p"),
        fragment(None, A, id="q"),
        fragment("add", id="r"),
        fragment(None, B, id="s"),
    ],
    "a new index in every piece": [
        fragment("add", "", index=0, id="x"),
        fragment("add", A, index=1, id="x"),
        fragment("add", '{"a"', index=2, id="y"),
        fragment("add", ": 2}", index=3, id="y"),
    ],
    "the name in pieces": [
        fragment("a", index=0, id="x"),
        fragment("dd", A, index=0),
        fragment(None, B, index=1, id="y"),
        fragment("add", index=1),
    ],
    "objects": [fragment("add", {"a": 1}, id="x"), fragment("add", {"a": 2}, id="y")],
}


@pytest.mark.parametrize("fragments", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_two_tool_calls_however_they_are_streamed(server, model, fragments):
    server.answer(sse([*fragments, delta("stop"), {"choices": []}, DONE]))
    said = (await ask(model, tools=TOOLS)).value
    assert [(c.name, c.arguments) for c in said.tool_calls] == [
        ("add", {"a": 1}),
        ("add", {"a": 2}),
    ]
    assert len({call.call_id for call in said.tool_calls} - {""}) == 2
    assert said.finish_reason == "tool_calls"


@pytest.mark.parametrize(
    ("text", "finish", "arguments"),
    [
        ("", "tool_calls", {}),
        ("null", "function_call", {}),
        ("[1]", "tool_calls", {INVALID_JSON: "[1]"}),
        ('{"a": ', "length", {INVALID_JSON: '{"a": '}),
        ("", "length", {INVALID_JSON: "{"}),
        (" ", "model_length", {INVALID_JSON: "{"}),
        ("", "novel", {INVALID_JSON: "{"}),
        ("", None, {INVALID_JSON: "{"}),
        ({}, None, {}),
    ],
)
async def test_arguments_are_never_guessed(server, model, text, finish, arguments):
    server.answer(sse([fragment("add", text, id="x"), delta(finish), DONE]))
    assert (await ask(model)).value.tool_calls[0].arguments == arguments


async def test_arguments_that_found_no_call_leave_none_to_run_on_its_defaults(server, model):
    stray = [fragment("add", "", index=0, id="x"), fragment(None, A, index=1, id="y")]
    server.answer(sse([*stray, delta("tool_calls"), DONE]))
    assert (await ask(model)).value.tool_calls[0].arguments == {INVALID_JSON: "{"}


async def test_whole_calls_without_arguments_are_all_kept(server, model):
    calls = [{"id": name, "function": {"name": "add", "arguments": ""}} for name in "xy"]
    server.answer(plain({"choices": [{"message": {"tool_calls": calls}}]}))
    assert [call.arguments for call in (await ask(model)).value.tool_calls] == [{}, {}]


@pytest.mark.parametrize(
    ("chunks", "content", "reason"),
    [
        ([delta(reasoning_content="hm"), delta("length")], "", "length"),
        ([delta(refusal="No."), delta("stop")], "No.", "refusal"),
        ([delta("content_filter")], "", "refusal"),
        ([delta("novel", content="a")], "a", "novel"),
        ([delta(content="a")], "a", "stop"),
    ],
)
async def test_finish_reasons(server, model, chunks, content, reason):
    server.answer(sse([*chunks, DONE]))
    said = (await ask(model)).value
    assert (said.content, said.finish_reason) == (content, reason)


@pytest.mark.parametrize(
    ("ending", "broken", "code"),
    [
        ([], False, "unavailable"),
        ([], True, "unavailable"),
        ([delta("insufficient_system_resource"), DONE], False, "model_error"),
        ([delta("aborted"), DONE], False, "model_error"),
        ([{"error": {"message": "oops", "type": "server_error"}}], False, "model_error"),
        ([{"error": {"message": "oops", "code": 503}}], False, "model_error"),
    ],
)
async def test_half_an_answer_never_passes_for_a_whole_one(server, model, ending, broken, code):
    server.answer(sse([delta(content="half"), *ending], broken))
    error = (await ask(model)).error
    assert (error.code, error.retryable) == (code, True)


async def test_a_stream_that_breaks_after_the_last_word_lacks_only_its_usage(server, model):
    server.answer(sse([delta("stop", content="all")], broken=True))
    assert (await ask(model)).value == Completion("all")


async def test_a_reply_that_is_not_streamed_and_starts_with_blank_lines(server, model):
    call = {"id": "x", "function": {"name": "add", "arguments": A}}
    choice = {"message": {"content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}
    usage = {"prompt_tokens": 5, "prompt_tokens_details": {"cached_tokens": 3}}
    server.answer(plain("\n\n\n" + json.dumps({"choices": [choice], "usage": usage})))
    said = (await ask(model, params={"stream": False})).value
    assert (said.tool_calls[0].arguments, said.usage) == ({"a": 1}, Usage(5, 0, 3))
    assert "stream_options" not in server.bodies[0]


async def test_keep_alive_bytes_do_not_put_off_the_deadline(server):
    server.answer(sse(repeat(": keep-alive\n\n")))
    assert (await ask(OpenAIModel("m", base_url=server.url, timeout=0.3))).error.code == "timeout"


async def test_a_cancel_hangs_up_so_that_the_server_stops_writing(server, model):
    server.answer(sse(chain([delta(content="a")], repeat(": keep-alive\n\n"))))
    request = ModelCall(HI)
    async with model.open() as conn:
        result = await conn.call(request, on_progress=lambda _: conn.cancel(request.call_id))
        assert result.error.code == "cancelled"
        await server.client_left.wait()


async def test_a_connection_is_reused_and_one_that_is_dropped_is_retried(server):
    server.answer(says(), says(), None, says("again"))
    async with OpenAIModel("m", base_url=server.url).open() as conn:
        answers = [(await conn.call(ModelCall(HI))).unwrap().content for _ in range(3)]
    assert (answers, server.connections) == (["ok", "ok", "again"], 2)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_goes_back_with_tool_results_in_the_field_it_came_in(server, model, field):
    async def add(a: int) -> int:
        return a + 1

    thinking = [delta(**{field: "hm"}), fragment("add", A, id="x"), delta("tool_calls"), DONE]
    server.answer(sse(thinking), says("Two."))
    assert (await Agent(model, [add]).run("go")).content == "Two."
    call = {"id": "x", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}
    assert server.bodies[1]["messages"][1:] == [
        {"role": "assistant", "content": "", field: "hm", "tool_calls": [call]},
        {"role": "tool", "content": "2", "tool_call_id": "x"},
    ]


def deepseek(body):
    if body.get("response_format", {}).get("type") == "json_schema":
        return refusal("This response_format type is unavailable now")
    if "response_format" in body and "json" not in json.dumps(body["messages"]).lower():
        return refusal("Prompt must contain the word 'json'")
    if "tool_choice" in body and body.get("thinking") != {"type": "disabled"}:
        return refusal("Thinking mode does not support this tool_choice")
    assistants = [m for m in body["messages"] if m["role"] == "assistant"]
    if "tools" in body and not all("reasoning_content" in m for m in assistants):
        return refusal("The `reasoning_content` in the thinking mode must be passed back")
    return says()


async def test_a_refused_schema_becomes_json_mode_for_the_rest_of_the_connection(server, model):
    server.answer(deepseek)
    async with model.open() as conn:
        for _ in range(2):
            (await conn.call(ModelCall(HI, schema=SCHEMA))).unwrap()
    kinds = [body["response_format"]["type"] for body in server.bodies]
    assert kinds == ["json_schema", "json_object", "json_object"]
    assert '"n":{"type":"integer"}' in server.bodies[-1]["messages"][0]["content"]


async def test_a_refused_tool_choice_is_asked_for_in_words(server, model):
    server.answer(deepseek)
    async with model.open() as conn:
        for params in {}, {"thinking": {"type": "disabled"}}:
            (await conn.call(ModelCall(HI, TOOLS, params, tool_choice="sub"))).unwrap()
    _, asked, forced = server.bodies
    assert [tool["function"]["name"] for tool in asked["tools"]] == ["sub"]
    assert "calling a tool" in asked["messages"][0]["content"]
    assert forced["tool_choice"] == {"type": "function", "function": {"name": "sub"}}


async def test_a_history_from_another_model_gets_the_reasoning_that_is_demanded(server, model):
    server.answer(deepseek)
    (await ask(model, [*HI, Message("assistant", "yes"), *HI], tools=TOOLS)).unwrap()
    assert server.bodies[-1]["messages"][1]["reasoning_content"] == ""


async def test_the_token_limit_goes_by_the_name_that_all_servers_obey(server, model):
    server.answer(says())
    await ask(model, params={"max_completion_tokens": 7})
    assert {k: v for k, v in server.bodies[0].items() if "tokens" in k} == {"max_tokens": 7}


@pytest.mark.parametrize(
    "message",
    [
        "Invalid schema for response_format 'answer'",
        "temperature must be at most 2",
        '"auto" tool choice requires --enable-auto-tool-choice',
    ],
)
async def test_the_callers_own_mistake_is_reported_and_not_worked_around(server, model, message):
    server.answer(refusal(message))
    result = await ask(model, tools=TOOLS, schema=SCHEMA, params={"temperature": 5})
    assert message in result.error.message
    assert len(server.bodies) == 1


async def test_asking_again_comes_to_an_end(server, model):
    server.answer(refusal("unsupported: stream_options, response_format, tool_choice"))
    result = await ask(model, tools=TOOLS, schema=SCHEMA, tool_choice="required")
    assert (result.error.code, len(server.bodies)) == ("model_error", 4)


async def test_no_tools_are_shown_when_none_may_be_called(server, model):
    server.answer(says())
    await ask(model, tools=TOOLS, tool_choice="none")
    assert not {"tools", "tool_choice"} & server.bodies[0].keys()


async def test_a_tool_name_that_servers_refuse_is_changed_there_and_back(server, model):
    def call_it(body):
        name = body["tools"][0]["function"]["name"]
        assert name.isidentifier()
        assert len(name) <= 64
        return sse([fragment(name, "{}", id="x"), delta("tool_calls"), DONE])

    server.answer(call_it)
    name = "files.read/" + "x" * 64
    assert (await ask(model, tools=(ToolSpec(name, "", {}),))).value.tool_calls[0].name == name


async def test_a_generated_schema_has_its_type_at_the_root(server, model):
    server.answer(says())
    await ask(model, schema={"$ref": "#/$defs/N", "$defs": {"N": SCHEMA}})
    assert server.bodies[0]["response_format"]["json_schema"]["schema"] == SCHEMA


async def test_json_in_a_code_fence_is_unwrapped(server, model):
    server.answer(says('```json\n{"n": 2}\n```'))
    async with model.open() as conn:
        assert await ask_json(conn.call, HI, dict[str, int]) == {"n": 2}


async def test_many_streams_cancelled_at_once_leave_no_task_and_a_usable_model(server, model):
    async def cut(conn):
        request = ModelCall(HI)
        return await conn.call(request, on_progress=lambda _: conn.cancel(request.call_id))

    before = asyncio.all_tasks()
    server.answer(lambda _: sse(chain([delta(content="a")], repeat(": keep-alive\n\n"))))
    async with model.open() as conn:
        results = await asyncio.gather(*(cut(conn) for _ in range(20)))
        assert {result.error.code for result in results} == {"cancelled"}
        server.answer(says())
        assert (await conn.call(ModelCall(HI))).value.content == "ok"
    # The server's own tasks end only if each socket was really closed.
    if ending := asyncio.all_tasks() - before:
        await asyncio.wait(ending, timeout=30)
    assert asyncio.all_tasks() == before
