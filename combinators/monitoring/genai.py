"""Calls to agents, models and tools, in the terms of OpenTelemetry's GenAI conventions."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from frameweave.frames import Completion, Message, ModelCall, ModelResult, ToolCall, ToolResult
from frameweave.frames.codec import plain

from ..runtime.dispatcher import Callee
from ..runtime.pending_call import PendingCall

MAX_RECORDED = 16_384
"""Characters of each text, and of a tool's arguments or result, that a span records."""

Attributes = dict[str, Any]

_SETTINGS = (
    "temperature", "top_p", "top_k", "max_tokens", "seed", "frequency_penalty", "presence_penalty",
)  # fmt: skip


class Operation(NamedTuple):
    """How a span starts. `remote` says that a server does the work."""

    span_name: str
    attributes: Attributes
    remote: bool = False


def operation_of(duplex: Callee, call: PendingCall, contents: bool) -> Operation | None:
    """The operation that a call is, or None if the conventions have no name for it.

    A duplex that only passes a call on is none, or a backend would count its work twice.
    """
    request, above = call.request, call.parent and call.parent.request
    if isinstance(request, ToolCall):
        if isinstance(above, ToolCall) and above.call_id == request.call_id:
            return None
        return _execute_tool(request, contents)
    if not isinstance(request, ModelCall):
        return None
    attributes = {"gen_ai.input.messages": _messages(request.messages)} if contents else {}
    if duplex.kind == "agent":
        attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": duplex.name}
        return Operation(f"invoke_agent {duplex.name}", attributes)
    if any(ModelCall in used.accepts for used in duplex.uses):
        return None
    return _chat(duplex, request, attributes)


def outcome_of(call: PendingCall, contents: bool) -> Attributes:
    """What an operation's reply adds to its span."""
    reply, attributes = call.reply, Attributes()
    if isinstance(reply, ToolResult) and contents and reply.error is None:
        attributes["gen_ai.tool.call.result"] = _json(reply.value)[:MAX_RECORDED]
    if not isinstance(reply, ModelResult):
        return attributes
    if (usage := reply.usage) is not None and usage.total_tokens:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        }
        if usage.cost is not None:
            attributes["frameweave.cost"] = usage.cost
    if isinstance(reply.value, Completion):
        reason = reply.value.finish_reason
        attributes["gen_ai.response.finish_reasons"] = (reason,)
        if reply.value.model:
            attributes["gen_ai.response.model"] = reply.value.model
        if contents:
            attributes["gen_ai.output.messages"] = _messages([reply.value.message], reason)
    return attributes


def _execute_tool(request: ToolCall, contents: bool) -> Operation:
    name = str(request.name)[:64]  # A model may make up any name.
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": str(request.metadata.get("tool_call_id", request.call_id)),
    }
    if contents:
        attributes["gen_ai.tool.call.arguments"] = _json(request.arguments)[:MAX_RECORDED]
    return Operation(f"execute_tool {name}", attributes)


def _chat(duplex: Callee, request: ModelCall, attributes: Attributes) -> Operation:
    model, provider = getattr(duplex, "model", None), getattr(duplex, "provider", None)
    model = model if isinstance(model, str) else duplex.name
    remote = isinstance(provider, str)
    attributes |= {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider if remote else "frameweave",
        "gen_ai.request.model": model,
    }
    if request.schema is not None:
        attributes["gen_ai.output.type"] = "json"
    for name in _SETTINGS if isinstance(request.params, dict) else ():
        if isinstance(value := request.params.get(name), int | float):
            attributes[f"gen_ai.request.{name}"] = value
    return Operation(f"chat {model}", attributes, remote)


def _messages(messages: Any, finish_reason: str | None = None) -> str:
    # The request has not been checked yet, and telemetry must never be what fails it.
    valid = (
        [m for m in messages if type(m) is Message] if isinstance(messages, tuple | list) else []
    )
    ending = {"finish_reason": finish_reason} if finish_reason else {}
    return _json([{"role": m.role, "parts": list(_parts(m)), **ending} for m in valid])


def _parts(message: Message) -> Iterator[Attributes]:
    text = str(message.content)[:MAX_RECORDED]
    if message.role == "tool":
        yield {"type": "tool_call_response", "id": message.call_id, "response": text}
    elif text:
        yield {"type": "text", "content": text}
    for call in message.tool_calls or ():
        arguments = _json(call.arguments)
        shown = call.arguments if len(arguments) <= MAX_RECORDED else arguments[:MAX_RECORDED]
        yield {"type": "tool_call", "id": call.call_id, "name": call.name, "arguments": shown}


def _json(value: Any) -> str:
    try:
        return msgspec.json.encode(value, enc_hook=plain).decode()
    except Exception:  # The hook runs the value's own code.
        return '"(no JSON form)"'
