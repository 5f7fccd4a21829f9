"""The result of a scan, and the protocol for objects that can be scanned."""

import json
from typing import Protocol

import msgspec
from msgspec import Struct

from frameweave.frames import WrongTypeError

from .render.records import CallInfo, EdgeInfo, Finding, NodeInfo


class Topology(Struct, frozen=True):
    """A graph at one moment. Each node comes after those that feed it, back edges aside.

    It is immutable, and holds names and numbers but never a frame's contents. `calls` lists the
    unanswered calls, oldest first. Past 1,000 it leaves some out: a node's `pending` counts all.
    The `to_` methods escape every name.

    Each of `nodes` has:

    - `name`, `kind`, `frames_in`, `frames_out`, and `origin`: the file and line that made it.
    - `state`: `ready` (not started), `idle` (waiting for input), `busy`, `blocked` (waiting for
      room, or for a duplex that it uses), `finished`, `failed` or `cancelled`.
    - `pending`, the frames or calls that it has begun, and `age`, in seconds, of the oldest.
    - `waiting_at`: if it is busy, the file and line of your code that it is at.

    Each of `edges` has:

    - `source`, `target`, `capacity`, `depth`, `dropped`, and `blocked` if a writer is waiting.
    - `kind`: `buffer`, `fused` (a plain call), `back` (the buffer that closes a loop), `calls` (a
      connection) or `part` (from a node to something inside it).
    - `bytes`, which is measured only if it has a `max_bytes`.

    Each of `calls` has:

    - `call_id`, `node`, `stream_id`, `waiting_at`, and `name`: the tool's, or else the duplex's.
    - `parent` and `parent_node`, for the call that made it.
    - `age`, and `quiet`: the seconds since it last moved.
    - `state`: `queued` (for a slot or a thread), `running`, `waiting` (for calls that it made) or
      `blocked` (its caller is not reading).
    """

    nodes: tuple[NodeInfo, ...]
    edges: tuple[EdgeInfo, ...]
    findings: tuple[Finding, ...] = ()
    calls: tuple[CallInfo, ...] = ()
    max_frames: int | None = None
    """The most that a flow's buffers and stock stages can hold, a batch counting as its frames.

    It assumes that sources give single frames, and that your functions give no more than they get.
    It is None if a stage states no limit.
    """

    # Renderers are imported on use: most programs never draw, and should not pay to load them.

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
    """Return `target`. Raises `WrongTypeError`, naming `user`, if it has no `scan` method."""
    if not callable(getattr(target, "scan", None)):
        raise WrongTypeError(
            f"{user} takes a running flow's output or a connection, not {type(target).__name__}: "
            "pass what `async with flow.stream()` or `async with duplex.open()` gives"
        )
    return target
