"""What holds for both adapters: errors, retries, limits, keys and names."""

import logging
import socket
import sys
import traceback
from itertools import chain, repeat

import pytest

from frameweave.combinators import record, source
from frameweave.frames import CallError, Message, MissingExtraError, ModelCall, UsageError, encode
from frameweave.harness import AnthropicModel, OpenAIModel, load_model
from frameweave.harness.models.draft import MAX_TOOL_CALLS
from frameweave.harness.models.http import MAX_EVENT_BYTES
from frameweave.stores.embeddings import OpenAIEmbedder

from .server import HI, Response, ask, plain, sse

pytest.importorskip("openai")
pytest.importorskip("anthropic")

KEY = "sk-test-0123456789abcdef"
AT_ONCE = {"retry-after-ms": "1"}
OK = plain(
    {"choices": [{"message": {"content": "ok"}}], "content": [{"type": "text", "text": "ok"}]}
)


@pytest.fixture(params=[OpenAIModel, AnthropicModel])
def adapter(request):
    return request.param


def error(status, **fields):
    return plain({"error": {"message": "why", **fields}}, status, AT_ONCE)


@pytest.mark.parametrize(
    ("response", "code", "retryable"),
    [
        (error(400, type="invalid_request_error"), "model_error", False),
        (error(401, code=401, type="authentication_error"), "model_error", False),
        (error(402, type="billing_error"), "model_error", False),
        (error(404, type="not_found_error", code=None), "model_error", False),
        (error(429, code="insufficient_quota"), "model_error", False),
        (error(429, type="rate_limit_error"), "model_error", True),
        (error(529, type="overloaded_error"), "model_error", True),
        (error(400, type="exceed_context_size_error", n_ctx=4096), "context_overflow", False),
        (plain("<html>why</html>", 502, AT_ONCE), "model_error", True),
        (plain({"error": "why"}, 413), "model_error", False),
    ],
)
async def test_errors_say_why_and_only_passing_ones_are_retried(
    server, adapter, response, code, retryable
):
    server.answer(response)
    failure = (await ask(adapter("m", base_url=server.url))).error
    assert (failure.code, failure.retryable) == (code, retryable)
    assert "why" in failure.message
    assert str(response.status) in failure.message
    assert len(server.bodies) == (3 if retryable else 1)


@pytest.mark.parametrize(
    "response",
    [
        error(401, message=f"{'.' * 560} wrong key {KEY}"),
        error(409),
        error(429, code="insufficient_quota"),
        error(429, type="rate_limit_error"),
        error(400, code="context_length_exceeded"),
        plain("<html>why</html>", 502, AT_ONCE),
        plain("x" * 1_000_000, 400),
    ],
)
async def test_the_embedder_fails_just_as_the_model_does(server, response):
    server.answer(response)
    options = {"base_url": server.url, "api_key": f"{KEY}\n"}
    expected = (await ask(OpenAIModel("openai:m", **options))).error
    requests = len(server.bodies)
    with pytest.raises(CallError) as caught:
        await OpenAIEmbedder("m", **options).embed(["a"])
    assert caught.value.args == (expected.code, expected.message, expected.retryable)
    assert [sent["authorization"] for sent in server.headers] == [f"Bearer {KEY}"] * 2 * requests
    assert KEY[:8] not in "".join(traceback.format_exception(caught.value))


async def test_a_throttled_call_succeeds_when_tried_again(server, adapter):
    server.answer(error(429), OK)
    assert (await ask(adapter("m", base_url=server.url))).value.content == "ok"


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "why"}}
WORD = {
    "choices": [{"delta": {"content": "So"}}],
    "content_block": {"type": "text", "text": "So"},
}


@pytest.mark.parametrize("events", [[OVERLOADED], []])
async def test_a_stream_that_fails_before_its_first_word_is_tried_again(server, adapter, events):
    server.answer(sse(events), OK)
    assert (await ask(adapter("m", base_url=server.url))).value.content == "ok"


async def test_a_stream_that_has_been_seen_is_not_tried_again(server, adapter):
    server.answer(sse([WORD, OVERLOADED]), OK)
    assert (await ask(adapter("m", base_url=server.url))).error.retryable
    assert len(server.bodies) == 1


@pytest.mark.parametrize("kinds", ["sss", "ess", "see", "ees"])
async def test_attempts_count_failures_of_both_kinds_together(server, adapter, kinds, monkeypatch):
    monkeypatch.setattr("frameweave.harness.models.http._FIRST_PAUSE", 0)
    server.answer(*(sse([OVERLOADED]) if kind == "s" else error(529) for kind in kinds), OK)
    assert "why" in (await ask(adapter("m", base_url=server.url))).error.message
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    ("kind", "written", "path"),
    [
        (AnthropicModel, "/v1", "/v1/messages"),
        (AnthropicModel, "/proxy/v1/messages/", "/proxy/v1/messages"),
        (AnthropicModel, "/v1beta", "/v1beta/v1/messages"),
        (OpenAIModel, "/v1/", "/v1/chat/completions"),
        (OpenAIModel, "/v1/chat/completions", "/v1/chat/completions"),
    ],
)
async def test_a_base_url_may_hold_the_start_of_the_path(server, kind, written, path):
    server.answer(OK)
    await ask(kind("m", base_url=server.url + written))
    assert server.paths == [path]


async def test_a_server_that_is_down_is_named(adapter):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        failure = (await ask(adapter("m", base_url=f"http://{address}", attempts=1))).error
    assert (failure.code, failure.retryable) == ("unavailable", True)
    assert address in failure.message


@pytest.mark.parametrize("body", ["<html>Welcome</html>", "", "{}", "[]", "data: {oops\n\n"])
async def test_a_server_that_is_no_chat_api(server, adapter, body):
    server.answer(sse([body]) if body.startswith("data") else plain(body))
    assert "as a chat API does" in (await ask(adapter("m", base_url=server.url))).error.message


@pytest.mark.parametrize("kind", ["event", "reply", "error"])
async def test_an_endless_body_is_cut_off(server, adapter, kind):
    endless = chain(["data: "], repeat("x" * 65_536))
    responses = {"event": sse(endless), "reply": Response(endless), "error": Response(endless, 400)}
    server.answer(responses[kind])
    failure = (await ask(adapter("m", base_url=server.url))).error
    assert failure.code == "model_error"
    assert len(failure.message) < 700
    assert kind == "error" or str(MAX_EVENT_BYTES) in failure.message.replace(",", "")


async def test_unfinished_tool_calls_count_against_the_limits(server):
    def chunk(call_id, arguments):
        call = {"id": call_id, "function": {"name": "f", "arguments": arguments}}
        return {"choices": [{"delta": {"tool_calls": [call]}}]}

    model = OpenAIModel("m", base_url=server.url)
    server.answer(sse(chunk(f"c{n}", "{}") for n in range(MAX_TOOL_CALLS + 1)))
    assert "tool calls" in (await ask(model)).error.message
    server.answer(sse(repeat(chunk("c", "x" * 100_000))))
    assert "longer than" in (await ask(model)).error.message


async def test_odd_text_is_sent_and_odd_values_are_refused(server, adapter):
    server.answer(OK)
    model = adapter("m", base_url=server.url)
    assert (await ask(model, [Message("user", "caf\udce9.txt")])).value.content == "ok"
    assert (await ask(model, params={"x": object()})).error.code == "invalid_arguments"


@pytest.mark.parametrize("given", ["argument", "environment", "header"])
async def test_the_key_reaches_the_server_and_shows_nowhere(
    server, adapter, given, monkeypatch, caplog, tmp_path
):
    caplog.set_level(logging.DEBUG)
    # Padded so that the key stands just where a long message is cut.
    server.answer(plain({"error": {"message": f"{'.' * 552} wrong key {KEY}"}}, 401))
    options = {"argument": {"api_key": KEY}, "header": {"headers": {"x-api-key": KEY}}}
    if given == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
        monkeypatch.setenv("ANTHROPIC_API_KEY", f"{KEY}\n")
    model = adapter("m", base_url=server.url, **options.get(given, {}))
    asked, answered = tmp_path / "asked.jsonl", tmp_path / "answered.jsonl"
    async with (source([ModelCall(HI)]) | record(asked) | model | record(answered)).stream() as out:
        [result] = [frame async for frame in out]
        scan = out.scan().to_json()
    recorded = asked.read_text() + answered.read_text()
    assert "MODEL_CALL" in recorded
    assert "wrong key [key]" in recorded
    assert any(value.endswith(KEY) for value in server.headers[0].values())
    assert "[key]" in result.error.message
    shown = [encode(result), recorded, scan, caplog.text, repr(model), model.describe()]
    assert caplog.text
    assert KEY[:8] not in str(shown)


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": f"{KEY}\nmore"},
        {"api_key": f"“{KEY}”"},
        {"headers": {"x": f"{KEY}\r\ny: z"}},
        {"base_url": f"http://me:{KEY}@127.0.0.1:1"},
        {"base_url": f"http://127.0.0.1:1/?key={KEY}"},
        {"base_url": "localhost:11434"},
        {"base_url": "http://127.0.0.1:port"},
        {"base_url": None},
        {"attempts": 0},
    ],
)
def test_options_that_cannot_work_are_refused_without_being_quoted(adapter, options):
    with pytest.raises(UsageError) as caught:
        adapter("m", **{"base_url": "http://127.0.0.1:1", **options})
    assert KEY not in str(caught.value)


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(MissingExtraError, match="'anthropic' extra"):
        AnthropicModel("m", base_url="http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("name", "kind", "model"),
    [
        ("qwen3:8b", OpenAIModel, "qwen3:8b"),
        ("openai:a:b", OpenAIModel, "a:b"),
        ("anthropic:c", AnthropicModel, "c"),
    ],
)
def test_models_by_name(name, kind, model):
    loaded = load_model(name, base_url="http://127.0.0.1:1")
    assert (type(loaded), loaded.model) == (kind, model)


async def test_a_bare_name_implies_no_vendor(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(UsageError, match="base URL"):
        load_model("m")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.answer(OK)
    assert (await ask(load_model("m"))).value.content == "ok"
