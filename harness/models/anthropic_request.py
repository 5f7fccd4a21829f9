"""Builds requests for Anthropic's Messages API."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from frameweave.frames import Media, Message, ModelCall
from frameweave.frames.models import SYSTEM_ROLES
from frameweave.tools import anthropic_tools

from .media import is_image
from .prompts import OPENING, plain_name, plain_tools

MAX_TOKENS = 8192
"""The API requires a limit. This is the default, which `params` can override."""

THINKING = ("thinking", "redacted_thinking")
_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}


def messages_body(model: str, request: ModelCall) -> dict[str, Any]:
    """A new body for `/v1/messages`. The request's schema must be in the API's dialect."""
    body = {"model": model, "stream": True, "messages": _turns(request.messages)}
    system = [m.content for m in request.messages if m.role in SYSTEM_ROLES and m.content.strip()]
    if system:
        body["system"] = "\n\n".join(system)
    return body | _settings(request)


def _settings(request: ModelCall) -> dict[str, Any]:
    params = dict(request.params)
    params["max_tokens"] = params.pop("max_completion_tokens", params.get("max_tokens", MAX_TOKENS))
    if stop := params.pop("stop", None):
        params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if request.tools:
        # Tools that the server itself runs are given in `params`.
        params["tools"] = [*anthropic_tools(plain_tools(request.tools)), *params.get("tools", ())]
        if (choice := request.tool_choice) != "auto":
            named = {"type": "tool", "name": plain_name(choice)}
            params["tool_choice"] = _CHOICES.get(choice, named)
    if request.schema:
        form = {"type": "json_schema", "schema": request.schema}
        params["output_config"] = {**params.get("output_config", {}), "format": form}
    return params


def _turns(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Merge adjacent messages of one role: all results of one step must share a message."""
    turns: list[dict[str, Any]] = []
    for message in messages:
        role = "user" if message.role == "tool" else message.role
        if role in SYSTEM_ROLES or not (blocks := _blocks(message)):
            continue
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    if not turns or turns[0]["role"] == "assistant":
        turns.insert(0, {"role": "user", "content": _blocks(OPENING)})
    return turns


def _blocks(message: Message) -> list[dict[str, Any]]:
    if kept := (message.state or {}).get("anthropic", {}).get("blocks"):
        blocks = [dict(block) for block in kept]
        while blocks and blocks[-1].get("type") in THINKING:
            blocks.pop()  # The API refuses a message that ends in thinking.
        return blocks
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []
    media = [_media_block(media) for media in message.media]
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": plain_name(message.call_id or "")}
        content = {"content": [*text, *media] if media else message.content}
        failed = {"is_error": True} if message.is_error else {}
        return [result | (content if text or media else {}) | failed]
    calls = [
        {
            "type": "tool_use",
            "id": plain_name(call.call_id),
            "name": plain_name(call.name),
            "input": call.arguments,
        }
        for call in message.tool_calls
    ]
    return [*text, *media, *calls]


def _media_block(media: Media) -> dict[str, Any]:
    source = {"type": "url", "url": media.url}
    if media.data is not None:
        data = b64encode(media.data).decode()
        source = {"type": "base64", "media_type": media.mime_type, "data": data}
    return {"type": "image" if is_image(media) else "document", "source": source}
