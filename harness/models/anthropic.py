"""The adapter for Anthropic's Messages API."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any

from msgspec.structs import replace

from frameweave.frames import Message, ModelCall
from frameweave.tools import anthropic_tools

from .anthropic_reader import MessageReader
from .draft import Draft
from .http import HttpModel, ModelSession
from .prompts import plain_name

MAX_TOKENS = 8192
"""The API requires a limit. This is the default, which `params` can override."""

_SAMPLING = ("temperature", "top_p", "top_k")
_VERSION_WITH_SAMPLING = "2023-06-01"
_SYSTEM = ("system", "developer")
_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}


class AnthropicModel(HttpModel):
    """A model at Anthropic, or at a server that speaks its Messages API.

    It needs the `anthropic` extra, and reads `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`. The
    options, and what is raised for bad ones, are those of `HttpModel` and `Model`.

    The current API refuses `temperature`, `top_p` and `top_k`, so they are sent only with
    `headers={"anthropic-version": "2023-06-01"}`.
    """

    _sdk_name = "anthropic"
    _client_class = "AsyncAnthropic"
    _default_url = "https://api.anthropic.com"
    _path = "/v1(?:/messages)?"
    _reader = MessageReader

    async def _converse(self, request: ModelCall, draft: Draft, session: ModelSession) -> None:
        body = {"model": self.model, "stream": True, "messages": _turns(request.messages)}
        system = [m.content for m in request.messages if m.role in _SYSTEM and m.content.strip()]
        if system:
            body["system"] = "\n\n".join(system)
        await self._exchange(session.client, body | self._settings(request), draft)

    def _settings(self, request: ModelCall) -> dict[str, Any]:
        params = dict(request.params)
        params["max_tokens"] = params.pop(
            "max_completion_tokens", params.get("max_tokens", MAX_TOKENS)
        )
        if stop := params.pop("stop", None):
            params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        headers = self._endpoint.headers.items()
        versions = [v for k, v in headers if k.lower() == "anthropic-version"]
        if versions != [_VERSION_WITH_SAMPLING]:
            params = {key: value for key, value in params.items() if key not in _SAMPLING}
        if request.tools:
            tools = anthropic_tools(replace(t, name=plain_name(t.name)) for t in request.tools)
            # Tools that the server itself runs are given in `params`.
            params["tools"] = [*tools, *params.get("tools", ())]
            if (choice := request.tool_choice) != "auto":
                named = {"type": "tool", "name": plain_name(choice)}
                params["tool_choice"] = _CHOICES.get(choice, named)
        if schema := self._enforceable_schema(request.schema):
            form = {"type": "json_schema", "schema": schema}
            params["output_config"] = {**params.get("output_config", {}), "format": form}
        return params

    def _enforceable_schema(self, schema: dict[str, Any] | None) -> Any:
        """The schema in the API's dialect. One that has no form there is only in the prompt."""
        if schema is None or _has_free_keys(schema):
            return None
        try:
            return self._endpoint.sdk.transform_schema(schema)
        except (ValueError, TypeError, AssertionError):
            return None

    def _post(self, client: Any, body: dict[str, Any]) -> AbstractAsyncContextManager[Any]:
        return client.messages.with_streaming_response.create(  # type: ignore[no-any-return]
            model=self.model,
            messages=[],
            max_tokens=body["max_tokens"],
            stream=body["stream"],
            extra_body=body,
        )

    def _warm_up(self, client: Any) -> None:
        _ = client.messages.with_streaming_response


def _has_free_keys(schema: object) -> bool:
    """The API allows only the keys that are listed, so a mapping would always come back empty."""
    if isinstance(schema, list):
        return any(map(_has_free_keys, schema))
    if not isinstance(schema, dict):
        return False
    unlisted = schema.get("type") == "object" and "properties" not in schema
    return unlisted or any(map(_has_free_keys, schema.values()))


def _turns(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Merge adjacent messages of one role: all results of one step must share a message."""
    turns: list[dict[str, Any]] = []
    for message in messages:
        role = "user" if message.role == "tool" else message.role
        if role in _SYSTEM or not (blocks := _blocks(message)):
            continue
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": plain_name(message.call_id or "")}
        content = {"content": message.content} if message.content.strip() else {}
        return [result | content | ({"is_error": True} if message.is_error else {})]
    if kept := (message.state or {}).get("anthropic", {}).get("blocks"):
        return list(kept)
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []
    calls = [
        {
            "type": "tool_use",
            "id": plain_name(call.call_id),
            "name": plain_name(call.name),
            "input": call.arguments,
        }
        for call in message.tool_calls
    ]
    return [*text, *calls]
