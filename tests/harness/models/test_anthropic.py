import pytest

from frameweave.combinators import History
from frameweave.frames import Completion, Message, ToolCall, Usage
from frameweave.frames.models import INVALID_JSON
from frameweave.harness import Agent, AnthropicModel
from frameweave.harness.models.anthropic_reader import MAX_BLOCKS

from .server import HI, TOOLS, ask, plain, sse

pytest.importorskip("anthropic")

PING = {"type": "ping"}
USAGE = {"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 1}
START = {"type": "message_start", "message": {"model": "m-1", "content": [], "usage": USAGE}}


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def text(index, *pieces):
    deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
    return block(index, {"type": "text", "text": ""}, *deltas)


def tool_use(index, call_id, *pieces):
    deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
    return block(index, {"type": "tool_use", "id": call_id, "name": "add", "input": {}}, *deltas)


def message(*events, reason="end_turn"):
    usage = {"output_tokens": 7, "input_tokens": None}
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    return sse([PING, START, *events, ending, PING, {"type": "message_stop"}])


@pytest.fixture
def model(server):
    return AnthropicModel("m", base_url=server.url, attempts=1)


async def test_text_streams_and_usage_is_not_counted_twice(server, model):
    server.answer(message(*text(0, "a", "b"), {"type": "something_new"}))
    deltas = []
    messages = [Message("system", "S"), *HI, Message("assistant", " "), Message("system", "T"), *HI]
    result = await ask(model, messages, params={"stop": "END"}, on_progress=deltas.append)
    assert result.value == Completion("ab", usage=Usage(25, 7, 20), model="m-1")
    assert [delta.text for delta in deltas] == ["a", "b"]
    assert server.paths == ["/v1/messages"]
    assert server.bodies[0] == {
        "model": "m",
        "max_tokens": 8192,
        "stream": True,
        "system": "S\n\nT",
        "stop_sequences": ["END"],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}] * 2}],
    }


async def test_signed_thinking_goes_back_unchanged_with_all_results_in_one_message(server, model):
    async def add(a: int) -> int:
        return a + 1

    thinking = block(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "h"},
        {"type": "thinking_delta", "thinking": "m"},
        {"type": "signature_delta", "signature": "SIG"},
    )
    redacted = {"type": "redacted_thinking", "data": "OPAQUE"}
    cited = block(
        2,
        {"type": "text", "text": "", "citations": None},
        {"type": "citations_delta", "citation": {"n": 1}},
        {"type": "text_delta", "text": "So."},
    )
    calls = [*tool_use(3, "x", '{"a"', ": 1}"), *tool_use(4, "y", "")]
    first = message(*thinking, *block(1, redacted), *cited, *calls, reason="tool_use")
    server.answer(first, message(*text(0, "Two.")))
    history = History()
    assert (await Agent(model, [add]).run("go", history=history)).content == "Two."

    assert history.messages[1].reasoning == "hm"
    _, assistant, results = server.bodies[1]["messages"]
    assert assistant["content"] == [
        {"type": "thinking", "thinking": "hm", "signature": "SIG"},
        redacted,
        {"type": "text", "text": "So.", "citations": [{"n": 1}]},
        {"type": "tool_use", "id": "x", "name": "add", "input": {"a": 1}},
        {"type": "tool_use", "id": "y", "name": "add", "input": {}},
    ]
    good, bad = results["content"]
    assert good == {"type": "tool_result", "tool_use_id": "x", "content": "2"}
    assert (bad["tool_use_id"], bad["is_error"]) == ("y", True)


async def test_thinking_that_was_cut_off_unsigned_is_not_sent_back(server, model):
    cut = block(0, {"type": "thinking"}, {"type": "thinking_delta", "thinking": "h"})
    server.answer(message(*cut, reason="max_tokens"))
    said = (await ask(model)).value
    assert (said.reasoning, said.state, said.finish_reason) == ("h", None, "length")


@pytest.mark.parametrize(("pieces", "kept"), [(['{"a": '], '{"a": '), ([], "{")])
async def test_arguments_that_were_cut_off_are_never_guessed(server, model, pieces, kept):
    server.answer(message(*tool_use(0, "x", *pieces), reason="max_tokens"))
    assert (await ask(model)).value.tool_calls[0].arguments == {INVALID_JSON: kept}


async def test_a_history_from_another_model_is_made_acceptable(server, model):
    server.answer(message(*text(0, "ok")))
    call = ToolCall("add", call_id="functions.add:0")
    foreign = Message("assistant", "", "unsigned", (call,), state={"openai": {}})
    await ask(model, [*HI, foreign, Message("tool", "", call_id=call.call_id), *HI], tools=TOOLS)
    _, assistant, user = server.bodies[0]["messages"]
    (used,) = assistant["content"]
    assert used["id"].isidentifier()
    assert user["content"][0] == {"type": "tool_result", "tool_use_id": used["id"]}


@pytest.mark.parametrize("version", [None, "2023-06-01"])
async def test_sampling_settings_go_only_to_the_version_that_takes_them(server, version):
    server.answer(message(*text(0, "ok")))
    headers = version and {"anthropic-version": version}
    model = AnthropicModel("m", base_url=server.url, headers=headers)
    sampling = {"temperature": 0, "top_p": 1, "top_k": 5}
    await ask(model, params={**sampling, "max_completion_tokens": 9})
    assert (server.headers[0]["anthropic-version"] == "2023-06-01") == bool(version)
    assert server.bodies[0].keys() & sampling == (sampling.keys() if version else set())
    assert server.bodies[0]["max_tokens"] == 9


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("auto", None),
        ("required", {"type": "any"}),
        ("none", {"type": "none"}),
        ("sub", {"type": "tool", "name": "sub"}),
    ],
)
async def test_tools_and_the_choice_among_them(server, model, choice, sent):
    server.answer(message(*text(0, "ok")))
    await ask(model, tools=TOOLS, tool_choice=choice, params={"tools": [{"name": "hosted"}]})
    assert [tool["name"] for tool in server.bodies[0]["tools"]] == ["add", "sub", "hosted"]
    assert server.bodies[0].get("tool_choice") == sent


async def test_a_schema_goes_in_the_output_config(server, model):
    server.answer(message(*text(0, "{}")))
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    await ask(model, schema=schema, params={"output_config": {"effort": "low"}})
    form = {"type": "json_schema", "schema": {**schema, "additionalProperties": False}}
    assert server.bodies[0]["output_config"] == {"effort": "low", "format": form}


@pytest.mark.parametrize("inner", [{"type": "object", "additionalProperties": True}, {}])
async def test_a_schema_that_the_api_cannot_enforce_is_only_in_the_prompt(server, model, inner):
    server.answer(message(*text(0, "{}")))
    (await ask(model, schema={"type": "object", "properties": {"extra": inner}})).unwrap()
    assert "output_config" not in server.bodies[0]
    assert '"extra"' in server.bodies[0]["system"]


@pytest.mark.parametrize(
    ("reason", "ours"),
    [
        ("stop_sequence", "stop"),
        ("model_context_window_exceeded", "length"),
        ("refusal", "refusal"),
        ("pause_turn", "pause_turn"),
    ],
)
async def test_stop_reasons(server, model, reason, ours):
    server.answer(message(*text(0, "a"), reason=reason))
    assert (await ask(model)).value.finish_reason == ours


async def test_half_an_answer_never_passes_for_a_whole_one(server, model):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    for response, words in [
        (message(*text(0, "half"), overloaded), "Overloaded"),
        (message(*text(0, "{"), reason="schema_enforcement_failed"), "fit the schema"),
        (sse([START, *text(0, "half")]), "ended before"),
        (sse([START, *text(0, "half")], broken=True), "an incomplete answer from"),
    ]:
        server.answer(response)
        error = (await ask(model)).error
        assert words in error.message
        assert error.retryable


async def test_a_reply_that_is_not_streamed(server, model):
    content = [
        {"type": "text", "text": "a"},
        {"type": "tool_use", "id": "x", "name": "add", "input": {"a": 1}},
    ]
    server.answer(plain({"type": "message", "content": content, "stop_reason": "tool_use"}))
    said = (await ask(model, params={"stream": False})).value
    assert (said.content, said.tool_calls[0].arguments) == ("a", {"a": 1})


async def test_one_block_too_many(server, model):
    server.answer(message(*(text(index)[0] for index in range(MAX_BLOCKS + 1))))
    assert "blocks" in (await ask(model)).error.message


async def test_text_whose_block_was_never_started_is_kept(server, model):
    thought = block(0, {}, {"type": "thinking_delta", "thinking": "hm"})
    server.answer(message(*thought[1:], *text(1, "美", "国")[1:]))
    answer = (await ask(model)).unwrap()
    assert (answer.reasoning, answer.content) == ("hm", "美国")
