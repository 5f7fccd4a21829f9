"""The entries of a journal, which are a stored format, and the frames that each one stands for.

A `path` places a call in its turn: `"2"` is the second model call, `"2.0"` the first tool call that
it requested, and `"2.0.1"` the first model call of a sub-agent there.
"""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from frameweave.frames import (
    Completion,
    Delta,
    EncodeError,
    Frame,
    Message,
    Progress,
    Step,
    ToolCall,
    Usage,
)
from frameweave.frames.codec import MAX_BYTES, plain
from frameweave.stores import StoreFormatError
from frameweave.stores.backends.journal_protocol import Row

from .values import Turn, TurnEnded, TurnStarted, Withdrawn

STREAM, CALLS, HISTORY = range(3)
"""Levels of rows. A follower reads them all, and a new turn only `HISTORY`."""


class _Tagged(Struct, frozen=True, omit_defaults=True, tag=str.lower):
    turn: str


class Began(_Tagged, frozen=True):
    """A user's message. The history before it ends at the position `follows`.

    `key` is unique among all turns, and `agent` is the one that was active.
    """

    message: Message
    key: str
    follows: int
    agent: str | None = None
    replaces: str | None = None


class Resumed(_Tagged, frozen=True):
    """The turn whose `Began` is at `began` goes on, with these answers to its approvals."""

    began: int
    answers: dict[str, bool]
    id: str | None = None


class Streamed(_Tagged, frozen=True):
    """Deltas of one model call. Each has a position of its own."""

    path: str
    pieces: list[str]
    kind: Literal["text", "reasoning"] = "text"


class Reported(_Tagged, frozen=True):
    """A tool's progress."""

    message: str
    done: float | None = None
    total: float | None = None
    tool_call_id: str | None = None


class Dropped(_Tagged, frozen=True):
    """The deltas so far of the model call at `path` are void."""

    path: str


class Completed(_Tagged, frozen=True):
    """A model call has finished."""

    path: str
    completion: Completion


class Started(_Tagged, frozen=True):
    """A tool is about to run."""

    path: str
    repeatable: bool


class Asked(_Tagged, frozen=True):
    """A call waits for approval. `ran` says that an earlier attempt may have run it."""

    path: str
    call: ToolCall
    ran: bool = False


class Said(_Tagged, frozen=True):
    """Any other message: a tool's result, the agent's own, or one that was cut short.

    `usage` is all that a tool spent on models, in a sub-agent too.
    """

    path: str
    message: Message
    usage: Usage | None = None


class Ended(_Tagged, frozen=True):
    """The turn has ended or paused, with `agent` active."""

    outcome: Turn
    agent: str | None = None


Entry = Began | Resumed | Streamed | Reported | Dropped | Completed | Started | Asked | Said | Ended

_ENCODER = msgspec.json.Encoder(enc_hook=plain)
_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def to_json(value: object) -> bytes:
    """Raises `EncodeError` for a value that is not JSON data, or is larger than a frame may be."""
    try:
        try:
            data = _ENCODER.encode(value)
        except UnicodeEncodeError:
            # Half a surrogate pair, as in a file's name, must not cost a finished call its result.
            text = json.dumps(msgspec.to_builtins(value, enc_hook=plain), ensure_ascii=False)
            data = text.encode(errors="replace")
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError) as error:
        raise EncodeError(f"cannot store this in a conversation: {error}") from error
    if len(data) > MAX_BYTES:
        raise EncodeError(f"a message may take {MAX_BYTES:,} bytes, and this takes {len(data):,}")
    return data


def to_row(entry: Entry, position: int) -> Row:
    """Raises as `to_json` does."""
    if isinstance(entry, Began):
        return Row(position, HISTORY, entry.turn, to_json(entry))
    if isinstance(entry, Streamed | Reported):
        return Row(position, STREAM, None, to_json(entry))
    level = HISTORY if isinstance(entry, Completed | Said) and is_outermost(entry.path) else CALLS
    return Row(position, level, entry.id if isinstance(entry, Resumed) else None, to_json(entry))


def from_row(row: Row) -> Entry:
    """Raises `StoreFormatError` if the row is damaged."""
    try:
        return _DECODER.decode(row.data)
    except ValueError as error:
        raise StoreFormatError(
            f"position {row.position} of the conversation cannot be read: {error}"
        ) from None


def is_outermost(path: str) -> bool:
    """Whether a call is the conversation's own, and not a sub-agent's."""
    return path.count(".") < 2


def width(entry: Entry) -> int:
    """How many positions an entry takes. Its row has the last."""
    if isinstance(entry, Streamed):
        return len(entry.pieces)
    return 2 if isinstance(entry, Began) else 1


def message_of(entry: Began | Completed | Said) -> Message:
    """The message that an entry adds."""
    return entry.completion.message if isinstance(entry, Completed) else entry.message


def frames_of(entry: Entry, position: int, chat: str) -> list[Frame]:
    """What a follower gets for the entry whose row is at `position`: a frame for each position."""

    def at(position: int, **more: object) -> dict[str, Any]:
        return {"stream_id": chat, "metadata": {"position": position, **more}}

    turn = entry.turn
    match entry:
        case Streamed(path=path, pieces=pieces, kind=kind):
            numbered = enumerate(pieces, position - len(pieces) + 1)
            message_id = f"{turn}#{path}"
            return [Delta(turn, text, kind, **at(n, message_id=message_id)) for n, text in numbered]
        case Began():
            return [
                TurnStarted(turn, replaces=entry.replaces, **at(position - 1)),
                Step(turn, entry.message, id=turn, **at(position)),
            ]
        case Completed(path=path) | Said(path=path) if is_outermost(path):
            usage = entry.usage if isinstance(entry, Said) else entry.completion.usage
            return [Step(turn, message_of(entry), usage, id=f"{turn}#{path}", **at(position))]
        case Reported():
            place = at(position, tool_call_id=entry.tool_call_id)
            return [Progress(turn, entry.message, entry.done, entry.total, **place)]
        case Resumed():
            return [TurnStarted(turn, resumed=True, **at(position))]
        case Dropped():
            return [Withdrawn(f"{turn}#{entry.path}", **at(position))]
        case Ended():
            return [TurnEnded(entry.outcome, **at(position))]
    return []
