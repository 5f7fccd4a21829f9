"""Phrases that findings and renderers share."""

from collections.abc import Sequence

from .records import STUCK, EdgeInfo, NodeInfo, Renderable

_LISTED = 8


def visible(text: str) -> str:
    """`text` on one line, with whatever a terminal or a parser would act on spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def made(name: str, origin: str | None) -> str:
    return f"{name!r} (made at {origin})" if origin else repr(name)


def listing(items: Sequence[str], separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    rest = [f"{len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
    return separator.join([*items[:_LISTED], *rest])


def heading(kind: str) -> str:
    return visible(kind).replace("_", " ")


def fill(edge: EdgeInfo) -> str:
    """What a diagram writes on an edge."""
    if not edge.capacity:
        return ""
    calls = " calls" if edge.kind == "calls" else ""
    dropped = f", {edge.dropped:,} dropped" if edge.dropped else ""
    return f"{edge.depth}/{edge.capacity}{calls}{dropped}"


def activity(node: NodeInfo) -> str:
    if node.age is None:
        return ""
    if node.pending == 1:
        return f"1 pending for {duration(node.age)}"
    return f"{node.pending:,} pending, oldest {duration(node.age)}"


def marks(topology: Renderable) -> dict[str, str]:
    """The nodes to point at, each with the kind of its gravest finding."""
    marked: dict[str, str] = {}
    for finding in sorted(topology.findings, key=lambda finding: finding.kind not in STUCK):
        if finding.kind not in ("pending_calls", "open_turns", "stall"):
            for name in finding.nodes if finding.kind == "deadlock" else finding.nodes[:1]:
                marked.setdefault(name, finding.kind)
    return marked


def labels(topology: Renderable) -> dict[str, str]:
    """What to call each node in a drawing, where `tree/leaf` below `tree` is just `leaf`."""
    shown = {node.name: visible(node.name) for node in topology.nodes}
    for edge in topology.edges:
        if edge.kind == "part":
            for parent in (edge.source, edge.source.rpartition("#")[0]):
                if parent and edge.target.startswith(f"{parent}/"):
                    shown[edge.target] = visible(edge.target[len(parent) + 1 :])
    return shown
