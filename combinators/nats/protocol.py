"""The messages between remote callers and workers.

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
"""Seconds between pings. Timeouts count beats, so a local stall is not blamed on the peer."""

WINDOW = 64
"""How many interim frames of one call may be in flight to its caller."""


def all_workers(subject: str) -> str:
    """The subject on which every worker listens, outside the queue group."""
    return f"{subject}._all"


class WireMessage(Struct, tag=True):
    """The base of all messages. `sender` is the subject at which the sender listens.

    A message's tag, by default its class name, is sent on the wire and must not change.
    """

    sender: str


class Ask(WireMessage):
    """To the queue group: requests one slot. Answered with `SlotGrant` or `Full`."""


class Want(WireMessage):
    """To every worker: this many calls are waiting, so grant slots as they come free."""

    count: int


class Release(WireMessage):
    """Returns an unused slot, and withdraws the caller's `Want`."""

    slot: int


class RunCall(WireMessage, tag="Run"):
    """Start `frame`. `attempt` names this run of it in all later messages."""

    slot: int
    attempt: int
    frame: bytes
    timeout: float | None
    patience: float


class Update(WireMessage):
    """The caller has consumed `seen` interim frames, and has had `ticks` ticks, in all."""

    attempt: int
    seen: int
    ticks: int


class Stop(WireMessage):
    """Cancels an attempt. Nothing more is sent for it."""

    attempt: int


class Ping(WireMessage):
    """Each attempt that the caller still waits for, with its `seen` and `ticks`."""

    attempts: dict[int, tuple[int, int]]


class Inquire(WireMessage):
    """Requests the worker's capabilities. Answered with `Offer` or `NoOffer`."""


class SlotGrant(WireMessage, tag="Grant"):
    """Reserves a slot for the caller, who answers with `RunCall` or `Release`."""

    slot: int


class Full(WireMessage):
    """The worker that got an `Ask` has no free slot."""


class Refused(WireMessage):
    """The call was not started, and may go to any worker."""

    attempt: int


class CallOutput(WireMessage, tag="Output"):
    """An interim frame or the final reply. `number` counts the attempt's outputs from 1."""

    attempt: int
    number: int
    frame: bytes


class Failed(WireMessage):
    """Takes the place of a final reply, when a frame could not be read or sent."""

    attempt: int
    code: str
    reason: str


class Pong(WireMessage):
    """How many outputs each pinged attempt has sent, or None if it is not running here."""

    attempts: dict[int, int | None]


class Offer(WireMessage):
    """The capabilities of the worker's duplex."""

    capabilities: Capabilities


class NoOffer(WireMessage):
    """Takes the place of an `Offer`, when the capabilities could not be had or sent."""

    code: str
    reason: str


ToWorker = Ask | Want | Release | RunCall | Update | Stop | Ping | Inquire
ToCaller = SlotGrant | Full | Refused | CallOutput | Failed | Pong | Offer | NoOffer

pack = msgspec.msgpack.Encoder().encode
_decoder: msgspec.msgpack.Decoder[ToWorker | ToCaller] = msgspec.msgpack.Decoder(
    ToWorker | ToCaller
)


def unpack(data: bytes) -> ToWorker | ToCaller | None:
    """Decode a message, or return None if the bytes are not one. Never raises."""
    try:
        return _decoder.decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
