"""Requests and their replies: the common shape, tool calls, and self-description."""

from typing import Any, ClassVar, Generic, TypeVar, cast

from msgspec import Struct, field

from .base import Frame, new_id
from .errors import CallError
from .media import Media

V = TypeVar("V")
R_co = TypeVar("R_co", bound="Reply[Any]", covariant=True)


class ErrorInfo(Struct, frozen=True):
    """Why a call failed. `code` is a stable string for programs; `message` is for people.

    | Code | The call ended because |
    |---|---|
    | `unknown_tool`, `not_found` | What it names does not exist |
    | `invalid_arguments` | Its arguments or its type are wrong, or its `call_id` is still in use |
    | `tool_error`, `model_error` | The handler raised. The `frameweave` logger has the traceback |
    | `unavailable` | Something that the duplex depends on is down |
    | `denied` | It needed approval, and got none |
    | `timeout` | The duplex's `timeout` passed, or the call's own |
    | `cancelled` | Of a `Cancel`, even one that came first, `conn.cancel()` or a cancelled caller |
    | `aborted` | Of an `Abort`, `out.abort()` or `out.interrupt()`. The duplex stays usable |
    | `busy` | The duplex is full, and has `policy="busy"` or a `max_queue` |
    | `context_overflow` | The prompt was too long for the model |
    | `budget_exceeded` | A budget ran out |
    | `too_large`, `undecodable` | A frame could not cross to or from another machine |
    | `closed` | The connection closed |

    A handler may choose any code, by raising `CallError`.
    """

    code: str
    message: str
    retryable: bool = False


class Reply(Frame, Generic[V], frozen=True):
    """The one final answer to a request: a `value`, or an `error`."""

    call_id: str
    value: V | None = None
    error: ErrorInfo | None = None

    def unwrap(self) -> V:
        """Return the value, or raise the error as a `CallError`."""
        if self.error is not None:
            raise CallError(self.error.code, self.error.message, self.error.retryable)
        return cast(V, self.value)


class Request(Frame, Generic[R_co], frozen=True, kw_only=True):
    """Asks a duplex for one reply of `reply_type`, which repeats `call_id` and `stream_id`.

    `timeout` is the call's own deadline, in seconds from when a duplex receives it. It includes
    time spent waiting to start.
    """

    call_id: str = field(default_factory=new_id)
    timeout: float | None = None

    reply_type: ClassVar[type[Reply[Any]]] = Reply


class Interim(Frame, frozen=True):
    """The base of frames that a call may send before its final reply."""

    call_id: str


class Progress(Interim, frozen=True):
    """Reports how much of a call's work is done. It does not replace the final reply."""

    message: str = ""
    done: float | None = None
    total: float | None = None


class Transition(Progress, frozen=True):
    """A node of a behaviour tree has changed its state."""

    node: str = ""
    state: str = ""


class ToolResult(Reply[Any], frozen=True, kw_only=True):
    """Answers a `ToolCall`.

    `shown`, unless it is empty, is the text and media that a model sees in place of `value`.
    """

    shown: tuple[str | Media, ...] = ()


class ToolCall(Request[ToolResult], frozen=True):
    """Asks for the tool `name` to be run."""

    name: str
    arguments: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it for each frame

    reply_type = ToolResult


class ToolSpec(Struct, frozen=True):
    """A tool as a model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]
    idempotent: bool = False
    read_only: bool = False


class Capabilities(Struct, frozen=True):
    """What a duplex offers. `idempotent` says that any of its calls may safely run twice."""

    name: str
    accepts: tuple[str, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    idempotent: bool = False


class Description(Reply[Capabilities], frozen=True):
    """Answers a `Describe`."""


class Describe(Request[Description], frozen=True):
    """Requests a duplex's `Capabilities`. It is answered at once, even by a busy duplex."""

    reply_type = Description
