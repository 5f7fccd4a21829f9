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
    """

    name: str
    kind: str
    state: str
    frames_in: int = 0
    frames_out: int = 0
    origin: str | None = None
    pending: int = 0
    age: float | None = None


class EdgeInfo(Struct, frozen=True):
    """A connection between two nodes.

    Attributes:
        kind: `buffer`; `fused` for a plain call, whose `capacity` is 0; `back` for the buffer that
            closes a loop; `calls` for a connection, where `depth` handlers run of at most
            `capacity`; or `part` from a node to something inside it.
        blocked: whether something is waiting for room.
    """

    source: str
    target: str
    capacity: int = 0
    depth: int = 0
    dropped: int = 0
    kind: EdgeKind = "buffer"
    blocked: bool = False


class Finding(Struct, frozen=True):
    """A problem or warning, and the names of the nodes involved, with its cause first."""

    kind: str
    nodes: tuple[str, ...]
    message: str


class Renderable(Protocol):
    """What a renderer reads. `Topology` satisfies it, and so can import the renderers."""

    @property
    def nodes(self) -> Sequence[NodeInfo]: ...
    @property
    def edges(self) -> Sequence[EdgeInfo]: ...
    @property
    def findings(self) -> Sequence[Finding]: ...
