"""The result of a scan. It holds names and numbers, never a frame's contents."""

import json
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from frameweave.frames import WrongTypeError

EdgeKind = Literal["buffer", "fused", "back", "calls", "part"]

STUCK = ("deadlock", "stall", "bottleneck")
"""The kinds of finding that say why frames are not moving, gravest first."""


class NodeInfo(Struct, frozen=True):
    """A source, stage, duplex or reader, or something inside one.

    Attributes:
        state: `ready`, `idle`, `busy`, `blocked`, `finished`, `failed` or `cancelled`. What is
            inside a duplex, such as a behaviour tree's node, has states of its own.
        origin: the file and line where it was made.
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
    """A hand-over between two nodes.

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
    """Something that a person should know, and the nodes it is about, the culprit first."""

    kind: str
    nodes: tuple[str, ...]
    message: str


class Topology(Struct, frozen=True):
    """A graph at one moment. Each node comes after those that feed it, back edges aside."""

    nodes: tuple[NodeInfo, ...]
    edges: tuple[EdgeInfo, ...]
    findings: tuple[Finding, ...] = ()

    # The renderers are imported on use: they need this module, and most programs never draw.

    def to_text(self, *, ascii_only: bool = False) -> str:
        """A drawing for a terminal or a log, and then the findings. `str()` gives the same."""
        from .render.text import render

        return render(self, ascii_only)

    def to_json(self) -> str:
        """One line of ASCII, with every field."""
        return json.dumps(msgspec.to_builtins(self))

    def to_mermaid(self) -> str:
        """A Mermaid flowchart."""
        from .render.diagrams import mermaid

        return mermaid(self)

    def to_dot(self) -> str:
        """A Graphviz digraph."""
        from .render.diagrams import dot

        return dot(self)

    def to_html(self) -> str:
        """One page with the graph laid out. It has no script and loads nothing."""
        from .render.html import render

        return render(self)

    def __str__(self) -> str:
        return self.to_text()


class Scannable(Protocol):
    """A running flow's output, a connection, or anything else that can describe itself."""

    def scan(self) -> Topology: ...


def check_scannable(user: str, target: Scannable) -> Scannable:
    if not callable(getattr(target, "scan", None)):
        raise WrongTypeError(
            f"{user} takes a running flow's output or a connection, not {type(target).__name__}: "
            "pass what `async with flow.stream()` or `async with duplex.open()` gives"
        )
    return target
