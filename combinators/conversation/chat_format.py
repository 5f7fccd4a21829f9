"""Messages as the chat-completions dicts that most libraries take and give."""

import json
import mimetypes
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from frameweave.frames import InputError, Media, Message, ToolCall, UsageError
from frameweave.frames.models import INVALID_JSON


class _ChatFunction(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] = "{}"


class _ChatCall(msgspec.Struct):
    id: str
    function: _ChatFunction


class _ChatImage(msgspec.Struct):
    url: str


class _ChatFile(msgspec.Struct):
    file_data: str


class _ChatPart(msgspec.Struct):
    text: str | None = None
    image_url: _ChatImage | None = None
    file: _ChatFile | None = None

    def __post_init__(self) -> None:
        if self.text is None and not (self.image_url or self.file):
            raise ValueError("A part needs `text`, `image_url` or `file`")


class _ChatMessage(msgspec.Struct):
    role: str
    content: str | list[_ChatPart] | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ChatCall] | None = None
    tool_call_id: str | None = None


def from_chat(messages: Iterable[Mapping[str, Any]]) -> list[Message]:
    """Read chat dicts. Raises `InputError` for a wrong shape, or a part of an unknown kind."""
    try:
        return [_message(chat) for chat in msgspec.convert(list(messages), list[_ChatMessage])]
    except (msgspec.ValidationError, UsageError) as error:
        raise InputError(f"not a list of chat messages: {error}") from None


def _message(chat: _ChatMessage) -> Message:
    parts = [_ChatPart(chat.content)] if isinstance(chat.content, str) else chat.content or []
    text = "".join(part.text or "" for part in parts)
    media = tuple(each for part in parts if (each := _media(part)))
    calls = tuple(
        ToolCall(call.function.name, read_arguments(call.function.arguments), call_id=call.id)
        for call in chat.tool_calls or ()
    )
    reasoning = chat.reasoning_content or ""
    return Message(chat.role, text, reasoning, calls, chat.tool_call_id, media=media)


def _media(part: _ChatPart) -> Media | None:
    if part.image_url:
        # The server reads an image's type from what it fetches, so none is guessed.
        url, mime_type = part.image_url.url, "image/*"
    elif part.file:
        url = part.file.file_data
        if ":" not in url[:10]:
            raise UsageError("file_data must be a data: URL or an address")
        mime_type = mimetypes.guess_type(url[:2000])[0] or "application/pdf"
    else:
        return None
    if url.startswith("data:"):
        mime_type = url[5:200].partition(",")[0]
    return Media(mime_type, url=url)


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
    """A new dict for the message, without the optional fields that are empty."""
    chat: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.media:
        text = [{"type": "text", "text": message.content}] if message.content else []
        chat["content"] = [*text, *map(_chat_part, message.media)]
    if message.reasoning:
        chat["reasoning_content"] = message.reasoning
    if message.tool_calls:
        chat["tool_calls"] = [_chat_call(call) for call in message.tool_calls]
    if message.call_id:
        chat["tool_call_id"] = message.call_id
    return chat


def _chat_part(media: Media) -> dict[str, Any]:
    if media.mime_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": media_url(media)}}
    name = "document.pdf" if media.mime_type == "application/pdf" else "file"
    return {"type": "file", "file": {"filename": name, "file_data": media_url(media)}}


def media_url(media: Media) -> str:
    """The address of the media, or a `data:` URL that holds it."""
    return media.url or f"data:{media.mime_type};base64,{b64encode(media.data or b'').decode()}"


def _chat_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments_text(call)}
    return {"id": call.call_id, "type": "function", "function": function}


def arguments_text(call: ToolCall) -> str:
    """The call's arguments as JSON. One that has no JSON form is written as its `str`."""
    try:
        return msgspec.json.encode(call.arguments, enc_hook=str).decode()
    except UnicodeEncodeError:  # msgspec refuses half a surrogate pair, as from a file name.
        return json.dumps(call.arguments, ensure_ascii=False, default=str)
