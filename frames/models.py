"""Calls to a chat model, and what comes back."""

from typing import Any, Literal

from msgspec import Struct

from .calls import Interim, Reply, Request, ToolCall, ToolSpec


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One message of a chat. A `"tool"` message answers the call named by `call_id`."""

    role: str
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None


class Usage(Struct, frozen=True):
    """Tokens spent, as the server counted them."""

    input_tokens: int = 0
    output_tokens: int = 0


class Completion(Struct, frozen=True):
    """All that a model said in answer to one call."""

    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()


class Delta(Interim, frozen=True):
    """The next piece of a model's text or reasoning."""

    text: str
    kind: Literal["text", "reasoning"] = "text"


class ModelResult(Reply[Completion], frozen=True):
    """Answers a `ModelCall`, after its `Delta` frames."""


class ModelCall(Request[ModelResult], frozen=True):
    """Asks a model for the next message. `params` are settings such as `temperature`."""

    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    params: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it for each frame

    reply_type = ModelResult
