"""A contract for each row of the table: a server that refuses as the real one does."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from frameweave.frames import Media, Message, ModelCall, ToolCall
from frameweave.harness.models.quirks import QUIRKS

from .contracts import BINDING_BETA, strict
from .replies import called, refusal, thought
from .server import HI, TOOLS, ask, plain

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
PNG, PDF = Media("image/png", b"\x89PNG"), Media("application/pdf", b"%PDF")


def step(call_id="call_1", *, media=(), **fields):
    asked = Message("assistant", tool_calls=(ToolCall("add", call_id=call_id),), **fields)
    return asked, Message("tool", "3", call_id=call_id, media=media)


def after(*messages, **fields):
    return ModelCall((*HI, *messages), TOOLS, **fields)


def has(*words):
    return lambda body: all(word in json.dumps(body) for word in words)


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


def gemini(message):
    return plain([{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}], 400)


def mistral(*location):
    detail = {"type": "extra_forbidden", "loc": location, "msg": "Extra inputs are not permitted"}
    return plain({"object": "error", "message": {"detail": [detail]}}, 422)


@dataclass
class Contract:
    api: str
    request: ModelCall
    refuses: Callable
    """Whether the server refuses this body."""
    error: object
    keeps: Callable = bool
    """What the body that is accepted must still hold."""


STALE = [{"type": "thinking", "thinking": "", "signature": "old"}, {"type": "text", "text": "Yes."}]
THINKER = Message("assistant", "Yes.", state={"anthropic": {"blocks": STALE}})
OTHER_KEY = {"openai": {"items": [thought(encrypted_content="other"), called("add", "{}")]}}
SIGNED = {"openai": {"calls": {"call_1": {"google": {}}}, "reasoning_details": [{"data": "x"}]}}

CONTRACTS = {
    "responses_only": Contract(
        "auto",
        after(params={"max_tokens": 50}),
        has('"messages"', '"tools"'),
        refusal(
            "Function tools with reasoning_effort are not supported for m in /v1/chat/completions."
            " To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        ),
        has('"max_output_tokens": 50', '"add"'),
    ),
    "max_completion_tokens": Contract(
        "chat",
        after(params={"max_completion_tokens": 7}),
        has('"max_tokens"'),
        refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        has('"max_completion_tokens": 7'),
    ),
    "no_sampling": Contract(
        "responses",
        after(params={"temperature": 0}),
        has("temperature"),
        refusal("Unsupported parameter: 'temperature' is not supported with this model."),
    ),
    "always_reasons": Contract(
        "chat",
        after(params={"reasoning_effort": "none"}),
        has("reasoning_effort"),
        refusal("Unsupported value: 'reasoning_effort' does not support 'none' with this model."),
    ),
    "no_encrypted_reasoning": Contract(
        "responses",
        after(params={"include": ["message.output_text.logprobs"]}),
        has("encrypted_content"),
        refusal("Encrypted content is not supported with this model."),
        has("logprobs"),
    ),
    "foreign_reasoning": Contract(
        "responses",
        after(*step(state=OTHER_KEY)),
        has("other"),
        refusal("The encrypted content could not be verified.", code="invalid_encrypted_content"),
        has('"function_call"', "reasoning.encrypted_content"),
    ),
    # For these three the strict server's own rules refuse.
    "bound_thinking": Contract("messages", after(THINKER, *HI), has("never"), None, has('"old"')),
    "invalid_thinking": Contract(
        "messages",
        after(THINKER, *HI, params={"thinking": {"type": "enabled", "budget_tokens": 1024}}),
        has("never"),
        None,
        has("Yes.", "budget_tokens"),
    ),
    "repeated_call_ids": Contract("messages", after(*step(), *step()), has("never"), None),
    "complex_schema": Contract(
        "messages",
        after(schema=SCHEMA, params={"output_config": {"effort": "low"}}),
        has("json_schema"),
        refusal("Schema is too complex for compilation."),
        has("fits this schema", "effort"),
    ),
    "unsigned_calls": Contract(
        "chat",
        after(*step()),
        lambda body: not has("thought_signature")(body),
        gemini("Function call is missing a thought_signature in functionCall parts."),
    ),
    "pdf_as_image": Contract(
        "chat",
        after(Message("user", media=(PDF,))),
        has('"file"'),
        gemini("Invalid content part type: file"),
        has('{"url": "data:application/pdf;base64,JVBERg=="}'),
    ),
    "no_schema_with_tools": Contract(
        "chat",
        after(schema=SCHEMA),
        has("response_format", "tools"),
        gemini("Function calling with a response mime type: 'application/json' is unsupported"),
        has("fits this schema", "tools"),
    ),
    "short_call_ids": Contract(
        "chat",
        after(*step("toolu_01"), *step("toolu_02")),
        lambda body: (
            not all(
                re.fullmatch("[a-zA-Z0-9]{9}", call["id"])
                for message in body["messages"]
                for call in message.get("tool_calls", ())
            )
        ),
        refusal("Tool call id was toolu_01 but must be a-z, A-Z, 0-9, with a length of 9."),
    ),
    "no_user_after_tool": Contract(
        "chat",
        after(*step(media=(PNG,))),
        lambda body: "tool user" in roles(body),
        refusal("Unexpected role 'user' after role 'tool'"),
        has("image_url"),
    ),
    "json_object": Contract(
        "chat",
        after(schema=SCHEMA),
        has("json_schema"),
        refusal("This response_format type is unavailable now"),
        has("json_object", "fits this schema"),
    ),
    "reasoning_always": Contract(
        "chat",
        after(*step()),
        lambda body: "reasoning_content" not in body["messages"][1],
        refusal("The `reasoning_content` in the thinking mode must be passed back"),
    ),
    "no_stream_options": Contract(
        "chat", after(), has("stream_options"), mistral("body", "stream_options")
    ),
    "no_signatures": Contract(
        "chat",
        after(*step(state=SIGNED, reasoning="hm")),
        lambda body: has("extra_content")(body) or has("reasoning_details")(body),
        refusal("'messages.1' : property 'reasoning_details' is unsupported"),
        has("hm"),
    ),
    "no_reasoning": Contract(
        "chat",
        after(*step(reasoning="hm")),
        has("reasoning_content"),
        mistral("body", "messages", 1, "assistant", "reasoning_content"),
    ),
    "alternating_roles": Contract(
        "chat",
        after(Message("assistant"), Message("user", "again")),
        lambda body: "user user" in roles(body),
        refusal("Conversation roles must alternate user/assistant/user/assistant/...", 500),
        has(r"hi\n\nagain"),
    ),
    "ask_for_tool": Contract(
        "messages",
        after(tool_choice="sub"),
        has("tool_choice"),
        refusal('tool_choice: type "tool" and "any" are not supported for this model.'),
        lambda body: [t["name"] for t in body["tools"]] == ["sub"] and "a tool" in body["system"],
    ),
    "no_prefill": Contract(
        "messages",
        after(Message("assistant", "So far")),
        lambda body: roles(body).endswith("assistant"),
        refusal("This model does not support assistant message prefill."),
        has("So far"),
    ),
    "no_images": Contract(
        "chat",
        after(*step(media=(PNG, PDF))),
        has("image_url"),
        refusal("No endpoints found that support image input", 404),
        has("image/png, 4 bytes is not shown", "file_data"),
    ),
    "refused_image": Contract(
        "messages",
        after(*step(media=(PNG,))),
        has('"image"'),
        refusal("messages.2.content.0.tool_result.content.1.image.source: image exceeds 5 MB"),
        has("is not shown"),
    ),
    "refused_pdf": Contract(
        "chat",
        after(*step(media=(PNG, PDF))),
        has("file_data"),
        refusal("unsupported content[].type"),
        has("application/pdf, 4 bytes is not shown", "image_url"),
    ),
}


def serve(server, contract):
    strict(server, lambda body: contract.refuses(body) and contract.error)


def test_each_row_has_a_contract():
    assert CONTRACTS.keys() == QUIRKS.keys()


@pytest.mark.parametrize("name", CONTRACTS)
async def test_a_refusal_is_worked_around_and_remembered_for_its_scope(server, model_for, name):
    contract = CONTRACTS[name]
    serve(server, contract)
    model, sent = model_for(contract.api), []
    for calls in (2, 1):
        async with model.open() as conn:
            for _ in range(calls):
                server.bodies.clear()
                assert (await conn.call(contract.request)).unwrap().content == "ok"
                assert contract.keeps(server.bodies[-1])
                sent.append(len(server.bodies))
    expected = {"call": [2, 2, 2], "connection": [2, 1, 2], "model": [2, 1, 1]}
    assert sent == expected[QUIRKS[name].scope]


async def test_stale_thinking_is_left_out_where_a_proxy_lacks_the_beta(server, model_for):
    unknown = refusal("thinking.block_binding: Extra inputs are not permitted")
    strict(server, lambda body: has("block_binding")(body) and unknown)
    (await ask(model_for("messages"), [*HI, THINKER, *HI])).unwrap()
    assert not has("thinking")(server.bodies[-1])


async def test_a_caller_who_wants_stale_thinking_to_fail_gets_the_error(server, model_for):
    strict(server)
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    model = model_for("messages", headers={"anthropic-beta": BINDING_BETA})
    result = await ask(model, [*HI, THINKER, *HI], params={"thinking": thinking})
    assert "bound to a different conversation" in result.error.message


async def test_the_callers_own_betas_are_kept(server, model_for):
    strict(server)
    async with model_for("messages", headers={"Anthropic-Beta": "mine"}).open() as conn:
        (await conn.call(after(THINKER, *HI))).unwrap()
    assert server.headers[-1]["anthropic-beta"] == f"mine,{BINDING_BETA}"


async def test_a_fix_never_changes_the_history(server, model_for):
    strict(server)
    used = {"type": "tool_use", "id": "call_1", "name": "add", "input": {}}
    request = after(*step(), *step(state={"anthropic": {"blocks": [used]}}))
    async with model_for("messages").open() as conn:
        (await conn.call(request)).unwrap()
    assert used["id"] == "call_1"


async def test_a_pinned_api_is_not_left(server, model_for):
    contract = CONTRACTS["responses_only"]
    serve(server, contract)
    async with model_for("chat").open() as conn:
        assert "/v1/responses" in (await conn.call(contract.request)).error.message
    assert server.paths == ["/v1/chat/completions"]


async def test_fixes_add_up_across_a_move(server, model_for):
    names = ("always_reasons", "responses_only", "no_sampling")

    def newest(body):
        effort = has('"none"')(body) and CONTRACTS["always_reasons"].error
        return effort or next((c.error for n in names if (c := CONTRACTS[n]).refuses(body)), None)

    strict(server, newest)
    request = after(params={"reasoning_effort": "none", "temperature": 0})
    async with model_for("auto").open() as conn:
        assert (await conn.call(request)).unwrap().content == "ok"
    assert server.paths == ["/v1/chat/completions"] * 2 + ["/v1/responses"] * 2
