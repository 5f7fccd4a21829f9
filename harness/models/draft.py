"""A model's answer while it is being written."""

from typing import Any, Literal

import msgspec

from frameweave.combinators import Call
from frameweave.frames import CallError, Completion, Delta, ToolCall, Usage, new_id
from frameweave.frames.models import INVALID_JSON

MAX_CHARACTERS = 4_000_000
"""Characters in one answer: text, reasoning and tool arguments together."""

MAX_TOOL_CALLS = 256
"""Tool calls in one answer."""


class Draft:
    """Sends each piece on as a `Delta`, and gathers the pieces into a `Completion`."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._pieces: dict[str, list[str]] = {"text": [], "reasoning": []}
        self._tool_calls: dict[str, ToolCall] = {}
        self._size = 0
        self.aliases: dict[str, str] = {}
        """The real name of each tool that the server knows by another."""
        self.usage = Usage()
        self.finish_reason = ""
        self.model = ""
        self.state: dict[str, Any] | None = None

    async def write(self, text: str | None, kind: Literal["text", "reasoning"] = "text") -> None:
        """Add a piece. This waits for a slow reader, and so in the end does the server."""
        if text:
            self.count(text)
            self._pieces[kind].append(text)
            request = self._call.request
            await self._call.emit(Delta(request.call_id, text, kind, stream_id=request.stream_id))

    @property
    def started(self) -> bool:
        """Whether the caller has been sent any of the answer."""
        return any(self._pieces.values())

    def count(self, text: str) -> None:
        """Charge text that is held elsewhere, such as unfinished arguments, to the limit."""
        self._size += len(text)
        if self._size > MAX_CHARACTERS:
            raise CallError(
                "model_error", f"the answer is longer than {MAX_CHARACTERS:,} characters"
            )

    def add_tool_call(
        self, name: str, arguments: str | dict[str, Any], call_id: str = ""
    ) -> ToolCall:
        """Add a whole call. It gets an id if it has none, or if an earlier call has taken it."""
        check_tool_calls(len(self._tool_calls) + 1)
        if not call_id or call_id in self._tool_calls:
            call_id = new_id()
        self._tool_calls[call_id] = ToolCall(
            self.aliases.get(name, name),
            read_arguments(arguments) if isinstance(arguments, str) else arguments,
            call_id=call_id,
            stream_id=self._call.request.stream_id,
        )
        return self._tool_calls[call_id]

    def completion(self) -> Completion:
        reason = self.finish_reason or "stop"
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


def check_tool_calls(count: int) -> None:
    if count > MAX_TOOL_CALLS:
        raise CallError("model_error", f"the answer has more than {MAX_TOOL_CALLS} tool calls")


def read_arguments(text: str) -> dict[str, Any]:
    """No text means no arguments. Text that is not a JSON object is kept, and never guessed at."""
    try:
        return msgspec.json.decode(text.strip() or "{}", type=dict[str, Any] | None) or {}
    except (ValueError, RecursionError):
        return {INVALID_JSON: text}
