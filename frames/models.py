"""Calls to a chat model, and what comes back."""

from typing import Any, Literal

from msgspec import Struct

from .calls import Interim, Reply, Request, ToolCall, ToolSpec
from .media import Media

INVALID_JSON = "INVALID_JSON"
"""When a model's tool arguments are not a JSON object, this is their one key, and holds the text.

Empty arguments would run the tool on its defaults. These are refused, and can still be sent back.
"""


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One message of a chat. A `"tool"` message answers the call named by `call_id`.

    `state` is what a provider wants back unchanged, such as signed thinking. It is plain JSON,
    under the name of the adapter that wrote it, and other adapters ignore it.

    `media` are the images and documents of a user's message or a tool's result.
    """

    role: str
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    state: dict[str, Any] | None = None
    media: tuple[Media, ...] = ()


class Usage(Struct, frozen=True):
    """Tokens used, as the server counted them. `cached_tokens` are among the `input_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


class Completion(Struct, frozen=True, repr_omit_defaults=True):
    """A model's complete response to one call.

    `finish_reason` is `"stop"`, `"tool_calls"`, `"length"` (cut off), `"refusal"`, or a
    server-specific value. `model` is the model name that the server reported.
    """

    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    finish_reason: str = "stop"
    model: str = ""
    state: dict[str, Any] | None = None

    @property
    def message(self) -> Message:
        """The assistant message to add to the history, including the provider's `state`."""
        return Message("assistant", self.content, self.reasoning, self.tool_calls, state=self.state)


class Delta(Interim, frozen=True):
    """The next piece of a model's text or reasoning."""

    text: str
    kind: Literal["text", "reasoning"] = "text"


class Step(Interim, frozen=True):
    """An intermediate message of an agent: one that calls tools, or a tool's result."""

    message: Message


class ModelResult(Reply[Completion], frozen=True):
    """Answers a `ModelCall`, after its `Delta` frames."""


class ModelCall(Request[ModelResult], frozen=True):
    """Asks a model for the next message.

    Args:
        params: settings such as `temperature` and `max_tokens`, under the server's own names.
        schema: a JSON Schema for the answer. Not every server enforces it, so check the answer.
        tool_choice: `"auto"`, `"none"`, `"required"`, or the name of the tool to call.
    """

    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    params: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it for each frame
    schema: dict[str, Any] | None = None
    tool_choice: str = "auto"

    reply_type = ModelResult
