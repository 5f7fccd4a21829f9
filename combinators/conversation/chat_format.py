"""Messages as the chat-completions dicts that most libraries take and give."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from frameweave.frames import InputError, Message, ToolCall
from frameweave.frames.models import INVALID_JSON


class _ChatFunction(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] = "{}"


class _ChatCall(msgspec.Struct):
    id: str
    function: _ChatFunction


class _ChatPart(msgspec.Struct):
    text: str


class _ChatMessage(msgspec.Struct):
    role: str
    content: str | list[_ChatPart] | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ChatCall] | None = None
    tool_call_id: str | None = None


def from_chat(messages: Iterable[Mapping[str, Any]]) -> list[Message]:
    try:
        return [_message(chat) for chat in msgspec.convert(list(messages), list[_ChatMessage])]
    except msgspec.ValidationError as error:
        raise InputError(f"not a list of chat messages: {error}") from None


def _message(chat: _ChatMessage) -> Message:
    content = chat.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    calls = tuple(
        ToolCall(call.function.name, _arguments(call.function.arguments), call_id=call.id)
        for call in chat.tool_calls or ()
    )
    return Message(chat.role, text, chat.reasoning_content or "", calls, chat.tool_call_id)


def _arguments(given: str | dict[str, Any]) -> dict[str, Any]:
    try:
        return given if isinstance(given, dict) else msgspec.json.decode(given or "{}", type=dict)
    except msgspec.DecodeError:
        return {INVALID_JSON: given}


def to_chat(message: Message) -> dict[str, Any]:
    calls = [
        {
            "id": call.call_id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": msgspec.json.encode(call.arguments).decode(),
            },
        }
        for call in message.tool_calls
    ]
    extras = {
        "reasoning_content": message.reasoning,
        "tool_calls": calls,
        "tool_call_id": message.call_id,
    }
    present = {key: value for key, value in extras.items() if value}
    return {"role": message.role, "content": message.content, **present}
