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
    unanswered calls, oldest first. Past a limit it leaves some out: a node's `pending` counts all.
    """

    nodes: tuple[NodeInfo, ...]
    edges: tuple[EdgeInfo, ...]
    findings: tuple[Finding, ...] = ()
    calls: tuple[CallInfo, ...] = ()
    max_frames: int | None = None
    """The most that a flow's buffers and stock stages can hold. None if that is not known."""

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
