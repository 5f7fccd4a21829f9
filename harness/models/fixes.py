"""The rewrites that the rows of `quirks.QUIRKS` use.

Each leaves alone a request that it does not apply to, which tells the caller to try the next row.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from frameweave.frames import Message, ModelCall
from frameweave.frames.models import SYSTEM_ROLES

from .anthropic_request import THINKING
from .apis import WireRequest
from .prompts import callable_tools, instruct, valid_dialog

_BINDING_BETA = "thinking-binding-controls-2026-08-01"


# Rewrites of a call


def ask_for_tool(request: ModelCall) -> ModelCall:
    if request.tool_choice in ("auto", "none"):
        return request
    request = replace(request, tools=callable_tools(request), tool_choice="auto")
    return instruct(request, "You must answer by calling a tool.")


def drop_schema(request: ModelCall) -> ModelCall:
    """The prompt still shows it."""
    return replace(request, schema=None)


def allow_reasoning(request: ModelCall) -> ModelCall:
    """Any other effort that is refused is the caller's own mistake."""
    params = {k: v for k, v in request.params.items() if (k, v) != ("reasoning_effort", "none")}
    return replace(request, params=params)


def drop_state(request: ModelCall) -> ModelCall:
    return replace(request, messages=tuple(replace(m, state=None) for m in request.messages))


def drop_thinking(request: ModelCall) -> ModelCall:
    """A caller who chose what a mismatch should do gets just that."""
    return request if "block_binding" in request.params.get("thinking", ()) else drop_state(request)


def drop_reasoning(request: ModelCall) -> ModelCall:
    return replace(request, messages=tuple(replace(m, reasoning="") for m in request.messages))


def end_with_user(request: ModelCall) -> ModelCall:
    said = [m.role for m in valid_dialog(request.messages) if m.role not in SYSTEM_ROLES]
    if said[-1:] != ["assistant"]:
        return request
    return replace(request, messages=(*request.messages, Message("user", "Continue.")))


def merge_neighbours(request: ModelCall) -> ModelCall:
    merged: list[Message] = []
    for message in valid_dialog(request.messages):
        if merged and merged[-1].role == message.role != "tool" and not merged[-1].tool_calls:
            last = merged.pop()
            content = "\n\n".join(filter(None, [last.content, message.content]))
            merged.append(replace(message, content=content, media=(*last.media, *message.media)))
        else:
            merged.append(message)
    return replace(request, messages=tuple(merged))


# Edits of a request to OpenAI's APIs


def drop_sampling(wire: WireRequest) -> None:
    wire.body.pop("temperature", None)
    wire.body.pop("top_p", None)


def drop_stream_options(wire: WireRequest) -> None:
    wire.body.pop("stream_options", None)


def rename_max_tokens(wire: WireRequest) -> None:
    if "max_tokens" in wire.body:
        wire.body["max_completion_tokens"] = wire.body.pop("max_tokens")


def drop_encrypted_reasoning(wire: WireRequest) -> None:
    if rest := [name for name in wire.body.pop("include") if name != "reasoning.encrypted_content"]:
        wire.body["include"] = rest


def use_json_mode(wire: WireRequest) -> None:
    """Only for our own schema, which the prompt also shows. One from `params` would be lost."""
    if wire.body.get("response_format", {}).get("json_schema", {}).get("name") == "answer":
        wire.body["response_format"] = {"type": "json_object"}


def add_empty_reasoning(wire: WireRequest) -> None:
    for message in wire.body["messages"]:
        if message["role"] == "assistant":
            message.setdefault("reasoning_content", message.pop("reasoning", ""))


def drop_signatures(wire: WireRequest) -> None:
    for message in wire.body["messages"]:
        message.pop("reasoning_details", None)
        for holder in (message, *message.get("tool_calls", ())):
            holder.pop("extra_content", None)


def sign_calls(wire: WireRequest) -> None:
    """Google documents this stand-in for the calls of another model. A step's first needs it."""
    stand_in = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    for message in wire.body["messages"]:
        for call in message.get("tool_calls", ())[:1]:
            call.setdefault("extra_content", stand_in)


def pdf_as_image(wire: WireRequest) -> None:
    for part in _parts(wire):
        if part["type"] == "file":
            part |= {"type": "image_url", "image_url": {"url": part.pop("file")["file_data"]}}


def acknowledge_results(wire: WireRequest) -> None:
    messages = wire.body["messages"]
    for place in reversed(range(1, len(messages))):
        if (messages[place - 1]["role"], messages[place]["role"]) == ("tool", "user"):
            messages.insert(place, {"role": "assistant", "content": "OK."})


def number_calls(wire: WireRequest) -> None:
    messages = wire.body["messages"]
    _number((each for m in messages for each in (m, *m.get("tool_calls", ()))), "tool_call_id")


# Edits of a request to Anthropic's API


def number_tool_uses(wire: WireRequest) -> None:
    _number((b for b in _parts(wire) if b["type"] in ("tool_use", "tool_result")), "tool_use_id")


def drop_stale_thinking(wire: WireRequest) -> None:
    """Have the server drop the blocks that no longer fit. Only adaptive thinking can ask that."""
    thinking = {"type": "adaptive", **wire.body.get("thinking", {})}
    if thinking["type"] != "adaptive" or "block_binding" in thinking:
        return
    if any(block.get("type") in THINKING for block in _parts(wire)):
        binding = {"prefix_mismatch_behavior": "drop_block"}
        wire.body["thinking"] = thinking | {"block_binding": binding}
        wire.headers["anthropic-beta"] = _BINDING_BETA


def _parts(wire: WireRequest) -> Iterator[dict[str, Any]]:
    for message in wire.body["messages"]:
        if isinstance(message["content"], list):
            yield from message["content"]


def _number(calls_and_results: Iterable[dict[str, Any]], result_key: str) -> None:
    """Give each call a distinct id of nine letters and digits, and its result the same."""
    numbers = count()
    renamed: dict[str, str] = {}
    for each in calls_and_results:
        if result_key in each:
            each[result_key] = renamed.get(each[result_key], each[result_key])
        elif "id" in each:
            renamed[each["id"]] = f"c{next(numbers):08}"
            each["id"] = renamed[each["id"]]
