"""The reducer that turns a conversation's frames into chat messages, and back."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec

from frameweave.frames import (
    End,
    Frame,
    Message,
    Meta,
    ModelResult,
    ProtocolError,
    Start,
    Step,
    Text,
)
from frameweave.frames.checks import check_count

from .chat_format import from_chat, to_chat
from .marking import SYSTEM_PROMPT_UPDATE
from .turns import MAX_HELD, Turns

_INTERRUPTED = "Error (cancelled): the turn was interrupted before this call's result came"


class _Replace(msgspec.Struct):
    start: int
    end: int | None = None
    tags: tuple[str, ...] = ("TEXT",)
    roles: tuple[str, ...] = ("user", "assistant")


class _Turn:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.updates_prompt = False
        self.replaces: _Replace | None = None


class History:
    """The messages of one conversation, built by `apply` from its frames.

    It is always fit to send to a model: each tool call has a result, which says that the call was
    interrupted until the real one comes. Past `limit` messages the oldest go, but never a system
    message, and never a call without its results.
    """

    def __init__(self, messages: Iterable[Message] = (), *, limit: int = 1000) -> None:
        self._limit = check_count("limit", limit)
        self._messages: list[Message] = []
        self._turns: Turns[_Turn] = Turns()
        self._stream_id: str | None = None
        for message in messages:
            _append(self._messages, message)
        self._trim()

    @property
    def messages(self) -> tuple[Message, ...]:
        """The messages so far. Those of an open turn count from its `End`."""
        return tuple(self._messages)

    def apply(self, frame: Frame) -> None:
        """Take in one frame. `Text`, `Step` and `ModelResult` add messages, and `Meta` says how."""
        message = _message_in(frame)
        if message is None and not isinstance(frame, Start | End | Meta):
            return
        self._check_stream(frame)
        turn = self._turns.open.get(frame.stream_id)
        if isinstance(frame, Start):
            self._turns.start(frame, _Turn())
        elif isinstance(frame, End):
            self._commit(self._turns.end(frame))
        elif turn is not None:
            _add_to_turn(turn, frame, message)
        elif message is not None:
            _append(self._messages, message)
        self._trim()

    def to_frames(self, *, stream_id: str | None = None) -> list[Frame]:
        """One turn that gives these messages to an empty history. Tool use goes in `Step`s."""
        body = [
            Text(message.content, message.role, stream_id=stream_id)
            if message == Message(message.role, message.content)
            else Step(message.call_id or "", message, stream_id=stream_id)
            for message in self._messages
        ]
        return [Start(stream_id=stream_id), *body, End(stream_id=stream_id)]

    def to_chat(self) -> list[dict[str, Any]]:
        """The messages as dicts, in the chat-completions form that most libraries take."""
        return [to_chat(message) for message in self._messages]

    @classmethod
    def from_chat(cls, messages: Iterable[Mapping[str, Any]], *, limit: int = 1000) -> Self:
        """The reverse of `to_chat`. Content must be text, or a list of text parts."""
        return cls(from_chat(messages), limit=limit)

    def _check_stream(self, frame: Frame) -> None:
        self._stream_id = self._stream_id or frame.stream_id
        if frame.stream_id not in (None, self._stream_id):
            raise ProtocolError(
                f"this history is of stream {self._stream_id!r}, and got a frame of "
                f"{frame.stream_id!r}: keep one History for each stream"
            )

    def _commit(self, turn: _Turn) -> None:
        messages = self._messages
        if turn.updates_prompt:
            prompt = [message for message in turn.messages if message.role == "system"]
            if prompt:
                messages[:] = [*prompt, *(kept for kept in messages if kept.role != "system")]
                turn.messages = [each for each in turn.messages if each.role != "system"]
        elif turn.replaces is not None:
            messages[:] = _replaced(messages, turn.replaces, turn.messages)
            return
        for message in turn.messages:
            _append(messages, message)

    def _trim(self) -> None:
        messages = self._messages
        while len(messages) > self._limit:
            first = next((n for n, each in enumerate(messages) if each.role != "system"), 0)
            after = _end_of_results(messages, first)
            if after == len(messages):
                return  # The newest exchange stays whole, however long it is.
            del messages[first:after]


def _message_in(frame: Frame) -> Message | None:
    if isinstance(frame, Text):
        return Message(frame.role or "user", frame.text)
    if isinstance(frame, Step):
        return frame.message
    if isinstance(frame, ModelResult) and frame.value is not None:
        return frame.value.message
    return None


def _add_to_turn(turn: _Turn, frame: Frame, message: Message | None) -> None:
    if message is not None:
        if len(turn.messages) >= MAX_HELD:
            raise ProtocolError(f"a turn holds more than {MAX_HELD:,} messages: end it sooner")
        turn.messages.append(message)
    elif isinstance(frame, Meta) and frame.key == "replace":
        try:
            turn.replaces = msgspec.convert(frame.value, _Replace)
        except msgspec.ValidationError as error:
            raise ProtocolError(f'not a valid Meta("replace", ...): {error}') from None
    elif isinstance(frame, Meta) and frame.key == "type" and frame.value == SYSTEM_PROMPT_UPDATE:
        turn.updates_prompt = True


def _append(messages: list[Message], message: Message) -> None:
    """A result takes its stand-in's place. One for a call that is not here is left out."""
    if message.role == "tool" and message.call_id is not None:
        for place in reversed(range(len(messages))):
            if messages[place].role == "tool" and messages[place].call_id == message.call_id:
                messages[place] = message
                break
        return
    messages.append(message)
    messages.extend(
        Message("tool", _INTERRUPTED, call_id=call.call_id, is_error=True)
        for call in message.tool_calls
    )


def _end_of_results(messages: list[Message], place: int) -> int:
    place += 1
    while place < len(messages) and messages[place].role == "tool":
        place += 1
    return place


def _replaced(messages: list[Message], order: _Replace, new: list[Message]) -> list[Message]:
    """Slice assignment on the messages that `order` is about, with the others left in place."""
    places = [
        place
        for place, message in enumerate(messages)
        if message.role in order.roles and _tag(message) in order.tags
    ]
    span = range(len(places))[order.start : order.end]
    at = places[span.start] if span.start < len(places) else len(messages)
    gone = {places[index] for index in span}
    kept = [(place, message) for place, message in enumerate(messages) if place not in gone]
    before = [message for place, message in kept if place < at]
    after = [message for place, message in kept if place >= at]
    result: list[Message] = []
    for message in (*before, *new, *after):
        _append(result, message)
    return result


def _tag(message: Message) -> str:
    return "TOOL_CALL" if message.tool_calls else "TOOL_RESULT" if message.call_id else "TEXT"
