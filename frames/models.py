"""Calls to a chat model, and what comes back."""

from typing import Any, Generic, Literal

from msgspec import Struct
from typing_extensions import TypeVar

from .calls import Interim, Reply, Request, ToolCall, ToolSpec
from .errors import CallError
from .media import Media

Out_co = TypeVar("Out_co", covariant=True, default=Any)

SYSTEM_ROLES = ("system", "developer")
"""The roles of messages that instruct a model, and are no part of the dialog."""

INVALID_JSON = "INVALID_JSON"
"""When a model's tool arguments are not a JSON object, this is their one key, and holds the text.

Empty arguments would run the tool on its defaults. These are refused, and can still be sent back.
"""


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One message of a chat. A `"tool"` message answers the call named by `call_id`.

    `state` is what a provider wants back unchanged, such as signed thinking. It is plain JSON,
    under the name of the adapter that wrote it, and other adapters ignore it. Under `"agent"`,
    one of several agents that hand off to each other leaves its name.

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
    """Tokens used, as the server counted them, and their `cost` in US dollars.

    `cached_tokens` were read from the server's cache, and `cache_write_tokens` were written to it.
    Both are among the `input_tokens`. `cost` is None unless the price of every token is known.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    @property
    def total_tokens(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [part.cost for part in (self, other) if part.cost is not None or part.total_tokens]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            sum(filter(None, costs), 0.0) if costs and None not in costs else None,
        )


class Completion(Struct, Generic[Out_co], frozen=True, repr_omit_defaults=True):
    """A model's complete response to one call.

    `finish_reason` is `"stop"`, `"tool_calls"`, `"length"` (cut off), `"refusal"`, or a
    server-specific value. `model` is the model name that the server reported.

    An agent fills in two more. `output` is the answer as its `output` type, or as plain JSON data
    once it has crossed a wire. `steps` are the messages that led to it, for a call `with_steps`.
    """

    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    finish_reason: str = "stop"
    model: str = ""
    state: dict[str, Any] | None = None
    output: Out_co = None  # type: ignore[assignment]
    steps: tuple[Message, ...] = ()

    @property
    def message(self) -> Message:
        """The assistant message to add to the history, including the provider's `state`."""
        return Message("assistant", self.content, self.reasoning, self.tool_calls, state=self.state)


class Delta(Interim, frozen=True):
    """The next piece of a model's text or reasoning."""

    text: str
    kind: Literal["text", "reasoning"] = "text"


class Step(Interim, frozen=True):
    """An intermediate message of an agent: one that calls tools, or a tool's result.

    `usage` is that of the model call that wrote the message, or of the models that the tool called.
    """

    message: Message
    usage: Usage | None = None


class ModelResult(Reply[Completion], frozen=True, kw_only=True):
    """Answers a `ModelCall`, after its `Delta` frames.

    `usage` is all that the call and the calls below it had spent, even if it failed or was
    cancelled. It is None if the call never started.
    """

    usage: Usage | None = None

    def unwrap(self) -> Completion:
        """Return the completion, or raise the error as a `CallError` that has the `usage`."""
        try:
            return super().unwrap()
        except CallError as error:
            error.usage = self.usage
            raise


class ModelCall(Request[ModelResult], frozen=True):
    """Asks a model for the next message.

    Args:
        params: settings such as `temperature` and `max_tokens`, under the server's own names.
        schema: a JSON Schema for the answer. Not every server enforces it, so check the answer.
        tool_choice: `"auto"`, `"none"`, `"required"`, or the name of the tool to call.
        with_steps: have an agent return its intermediate messages, as `Completion.steps`.
    """

    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    params: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it for each frame
    schema: dict[str, Any] | None = None
    tool_choice: str = "auto"
    with_steps: bool = False

    reply_type = ModelResult
