"""A model's answer while it is being written."""

from collections.abc import Awaitable
from time import perf_counter as clock
from typing import Any, Literal

from frameweave.combinators import Call
from frameweave.combinators.conversation.chat_format import read_arguments
from frameweave.combinators.core.duplex import meter_of, relay_of
from frameweave.frames import CallError, Completion, Delta, ToolCall, Usage, new_id
from frameweave.frames.waiting import READY

MAX_CHARACTERS = 4_000_000
"""Characters in one answer: text, reasoning and tool arguments together."""

MAX_TOOL_CALLS = 256
"""Tool calls in one answer."""

CUT_OFF = "{"
"""Stands in for arguments that never came, which is not the same as having none."""

_NATURAL_ENDS = ("stop", "tool_calls", "tool_call", "tool_use", "end_turn", "eos", "eos_token")


class Draft:
    """Emits each piece as a `Delta`, and collects the pieces into a `Completion`.

    Methods that add to it raise `CallError` past `MAX_CHARACTERS` or `MAX_TOOL_CALLS`.
    """

    def __init__(self, call: Call) -> None:
        self._request = call.request
        self._call, self._relay, self._meter = call, relay_of(call), meter_of(call)
        self._pieces: dict[str, list[str]] = {"text": [], "reasoning": []}
        self._tool_calls: dict[str, ToolCall] = {}
        self._size = 0
        self.aliases: dict[str, str] = {}
        """The real name of each tool that the server knows by another."""
        self.usage = Usage()
        self.finish_reason = ""
        self.model = ""
        self.state: dict[str, Any] | None = None

    def write(
        self, text: str | None, kind: Literal["text", "reasoning"] = "text"
    ) -> Awaitable[None]:
        """Add a piece. Awaiting it waits for a slow consumer, which holds back the server.

        This runs for every token, so it makes a coroutine only if there is something to wait for.
        """
        if not text:
            return READY
        self._size += len(text)
        if self._size > MAX_CHARACTERS:
            raise _too_long()
        self._pieces[kind].append(text)
        delta = Delta(self._request.call_id, text, kind, stream_id=self._request.stream_id)
        if clock() > self._meter.due:
            return self._call.emit(delta)
        return self._relay(delta) or READY

    @property
    def started(self) -> bool:
        """Whether the caller has been sent any of the answer."""
        return any(self._pieces.values())

    @property
    def ended_early(self) -> bool:
        """Whether the answer may have been cut short: the server did not say that it is whole."""
        return self.finish_reason.lower() not in _NATURAL_ENDS

    def count(self, text: str) -> None:
        """Count text held elsewhere, such as unfinished arguments, against the limit."""
        self._size += len(text)
        if self._size > MAX_CHARACTERS:
            raise _too_long()

    def add_tool_call(
        self, name: str, arguments: str | dict[str, Any], call_id: str = ""
    ) -> ToolCall:
        """Add a whole call. It gets an id if it has none, or if an earlier call has taken it."""
        check_tool_calls(len(self._tool_calls) + 1)
        if not call_id or call_id in self._tool_calls:
            call_id = new_id()
        self._tool_calls[call_id] = ToolCall(
            self.aliases.get(name, name),
            read_arguments(arguments),
            call_id=call_id,
            stream_id=self._request.stream_id,
        )
        return self._tool_calls[call_id]

    def completion(self) -> Completion:
        """The answer so far. If it has tool calls, a plain stop is reported as `tool_calls`.

        A refusal has no calls, since it can land inside one, and no `state`, which repeats them.
        """
        reason = self.finish_reason or "stop"
        if reason == "refusal":
            self._tool_calls, self.state = {}, None
        if reason == "stop" and self._tool_calls:
            reason = "tool_calls"
        return Completion(
            "".join(self._pieces["text"]),
            "".join(self._pieces["reasoning"]),
            tuple(self._tool_calls.values()),
            self.usage,
            reason,
            self.model,
            self.state,
        )


def _too_long() -> CallError:
    return CallError("model_error", f"the answer is longer than {MAX_CHARACTERS:,} characters")


def check_tool_calls(count: int) -> None:
    """Raise `CallError` if one answer may not have `count` tool calls."""
    if count > MAX_TOOL_CALLS:
        raise CallError("model_error", f"the answer has more than {MAX_TOOL_CALLS} tool calls")
