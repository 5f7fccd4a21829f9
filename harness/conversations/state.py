"""Where a turn stands, worked out from its entries. Running and loading a turn share this."""

import time
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from frameweave.frames import CallError, Completion, Message, ToolCall, Usage

from .entries import (
    Asked,
    Began,
    Completed,
    Dropped,
    Ended,
    Entry,
    Resumed,
    Said,
    Started,
    Streamed,
    is_outermost,
)
from .values import Status, Turn


class TurnState:
    """One turn, whose `Began` is at `position`. Calls are keyed by path, approvals by id."""

    def __init__(self, began: Began, position: int) -> None:
        self.began = began
        self.position = position
        self.step = 0
        """How many of the conversation's own model calls have finished."""
        self.spent: dict[str, Usage] = {}
        """What each call has spent. Once a tool has finished, it stands for the calls below it."""
        self.completions: dict[str, Completion] = {}
        self.messages: dict[str, Message] = {}
        self.started: dict[str, bool] = {}
        """The tools that may have run, and whether each was repeatable."""
        self.asked: dict[str, list[Asked]] = {}
        self.answers: dict[str, bool] = {}
        self.streamed: dict[str, list[str]] = {"text": [], "reasoning": []}
        """The pieces of the message that is being written."""
        self.ended: Turn | None = None

    def apply(self, entry: Entry) -> None:
        """Take the turn's next entry into account."""
        match entry:
            case Streamed():
                self.streamed[entry.kind] += entry.pieces
            case Completed():
                self._complete(entry)
            case Said():
                self._say(entry)
            case Started():
                self.started[entry.path] = entry.repeatable
            case Asked():
                self.asked.setdefault(entry.path, []).append(entry)
                if not entry.ran:
                    self.started.pop(entry.path, None)
            case Dropped():
                self.streamed = {"text": [], "reasoning": []}
            case Resumed():
                self.answers |= entry.answers
                self.ended = None
            case Ended():
                self.ended = entry.outcome

    def _complete(self, entry: Completed) -> None:
        self.completions[entry.path] = entry.completion
        self.spent[entry.path] = entry.completion.usage
        if is_outermost(entry.path):
            self.step += 1
            self.streamed = {"text": [], "reasoning": []}

    def _say(self, entry: Said) -> None:
        self.messages[entry.path] = entry.message
        if entry.usage is not None:
            for path in [path for path in self.spent if path.startswith(f"{entry.path}.")]:
                del self.spent[path]
            self.spent[entry.path] = entry.usage

    def pending(self, within: str = "") -> Iterator[Asked]:
        """The unanswered approvals at or below the path `within`."""
        for path, (*_, last) in self.asked.items():
            inside = not within or f"{path}.".startswith(f"{within}.")
            if inside and last.call.call_id not in self.answers:
                yield last

    def open_calls(self) -> dict[str, ToolCall]:
        """The tool calls of the last step that have no result, by path."""
        last = self.completions.get(str(self.step))
        calls = {f"{self.step}.{n}": call for n, call in enumerate(last.tool_calls if last else ())}
        return {path: call for path, call in calls.items() if path not in self.messages}

    def new_answers(self, given: Mapping[str, bool]) -> dict[str, bool]:
        """Those of `given` that answer a pending approval, and False for each that has expired.

        Raises `CallError` for an unknown id, or an answer that contradicts an earlier one.
        """
        known = {ask.call.call_id: ask.call for asks in self.asked.values() for ask in asks}
        for call_id, answer in given.items():
            if call_id not in known:
                raise CallError("not_found", f"the turn has no approval {call_id[:100]!r}")
            if self.answers.get(call_id, answer) != answer and not _has_expired(known[call_id]):
                was = "approved" if self.answers[call_id] else "denied"
                raise CallError("conflict", f"the call {call_id!r} has already been {was}")
        return {
            ask.call.call_id: not expired and given[ask.call.call_id]
            for ask in self.pending()
            if (expired := _has_expired(ask.call)) or ask.call.call_id in given
        }

    def so_far(self, status: Status) -> Turn:
        """The turn as it stands, with this status."""
        content, start = "".join(self.streamed["text"]), self.position - 2
        usage = sum(self.spent.values(), Usage())
        return Turn(self.began.turn, status, content, usage=usage, position=start)

    def outcome(self, status: Status) -> Turn:
        """How the turn ended or paused, or else how it stands in a conversation of this status."""
        if self.ended is None:
            return self.so_far(status)
        return replace(self.ended, position=self.position - 2)


def _has_expired(approval: ToolCall) -> bool:
    return bool(approval.metadata.get("expires_at", float("inf")) <= time.time())
