"""What the real servers demand of a request.

Shapes are checked against the request types in the vendors' SDKs, and unknown fields are refused.
The rules that types cannot express are written out here.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

from anthropic.types import message_create_params
from anthropic.types.beta import BetaThinkingConfigParam
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from typing_extensions import is_typeddict

from .replies import ok, refusal

BINDING_BETA = "thinking-binding-controls-2026-08-01"
# Fields that compatible servers add to chat completions. Those that refuse them are in test_quirks.
EXTENSIONS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


class RefusedError(Exception):
    pass


def demand(condition, message):
    if not condition:
        raise RefusedError(message)


def strict(server, reply=None):
    """Have the server refuse a bad request, and give any other `reply(body)`, or "ok"."""

    def answer(body):
        path = server.paths[-1]
        try:
            if "/messages" in path:
                check_messages(body, server.headers[-1])
            else:
                (check_responses if "/responses" in path else check_chat)(body)
        except RefusedError as error:
            return refusal(str(error), type="invalid_request_error")
        return (reply and reply(body)) or ok(path)

    server.answer(answer)


@cache
def fields_of(kind):
    return get_type_hints(kind, include_extras=True)


def fits(value, kind):
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return fits(value, inner[0])
    if origin in (Union, UnionType):
        return any(fits(value, option) for option in inner)
    if origin is Literal:
        return value in inner
    if is_typeddict(kind):
        return isinstance(value, dict) and not misfit(value, kind)
    if origin is not None and issubclass(origin, Mapping):
        return isinstance(value, dict)
    if origin is not None:
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    return kind is Any or isinstance(value, (int, float) if kind is float else kind)


def misfit(value, kind):
    """The first field that is missing, unknown or of the wrong type."""
    fields = fields_of(kind)
    missing = (name for name in fields if get_origin(fields[name]) is Required)
    return next((name for name in missing if name not in value), None) or next(
        (name for name in value if name not in fields or not fits(value[name], fields[name])), None
    )


def check_shape(body, kind):
    demand(not (field := misfit(body, kind)), f"Invalid shape of {field}")


def check_pairs(steps):
    """Each of `steps` is ("call", id), ("result", id) or ("said", role)."""
    waiting = []
    demand(steps and steps[0] == ("said", "user"), "The first message must be the user's")
    for kind, value in steps:
        if kind == "call":
            waiting.append(value)
        elif kind == "result":
            demand(value in waiting, "A result must follow its call")
            waiting.remove(value)
        else:
            demand(not waiting, "Each call must be followed by its result")
    demand(not waiting, "Each call must be followed by its result")


def check_names(names):
    demand(all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names), "Invalid name")


def without_extensions(value):
    if isinstance(value, list):
        return [without_extensions(item) for item in value]
    if isinstance(value, dict):
        return {k: without_extensions(v) for k, v in value.items() if k not in EXTENSIONS}
    return value


def check_chat(body):
    messages = without_extensions(body["messages"])
    check_shape(
        body | {"messages": messages}, completion_create_params.CompletionCreateParamsStreaming
    )
    check_names(tool["function"]["name"] for tool in body.get("tools", ()))
    demand("tools" in body or "tool_choice" not in body, "A choice of tool needs tools")
    steps = []
    for message in messages:
        role, calls = message["role"], message.get("tool_calls", ())
        demand(role != "assistant" or message["content"] or calls, "An answer cannot be empty")
        if role == "tool":
            steps.append(("result", message["tool_call_id"]))
        elif role != "system":
            steps += [("said", role), *(("call", call["id"]) for call in calls)]
    check_pairs(steps)


def check_responses(body):
    check_shape(body, response_create_params.ResponseCreateParamsStreaming)
    check_names(tool["name"] for tool in body.get("tools", ()) if tool["type"] == "function")
    items, steps = body["input"], []
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item["type"] == "reasoning":
            demand(body["store"] or item.get("encrypted_content"), "Items are not persisted")
            demand("id" in following, "Reasoning was provided without its required following item")
        elif item["type"] == "message" and item["role"] != "system":
            demand(item["role"] != "assistant" or item["content"], "An answer cannot be empty")
            steps.append(("said", item["role"]))
        elif item["type"].startswith("function_call"):
            check_names([item["call_id"]])
            steps.append(("call" if "name" in item else "result", item["call_id"]))
    check_pairs(steps)


def signature(body, upto):
    """Claude binds a thinking block to all that came before it."""
    prefix = [body.get("system"), body.get("tools"), body["messages"][:upto]]
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


def check_messages(body, headers):
    thinking = body.get("thinking", {})
    if BINDING_BETA in headers.get("anthropic-beta", "").split(",") and thinking:
        demand(fits(thinking, BetaThinkingConfigParam), "Invalid shape of thinking")
        body = {key: value for key, value in body.items() if key != "thinking"}
    check_shape(body, message_create_params.MessageCreateParamsStreaming)
    check_names(tool["name"] for tool in body.get("tools", ()))
    drops = thinking.get("block_binding") == {"prefix_mismatch_behavior": "drop_block"}
    steps = []
    for place, message in enumerate(body["messages"]):
        blocks = message["content"]
        demand(blocks and blocks[-1]["type"] != "thinking", "A message needs some content")
        for block in blocks:
            if block["type"] == "thinking":
                demand(
                    drops or block["signature"] == signature(body, place),
                    "Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation.",
                )
            elif block["type"] == "tool_use":
                check_names([block["id"]])
                demand(("call", block["id"]) not in steps, "`tool_use` ids must be unique")
                steps.append(("call", block["id"]))
            elif block["type"] == "tool_result":
                steps.append(("result", block["tool_use_id"]))
            else:
                demand(block.get("text", "x").strip(), "Text blocks must not be blank")
                steps.append(("said", message["role"]))
    check_pairs(steps)
