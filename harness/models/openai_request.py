"""Builds requests for OpenAI's chat completions."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from frameweave.combinators.conversation.chat_format import to_chat
from frameweave.frames import Message, ModelCall
from frameweave.tools import openai_tools

from .prompts import callable_tools, plain_name, plain_tools, valid_dialog


def chat_body(model: str, request: ModelCall) -> dict[str, Any]:
    """A new body for `/chat/completions`."""
    body: dict[str, Any] = {"model": model, "stream": True}
    # Ollama ignores `tool_choice`, so the model is shown only the tools that it may call.
    if tools := callable_tools(request):
        body["tools"] = openai_tools(plain_tools(tools))
        if (choice := request.tool_choice) != "auto":
            named = {"type": "function", "function": {"name": plain_name(choice)}}
            body["tool_choice"] = choice if choice == "required" else named
    if request.schema is not None:
        form = {"name": "answer", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    # Without tools no server needs the reasoning, and it would only fill the context.
    send_reasoning = bool(tools) or any(message.tool_calls for message in request.messages)
    messages = _media_after_results(valid_dialog(request.messages))
    body["messages"] = [_message(message, send_reasoning) for message in messages]
    body |= request.params
    # The older name first: servers that know only that one ignore the newer without a word.
    if "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    if body["stream"]:
        body.setdefault("stream_options", {"include_usage": True})
    return body


def _media_after_results(messages: Iterable[Message]) -> Iterator[Message]:
    """A tool's message can hold only text, so its media follow the step's last result."""
    for is_result, group in groupby(messages, lambda message: message.role == "tool"):
        if not is_result:
            yield from group
            continue
        results = list(group)
        yield from (replace(result, media=()) if result.media else result for result in results)
        if media := tuple(each for result in results for each in result.media):
            yield Message("user", "These are the files in the tool results above.", media=media)


def _message(message: Message, send_reasoning: bool) -> dict[str, Any]:
    wire = to_chat(message)
    state = (message.state or {}).get("openai", {})
    for call in wire.get("tool_calls", ()):
        call["function"]["name"] = plain_name(call["function"]["name"])
        if extra := state.get("calls", {}).get(call["id"]):
            call["extra_content"] = extra
    if message.role != "tool":
        wire.pop("tool_call_id", None)
    wire.pop("reasoning_content", None)  # Servers differ in whether they take it, and where.
    if not send_reasoning:
        return wire
    wire |= {key: state[key] for key in ("reasoning_details", "extra_content") if key in state}
    field = state.get("reasoning_field", "reasoning_content")
    if message.reasoning and field == "content":
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": message.reasoning}]}
        text = [{"type": "text", "text": message.content}] if message.content else []
        wire["content"] = [thinking, *text]
    elif message.reasoning:
        wire[field] = message.reasoning
    return wire
