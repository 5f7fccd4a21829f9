"""What a conversation gives back: turns, listings, and the frames that only `follow` has."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from frameweave.frames import ErrorInfo, Frame, ToolCall, Usage

Status = Literal["done", "paused", "interrupted", "failed", "running", "abandoned"]


class Turn(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A user's message and all that the agent did about it. `id` is the message's id.

    A call that waits for the turn gets `"done"`, `"paused"`, `"interrupted"` or `"failed"`.
    Otherwise it may be `"running"`, or `"abandoned"` by a process that stopped.

    Args:
        content: the answer, or what had been streamed of it.
        output: the answer as the agent's `output` type, if it has one.
        usage: what the turn has spent on models, in sub-agents and tools too.
        approvals: the calls that a paused turn waits for, under ids of ours. In their metadata,
            `tool_call_id` is the model's id for the call, or for the sub-agent's call around it.
        error: why a `"failed"` turn failed.
        position: `follow(after=position)` begins with the `TurnStarted` of this send or resume.
    """

    id: str
    status: Status
    content: str = ""
    output: Any = None
    usage: Usage = Usage()
    approvals: tuple[ToolCall, ...] = ()
    error: ErrorInfo | None = None
    position: int = 0


class ChatInfo(Struct, frozen=True):
    """A conversation in a listing. `status` is that of its last turn."""

    id: str
    tenant: str
    status: Status
    updated_at: datetime


class TurnStarted(Frame, frozen=True):
    """A turn begins, or goes on if `resumed`.

    After an edit, `replaces` is the id of the first turn that has left the history.
    """

    turn_id: str
    resumed: bool = False
    replaces: str | None = None


class Withdrawn(Frame, frozen=True):
    """Discard the deltas of this message, if any came: its process stopped before it was done."""

    message_id: str


class TurnEnded(Frame, frozen=True):
    """A turn has ended or paused."""

    turn: Turn
