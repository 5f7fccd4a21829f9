"""The records that a scan is made of. They hold names and numbers, never a frame's contents."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

EdgeKind = Literal["buffer", "fused", "back", "calls", "part"]

STUCK = ("deadlock", "stall", "bottleneck")
"""The kinds of finding that say why frames are not moving, most severe first."""


class NodeInfo(Struct, frozen=True):
    """A source, stage, duplex or reader, or something inside one.

    Attributes:
        state: `ready`, `idle`, `busy`, `blocked`, `finished`, `failed` or `cancelled`. What is
            inside a duplex, such as a behaviour tree's node, has states of its own.
        origin: the file and line where it was created.
        pending: the frames or calls that it has begun and not finished.
        age: seconds since the oldest of those began.
        waiting_at: for a busy node, the file and line of the user's code that it is at.
    """

    name: str
    kind: str
    state: str
    frames_in: int = 0
    frames_out: int = 0
    origin: str | None = None
    pending: int = 0
    age: float | None = None
    waiting_at: str | None = None


class EdgeInfo(Struct, frozen=True):
    """A connection between two nodes.

    Attributes:
        kind: `buffer`; `fused` for a plain call, whose `capacity` is 0; `back` for the buffer that
            closes a loop; `calls` for a connection, where `depth` handlers run of at most
            `capacity`; or `part` from a node to something inside it.
        blocked: whether something is waiting for room.
        bytes: the size of the waiting frames, which is measured only if there is a `max_bytes`.
    """

    source: str
    target: str
    capacity: int = 0
    depth: int = 0
    dropped: int = 0
    kind: EdgeKind = "buffer"
    blocked: bool = False
    max_bytes: int | None = None
    bytes: int | None = None


class CallInfo(Struct, frozen=True):
    """An unanswered call. A forwarded call keeps its id, so only `(node, call_id)` is unique.

    Attributes:
        parent: the `call_id` of the call that made this one, if that is unanswered too.
        node: the duplex that has the call.
        name: the tool's name, or else the duplex's.
        age: seconds since the call arrived.
        state: `queued` for a slot or a thread, `running`, `waiting` for calls that it made, or
            `blocked` until its caller takes its interim frames.
        waiting_at: the innermost file and line of the user's code that its handler is at.
        parent_node: the `node` of the parent.
        quiet: seconds since it arrived, started or sent an interim frame, whichever came last. The
            frames of calls that it made count too, once those are over.
    """

    call_id: str
    parent: str | None
    node: str
    name: str
    stream_id: str | None
    age: float
    state: str
    waiting_at: str | None = None
    parent_node: str | None = None
    quiet: float = 0.0


class Finding(Struct, frozen=True):
    """A problem or warning, and the names of the nodes involved, with its cause first.

    Attributes:
        calls: the ids of the calls that it is about, longest wait first. They are calls of the
            last of `nodes`.
        waiting_at: the file and line that it blames.
    """

    kind: str
    nodes: tuple[str, ...]
    message: str
    calls: tuple[str, ...] = ()
    waiting_at: str | None = None


class Renderable(Protocol):
    """What a renderer reads. `Topology` satisfies it, and so can import the renderers."""

    @property
    def nodes(self) -> Sequence[NodeInfo]: ...
    @property
    def edges(self) -> Sequence[EdgeInfo]: ...
    @property
    def findings(self) -> Sequence[Finding]: ...
    @property
    def calls(self) -> Sequence[CallInfo]: ...
    @property
    def max_frames(self) -> int | None: ...
