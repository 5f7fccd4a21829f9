"""The reducer that turns a conversation's frames into chat messages, and back."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec

from frameweave.frames import (
    End,
    Frame,
    Media,
    Message,
    Meta,
    ModelResult,
    ProtocolError,
    Start,
    Step,
    Text,
)
from frameweave.frames.checks import check_count
from frameweave.frames.models import SYSTEM_ROLES

from .chat_format import from_chat, to_chat
from .marking import SYSTEM_PROMPT_UPDATE
from .turns import MAX_HELD, Turns

_INTERRUPTED = "Error (cancelled): the turn was interrupted before this call's result came"


class _ReplaceRange(msgspec.Struct):
    start: int
    end: int | None = None
    tags: tuple[str, ...] = ("TEXT",)
    roles: tuple[str, ...] = ("user", "assistant")


class _PendingTurn(msgspec.Struct):
    messages: list[Message] = msgspec.field(default_factory=list)
    media: list[Media] = msgspec.field(default_factory=list)
    updates_prompt: bool = False
    replaces: _ReplaceRange | None = None


class History:
    """The messages of one conversation, built by `apply` from its frames.

    It is always valid input for a model: each tool call has a result, which is an "interrupted"
    placeholder until the real one arrives. Beyond `limit` messages the oldest are dropped, up to
    the next message of the user's. System messages go last. A turn that is too long by itself
    keeps its question and its newest step, and no call is ever parted from its results.

    Raises `UsageError` if `limit` is below 1.
    """

    def __init__(self, messages: Iterable[Message] = (), *, limit: int = 1000) -> None:
        self._limit = check_count("limit", limit)
        self._messages: list[Message] = []
        self._turns: Turns[_PendingTurn] = Turns()
        self._stream_id: str | None = None
        for message in messages:
            _append(self._messages, message)
        self._trim()

    @property
    def messages(self) -> tuple[Message, ...]:
        """The messages so far. Those of an open turn appear once its `End` is applied."""
        return tuple(self._messages)

    def apply(self, frame: Frame) -> None:
        """Update the history. `Text`, `Step` and `ModelResult` add messages; `Meta` says how.

        A `Media` joins the last message of the user's in its turn, or else is one by itself. Other
        frames, apart from `Start` and `End`, are ignored.

        Raises `ProtocolError` for a frame of another stream, an unmatched `Start` or `End`, an
        invalid `Meta("replace", ...)`, or a turn of more than 100,000 messages.
        """
        message = _message_in(frame)
        if message is None and not isinstance(frame, Start | End | Meta):
            return
        self._check_stream(frame)
        turn = self._turns.open.get(frame.stream_id)
        if isinstance(frame, Start):
            self._turns.start(frame, _PendingTurn())
        elif isinstance(frame, End):
            self._commit(self._turns.end(frame))
        elif turn is not None:
            _add_to_turn(turn, frame, message)
        elif message is not None:
            _append(self._messages, message)
        self._trim()

    def to_frames(self, *, stream_id: str | None = None) -> list[Frame]:
        """Return one turn that rebuilds these messages in an empty history.

        Plain messages become `Text` frames, and all others `Step` frames.
        """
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
        """The reverse of `to_chat`. Content must be text, or a list of text, image and file parts.

        Raises `InputError` for anything else.
        """
        return cls(from_chat(messages), limit=limit)

    def _check_stream(self, frame: Frame) -> None:
        self._stream_id = self._stream_id or frame.stream_id
        if frame.stream_id not in (None, self._stream_id):
            raise ProtocolError(
                f"this history is of stream {self._stream_id!r}, and got a frame of "
                f"{frame.stream_id!r}: keep one History for each stream"
            )

    def _commit(self, turn: _PendingTurn) -> None:
        messages = self._messages
        if turn.media:
            _attach(turn.messages, turn.media)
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
        if (excess := len(self._messages) - self._limit) > 0:
            for place in sorted(_places_to_drop(self._messages, excess), reverse=True):
                del self._messages[place]


def _places_to_drop(messages: list[Message], excess: int) -> list[int]:
    """The oldest messages up to one of the user's, since many servers refuse any other start."""
    dialog: list[int] = []
    question = -1  # Where in `dialog` the user spoke last.
    for place, message in enumerate(messages):
        if message.role == "user":
            if len(dialog) >= excess:
                return dialog
            question = len(dialog)
        if message.role not in SYSTEM_ROLES:
            dialog.append(place)
    # The last turn is too long by itself. Its question stays, and its newest step stays whole.
    gone, steps = dialog[: max(question, 0)], dialog[question + 1 :]
    starts = [n for n, place in enumerate(steps) if messages[place].role != "tool"] or [0]
    gone += steps[: next((n for n in starts if len(gone) + n >= excess), starts[-1])]
    if len(gone) >= excess or messages[-1].role not in SYSTEM_ROLES:
        return gone
    system = [place for place, message in enumerate(messages) if message.role in SYSTEM_ROLES]
    return dialog + system[: max(excess - len(dialog), 0)]


def _message_in(frame: Frame) -> Message | None:
    if isinstance(frame, Text):
        return Message(frame.role or "user", frame.text)
    if isinstance(frame, Media):
        return Message("user", media=(frame,))
    if isinstance(frame, Step):
        return frame.message
    if isinstance(frame, ModelResult) and frame.value is not None:
        return frame.value.message
    return None


def _add_to_turn(turn: _PendingTurn, frame: Frame, message: Message | None) -> None:
    if message is not None:
        if len(turn.messages) + len(turn.media) >= MAX_HELD:
            raise ProtocolError(f"a turn holds more than {MAX_HELD:,} messages: end it sooner")
        if isinstance(frame, Media):
            turn.media.append(frame)
        else:
            turn.messages.append(message)
    elif isinstance(frame, Meta) and frame.key == "replace":
        try:
            turn.replaces = msgspec.convert(frame.value, _ReplaceRange)
        except msgspec.ValidationError as error:
            raise ProtocolError(f'not a valid Meta("replace", ...): {error}') from None
    elif isinstance(frame, Meta) and frame.key == "type" and frame.value == SYSTEM_PROMPT_UPDATE:
        turn.updates_prompt = True


def _attach(messages: list[Message], media: list[Media]) -> None:
    for place in reversed(range(len(messages))):
        if (message := messages[place]).role == "user":
            messages[place] = msgspec.structs.replace(message, media=(*message.media, *media))
            return
    after_prompt = sum(message.role in SYSTEM_ROLES for message in messages)
    messages.insert(after_prompt, Message("user", media=tuple(media)))


def _append(messages: list[Message], message: Message) -> None:
    """Add a message. A tool result replaces its placeholder, or is dropped if it has none."""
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


def _replaced(
    messages: list[Message], selection: _ReplaceRange, new: list[Message]
) -> list[Message]:
    """Slice assignment on the messages that `selection` matches, with the others left in place."""
    places = [
        place
        for place, message in enumerate(messages)
        if message.role in selection.roles and _tag(message) in selection.tags
    ]
    span = range(len(places))[selection.start : selection.end]
    at = places[span.start] if span.start < len(places) else len(messages)
    gone = {places[index] for index in span}
    # Every replaced message is at or after `at`.
    after = [message for place, message in enumerate(messages[at:], at) if place not in gone]
    result: list[Message] = []
    for message in (*messages[:at], *new, *after):
        _append(result, message)
    return result


def _tag(message: Message) -> str:
    return "TOOL_CALL" if message.tool_calls else "TOOL_RESULT" if message.call_id else "TEXT"
