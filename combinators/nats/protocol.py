"""What callers and workers say to each other.

A call is never published to the queue group. The caller asks the group for a slot, a worker with
one free grants it, and only then does the call go, to that worker alone. So a call is either still
at its caller or running on a known worker, and asking again is always safe.

NATS keeps the order of one sender's messages, but may lose some when a connection drops. Each
`Ping` and its `Pong` therefore restate all that the two sides must agree on.
"""

import msgspec
from msgspec import Struct

from frameweave.frames import Capabilities

QUEUE = "frameweave"

BEAT = 0.25
"""Seconds between pings. Silence is counted in beats, so a side's own stall blames nobody."""

WINDOW = 64
"""How many interim frames of one call may be on their way to its caller."""


def all_workers(subject: str) -> str:
    return f"{subject}._all"


class Message(Struct, tag=True):
    """`sender` is the subject at which the sender listens."""

    sender: str


class Ask(Message):
    """To the queue group: one slot, please. Answered with `Grant` or `Full`."""


class Want(Message):
    """To every worker: this many calls are waiting, so grant slots as they come free."""

    count: int


class Release(Message):
    """The slot is not needed after all, and nor is any other."""

    slot: int


class Run(Message):
    """Start `frame`. `attempt` names this run of it in all later messages."""

    slot: int
    attempt: int
    frame: bytes
    timeout: float | None
    patience: float


class Update(Message):
    """The caller has dealt with `seen` interim frames, and has had `ticks` ticks, in all."""

    attempt: int
    seen: int
    ticks: int


class Stop(Message):
    attempt: int


class Ping(Message):
    """Each attempt that the caller still waits for, with its `seen` and `ticks`."""

    attempts: dict[int, tuple[int, int]]


class Inquire(Message):
    """Answered with `Offer`."""


class Grant(Message):
    slot: int


class Full(Message):
    pass


class Refused(Message):
    """The call was not started, and may go to any worker."""

    attempt: int


class Output(Message):
    """An interim frame or the final reply. `number` counts the attempt's outputs from 1."""

    attempt: int
    number: int
    frame: bytes


class Failed(Message):
    """Takes the place of a final reply, when a frame could not be read or sent."""

    attempt: int
    code: str
    reason: str


class Pong(Message):
    """How many outputs each pinged attempt has sent, or None if it is not running here."""

    attempts: dict[int, int | None]


class Offer(Message):
    capabilities: Capabilities


ToWorker = Ask | Want | Release | Run | Update | Stop | Ping | Inquire
ToCaller = Grant | Full | Refused | Output | Failed | Pong | Offer

pack = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[ToWorker | ToCaller] = msgspec.msgpack.Decoder(
    ToWorker | ToCaller
)


def unpack(data: bytes) -> ToWorker | ToCaller | None:
    """None for anything that is not one of these messages."""
    try:
        return _decoder.decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
