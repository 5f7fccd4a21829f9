"""Text formatting that findings and renderers share."""

from collections.abc import Sequence

from .records import STUCK, EdgeInfo, NodeInfo, Renderable

_LISTED = 8
_ID_SHOWN = 80
_BYTE_UNITS = ((10**9, "GB"), (10**6, "MB"), (10**3, "kB"))


def visible(text: str) -> str:
    """Return `text` on one line, with unprintable characters replaced by backslash escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def conversation(stream_id: object) -> str:
    """A `stream_id` as a message shows it: on one line, and cut if it is long."""
    text = str(stream_id)
    return visible(text if len(text) <= _ID_SHOWN else f"{text[:_ID_SHOWN]}...")


def duration(seconds: float) -> str:
    """Format a time in ms, s, min or h, whichever suits its size."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    """Format a number with its noun, as in `1 frame` or `1,200 frames`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def made(name: str, origin: str | None) -> str:
    """Quote a node's name, followed by the file and line that created it, if known."""
    return f"{name!r} (made at {origin})" if origin else repr(name)


def listing(items: Sequence[str], separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    rest = [f"{len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
    return separator.join([*items[:_LISTED], *rest])


def heading(kind: str) -> str:
    """Turn a finding's kind, such as `open_turns`, into words."""
    return visible(kind).replace("_", " ")


def edge_label(edge: EdgeInfo) -> str:
    """Label an edge with its depth, capacity and drops. Empty if it has no buffer."""
    if not edge.capacity:
        return ""
    calls = " calls" if edge.kind == "calls" else ""
    dropped = f", {edge.dropped:,} dropped" if edge.dropped else ""
    size = f", {byte_load(edge)}" if edge.max_bytes else ""
    return f"{edge.depth}/{edge.capacity}{calls}{size}{dropped}"


def byte_load(edge: EdgeInfo) -> str:
    """An edge's bytes and its `max_bytes` in one unit, as in `12.8/16 kB`."""
    limit = edge.max_bytes or 0
    size, unit = next((each for each in _BYTE_UNITS if limit >= each[0]), (1, "B"))
    used, most = (f"{n / size:,.1f}".removesuffix(".0") for n in (edge.bytes or 0, limit))
    return f"{used}/{most} {unit}"


def fullness(edge: EdgeInfo) -> float:
    """How near a buffer is to the nearer of its limits, from 0 to 1."""
    if edge.max_bytes is None:
        return min(1, edge.depth / edge.capacity)
    if edge.blocked and edge.depth:  # The next frame does not fit, though a smaller one might.
        return 1
    return min(1, max(edge.depth / edge.capacity, (edge.bytes or 0) / edge.max_bytes))


def activity(node: NodeInfo) -> str:
    """Describe a node's pending work and its age. Empty if it has none."""
    if node.age is None:
        return ""
    if node.pending == 1:
        return f"1 pending for {duration(node.age)}"
    return f"{node.pending:,} pending, oldest {duration(node.age)}"


def highlights(topology: Renderable) -> dict[str, str]:
    """Map each node to highlight to the kind of its most severe finding."""
    marked: dict[str, str] = {}
    for finding in sorted(topology.findings, key=lambda finding: finding.kind not in STUCK):
        if finding.kind not in ("pending_calls", "open_turns", "stall"):
            for name in finding.nodes if finding.kind == "deadlock" else finding.nodes[:1]:
                marked.setdefault(name, finding.kind)
    return marked


def labels(topology: Renderable) -> dict[str, str]:
    """Map each node's name to its label, in which `tree/leaf` below `tree` is just `leaf`."""
    shown = {node.name: visible(node.name) for node in topology.nodes}
    for edge in topology.edges:
        if edge.kind == "part":
            for parent in (edge.source, edge.source.rpartition("#")[0]):
                if parent and edge.target.startswith(f"{parent}/"):
                    shown[edge.target] = visible(edge.target[len(parent) + 1 :])
    return shown
