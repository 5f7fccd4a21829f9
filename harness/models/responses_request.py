"""Builds requests for OpenAI's Responses API."""

from typing import Any

from frameweave.combinators.conversation.chat_format import arguments_text, media_url
from frameweave.frames import Media, Message, ModelCall
from frameweave.tools import openai_tools

from .media import is_image
from .prompts import plain_name, plain_tools, valid_dialog

_CHAT_ONLY = ("seed", "frequency_penalty", "presence_penalty", "stream_options")


def responses_body(model: str, request: ModelCall) -> dict[str, Any]:
    """A new body for `/responses`. It holds the whole conversation, and has nothing stored."""
    items = [item for message in valid_dialog(request.messages) for item in _items(message)]
    body: dict[str, Any] = {"model": model, "stream": True, "store": False, "input": items}
    body |= _params(request.params)
    body["include"] = list(dict.fromkeys([*body.get("include", ()), "reasoning.encrypted_content"]))
    if request.tools:
        # Tools that the server itself runs are given in `params`.
        tools = openai_tools(plain_tools(request.tools), api="responses")
        body["tools"] = [*tools, *body.get("tools", ())]
        if (choice := request.tool_choice) != "auto":
            named = {"type": "function", "name": plain_name(choice)}
            body["tool_choice"] = choice if choice in ("none", "required") else named
    if request.schema is not None:
        # Strict mode refuses any schema with an optional field.
        form = {"type": "json_schema", "name": "answer", "schema": request.schema, "strict": False}
        body["text"] = {**body.get("text", {}), "format": form}
    return body


def _params(given: dict[str, Any]) -> dict[str, Any]:
    """Translate settings that were written for chat completions, since a model can be moved."""
    params = {key: value for key, value in given.items() if key not in _CHAT_ONLY}
    for name in ("max_completion_tokens", "max_tokens"):
        if name in params:
            params.setdefault("max_output_tokens", params.pop(name))
    if isinstance(form := params.get("response_format"), dict):
        params["response_format"] = {"type": form.get("type"), **form.get("json_schema", {})}
    for name, group, key in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("response_format", "text", "format"),
    ):
        if name in params:
            params[group] = {key: params.pop(name), **params.get(group, {})}
    return params


def _items(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        call_id = plain_name(message.call_id or "")
        return [{"type": "function_call_output", "call_id": call_id, "output": _content(message)}]
    if kept := (message.state or {}).get("openai", {}).get("items"):
        return [
            item | {"call_id": plain_name(item["call_id"])} if "call_id" in item else item
            for item in kept
        ]
    said = {"type": "message", "role": message.role, "content": _content(message)}
    calls = [
        {
            "type": "function_call",
            "call_id": plain_name(call.call_id),
            "name": plain_name(call.name),
            "arguments": arguments_text(call),
        }
        for call in message.tool_calls
    ]
    return [said, *calls] if message.content.strip() or not calls else calls


def _content(message: Message) -> str | list[dict[str, Any]]:
    if not message.media:
        return message.content
    text = [{"type": "input_text", "text": message.content}] if message.content else []
    return [*text, *map(_part, message.media)]


def _part(media: Media) -> dict[str, Any]:
    if is_image(media):
        return {"type": "input_image", "image_url": media_url(media), "detail": "auto"}
    if media.data is None:
        return {"type": "input_file", "file_url": media.url}
    return {"type": "input_file", "filename": "document.pdf", "file_data": media_url(media)}
