"""Messages as the chat-completions dicts that most libraries take and give."""

import json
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
    """Read chat dicts. Raises `InputError` for a wrong shape, or content that is not text."""
    try:
        return [_message(chat) for chat in msgspec.convert(list(messages), list[_ChatMessage])]
    except msgspec.ValidationError as error:
        raise InputError(f"not a list of chat messages: {error}") from None


def _message(chat: _ChatMessage) -> Message:
    content = chat.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    calls = tuple(
        ToolCall(call.function.name, read_arguments(call.function.arguments), call_id=call.id)
        for call in chat.tool_calls or ()
    )
    return Message(chat.role, text, chat.reasoning_content or "", calls, chat.tool_call_id)


def read_arguments(given: str | dict[str, Any]) -> dict[str, Any]:
    """A tool call's arguments as a dict. Blank text and `null` mean that there are none.

    Never raises: other text that is not a JSON object is kept under the key `INVALID_JSON`.
    """
    if not isinstance(given, str):
        return given
    try:
        return msgspec.json.decode(given.strip() or "{}", type=dict[str, Any] | None) or {}
    except (ValueError, RecursionError):
        return {INVALID_JSON: given}


def to_chat(message: Message) -> dict[str, Any]:
    """A new dict for the message, without the optional fields that are empty.

    A tool argument that has no JSON form is written as its `str`.
    """
    chat: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.reasoning:
        chat["reasoning_content"] = message.reasoning
    if message.tool_calls:
        chat["tool_calls"] = [_chat_call(call) for call in message.tool_calls]
    if message.call_id:
        chat["tool_call_id"] = message.call_id
    return chat


def _chat_call(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = msgspec.json.encode(call.arguments, enc_hook=str).decode()
    except UnicodeEncodeError:  # msgspec refuses half a surrogate pair, as from a file name.
        arguments = json.dumps(call.arguments, ensure_ascii=False, default=str)
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.call_id, "type": "function", "function": function}
