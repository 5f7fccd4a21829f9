"""The adapter for OpenAI's chat completions, and for every server that speaks them."""

import re
from collections.abc import Set
from contextlib import AbstractAsyncContextManager
from typing import Any

from msgspec.structs import replace

from frameweave.combinators.conversation.chat_format import to_chat
from frameweave.frames import Message, ModelCall
from frameweave.stores.http.errors import ServerError
from frameweave.tools import openai_tools

from .draft import Draft
from .http import HttpModel, ModelSession
from .openai_reader import ChatReader
from .prompts import instruct, plain_name

_UNSUPPORTED = r"(?=.*(unsupported|not support|not permitted|unrecognized|unknown))"

# Servers differ in what they refuse, and an address does not say which one is behind it. So a
# refusal that matches one of these is retried with the workaround of that name.
_WORKAROUNDS = {
    name: re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for name, pattern in {
        "max_completion_tokens": rf"{_UNSUPPORTED}.*max_completion_tokens",
        "no_sampling": rf"{_UNSUPPORTED}.*(temperature|top_p)",
        "no_stream_options": r".*stream_options",
        "json_object": r"(?!.*invalid schema).*(response_format|json_schema)",
        "reasoning_always": r"(?=.*(missing|passed back)).*reasoning_content",
        "no_reasoning": rf"{_UNSUPPORTED}.*reasoning(?![_ .](effort|model))",
        "ask_for_tool": r".*tool_choice",
    }.items()
}


class OpenAIModel(HttpModel):
    """A model at OpenAI, DeepSeek, Ollama, vLLM, llama.cpp or any compatible server.

    It needs the `openai` extra, and reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`. The options are
    those of `HttpModel` and `Model`, as are the errors for bad ones.
    """

    _sdk_name = "openai"
    _client_class = "AsyncOpenAI"
    _default_url = "https://api.openai.com/v1"
    _path = "/chat/completions"
    _reader = ChatReader

    async def _converse(self, request: ModelCall, draft: Draft, session: ModelSession) -> None:
        active = set(session.workarounds)
        while True:
            body = _body(self.model, request, active)
            try:
                await self._exchange(session.client, body, draft)
            except ServerError as error:
                if error.status not in (400, 422) or error.code != "model_error":
                    raise
                for name, refusal in _WORKAROUNDS.items():
                    # One that would change nothing in this request cannot be what was meant.
                    if refusal.match(error.message) and (
                        _body(self.model, request, active | {name}) != body
                    ):
                        active.add(name)
                        break
                else:
                    raise
            else:
                # Whether a tool can be forced depends on each call's own settings.
                session.workarounds |= active - {"ask_for_tool"}
                return

    def _post(self, client: Any, body: dict[str, Any]) -> AbstractAsyncContextManager[Any]:
        # `extra_body` goes out as it is, with the fields that the SDK has never heard of.
        return client.chat.completions.with_streaming_response.create(  # type: ignore[no-any-return]
            model=self.model, messages=[], stream=body["stream"], extra_body=body
        )

    def _warm_up(self, client: Any) -> None:
        _ = client.chat.completions.with_streaming_response


def _body(model: str, request: ModelCall, active: Set[str]) -> dict[str, Any]:
    choice, tools = request.tool_choice, request.tools
    body: dict[str, Any] = {"model": model, "stream": True}
    # Ollama ignores `tool_choice`, so the model is shown only the tools that it may call.
    if choice not in ("auto", "required"):
        tools = tuple(tool for tool in tools if tool.name == choice != "none")
    if tools:
        body["tools"] = openai_tools(replace(tool, name=plain_name(tool.name)) for tool in tools)
    if tools and choice != "auto":
        if "ask_for_tool" in active:
            request = instruct(request, "You must answer by calling a tool.")
        else:
            named = {"type": "function", "function": {"name": plain_name(choice)}}
            body["tool_choice"] = choice if choice == "required" else named
    if request.schema is not None:
        enforced = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": request.schema},
        }
        body["response_format"] = {"type": "json_object"} if "json_object" in active else enforced
    # Without tools no server needs the reasoning, and it would only fill the context.
    send_reasoning = bool(tools) or any(message.tool_calls for message in request.messages)
    body["messages"] = [_message(message, active, send_reasoning) for message in request.messages]
    body |= _params(request.params, active)
    if body["stream"] and "no_stream_options" not in active:
        body.setdefault("stream_options", {"include_usage": True})
    return body


def _params(given: dict[str, Any], active: Set[str]) -> dict[str, Any]:
    params = dict(given)
    # The older name first: servers that know only that one ignore the newer without a word.
    limit = params.pop("max_completion_tokens", params.pop("max_tokens", None))
    if limit is not None:
        params["max_completion_tokens" if "max_completion_tokens" in active else "max_tokens"] = (
            limit
        )
    if "no_sampling" in active:
        params.pop("temperature", None)
        params.pop("top_p", None)
    return params


def _message(message: Message, active: Set[str], send_reasoning: bool) -> dict[str, Any]:
    wire = to_chat(message)
    for call in wire.get("tool_calls", ()):
        call["function"]["name"] = plain_name(call["function"]["name"])
    if message.role != "tool":
        wire.pop("tool_call_id", None)
    wire.pop("reasoning_content", None)  # Servers differ in whether they take it, and where.
    if message.role == "assistant" and "reasoning_always" in active:
        wire["reasoning_content"] = message.reasoning
    elif message.reasoning and send_reasoning and "no_reasoning" not in active:
        state = (message.state or {}).get("openai", {})
        wire[state.get("reasoning_field", "reasoning_content")] = message.reasoning
    return wire
