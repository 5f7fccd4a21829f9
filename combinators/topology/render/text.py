"""Draws a topology as a table: flows as lanes down its side, and what nodes hold as trees."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .formatting import (
    activity,
    byte_load,
    conversation,
    count,
    duration,
    fullness,
    heading,
    highlights,
    labels,
    listing,
    visible,
)
from .records import CallInfo, EdgeInfo, NodeInfo, Renderable

MAX_LANES = 12
"""Past this many branches side by side, each row names its inputs instead."""

LONG_WAIT = 1.0
"""Seconds for which a call must have been quiet to be listed."""

MAX_WAITS = 20
"""Rows of long waits. Calls that wait at one line share a row."""

_BAR = 8
_HEADER = ("node", "kind", "state", "in", "out", "queue", "")
_WAITS_HEADER = ("call", "state", "quiet", "at", "conversations")
_ASCII = str.maketrans("●│├└─╮╯┬┴┼█░◀↺", "*|+`-.'+++#.<@")

_Cells = tuple[str, ...]


def render(topology: Renderable, ascii_only: bool) -> str:
    """Return the nodes, the long waits and the findings. Control characters are escaped."""
    lines = list(_aligned([_HEADER, *_TextTable(topology).rows()], numeric=(3, 4)))
    if topology.max_frames is not None:
        lines += ["", f"holds at most {count(topology.max_frames, 'frame')}"]
    if waits := _long_waits(topology.calls):
        lines += ["", *_aligned([_WAITS_HEADER, *map(_wait_row, waits[:MAX_WAITS])], numeric=(2,))]
        if len(waits) > MAX_WAITS:
            lines.append(f"and {sum(map(len, waits[MAX_WAITS:])):,} more")
    if topology.findings:
        lines.append("")
    lines += (f"{heading(f.kind)}: {visible(f.message)}" for f in topology.findings)
    text = "\n".join(lines)
    if ascii_only:
        return text.translate(_ASCII).encode("ascii", "backslashreplace").decode()
    return text


def _long_waits(calls: Sequence[CallInfo]) -> list[list[CallInfo]]:
    """The quiet calls that end a chain of waits, grouped by where they are. Longest wait first."""
    parents = {(call.parent_node, call.parent) for call in calls}
    groups: defaultdict[object, list[CallInfo]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: -call.quiet):
        is_end = call.state != "waiting" and (call.node, call.call_id) not in parents
        if is_end and call.quiet >= LONG_WAIT:
            groups[call.name, call.state, call.waiting_at].append(call)
    return list(groups.values())


def _wait_row(alike: Sequence[CallInfo]) -> _Cells:
    call = alike[0]
    streams = dict.fromkeys(each.stream_id for each in alike if each.stream_id is not None)
    return (
        visible(call.name) + (f" ({len(alike):,})" if len(alike) > 1 else ""),
        visible(call.state),
        duration(call.quiet),
        visible(call.waiting_at or ""),
        listing(list(map(conversation, streams))),
    )


class _TextTable:
    def __init__(self, topology: Renderable) -> None:
        self._nodes = {node.name: node for node in topology.nodes}
        self._labels = labels(topology)
        self._highlights = highlights(topology)
        self._inputs: defaultdict[str, list[EdgeInfo]] = defaultdict(list)
        self._outputs: defaultdict[str, list[EdgeInfo]] = defaultdict(list)
        self._inside: defaultdict[str, list[str]] = defaultdict(list)
        for edge in topology.edges:
            self._inputs[edge.target].append(edge)
            if edge.kind in ("calls", "part"):
                self._inside[edge.source].append(edge.target)
            else:
                self._outputs[edge.source].append(edge)

    def rows(self) -> list[_Cells]:
        nested = {name for names in self._inside.values() for name in names}
        tops = [name for name in self._nodes if name not in nested]
        rows = self._in_lanes(tops) if any(self._outputs.values()) else None
        return rows or [row for name in tops for row in self._tree(name, "", "", with_lanes=False)]

    def _in_lanes(self, names: Sequence[str]) -> list[_Cells] | None:
        """A lane holds the name of the node that its line leads to."""
        lanes: list[str | None] = []
        rows: list[tuple[str, str | None, str]] = []
        for name in names:
            arriving = [at for at, target in enumerate(lanes) if target == name]
            here = arriving[0] if arriving else _free_lane(lanes, 0)
            if len(arriving) > 1:
                rows.append((_junction(lanes, arriving, "┴", "╯"), None, ""))
            for at in arriving:
                lanes[at] = None
            targets = [edge.target for edge in self._outputs[name] if edge.kind != "back"]
            lanes[here] = targets[0] if targets else None
            rows.append((_lane_lines(lanes, here), name, _lane_lines(lanes)))
            leaving = [here]
            for target in targets[1 : MAX_LANES + 1]:
                leaving.append(_free_lane(lanes, leaving[-1] + 1))
                lanes[leaving[-1]] = target
            if len(lanes) > MAX_LANES:
                return None
            if len(leaving) > 1:
                rows.append((_junction(lanes, leaving, "┬", "╮"), None, ""))
        width = 2 * len(lanes)
        return [
            row
            for art, name, below in rows
            for row in (
                self._tree(name, art.ljust(width), below.ljust(width)) if name else [(art,)]
            )
        ]

    def _tree(
        self, name: str, lead: str, below: str, *, with_lanes: bool = True
    ) -> Iterator[_Cells]:
        stack = [(name, lead, below)]
        while stack:
            name, lead, below = stack.pop()
            yield self._row(self._nodes[name], lead, with_lanes)
            for from_end, child in enumerate(reversed(self._inside[name])):
                twig, stem = ("├─ ", "│  ") if from_end else ("└─ ", "   ")
                stack.append((child, below + twig, below + stem))

    def _row(self, node: NodeInfo, lead: str, with_lanes: bool) -> _Cells:
        name = node.name
        inputs = self._inputs[name]
        notes = [activity(node)]
        if dropped := sum(edge.dropped for edge in inputs):
            notes.append(f"{dropped:,} dropped")
        feeders = [visible(edge.source) for edge in inputs if edge.kind in ("buffer", "fused")]
        if feeders and not with_lanes:
            notes.append(f"from {listing(feeders)}")
        notes += (f"↺ to {visible(e.target)}" for e in self._outputs[name] if e.kind == "back")
        if name in self._highlights:
            notes.append(f"◀ {heading(self._highlights[name])}")
        return (
            lead + self._labels[name],
            visible(node.kind),
            visible(node.state),
            "" if node.kind == "source" else f"{node.frames_in:,}",
            "" if node.kind == "reader" else f"{node.frames_out:,}",
            _queue([edge for edge in inputs if edge.capacity]),
            "  ".join(filter(None, notes)),
        )


def _free_lane(lanes: list[str | None], first: int) -> int:
    for at in range(first, len(lanes)):
        if lanes[at] is None:
            return at
    lanes.append(None)
    return len(lanes) - 1


def _lane_lines(lanes: Sequence[str | None], node: int | None = None) -> str:
    return " ".join("●" if at == node else "│" if to else " " for at, to in enumerate(lanes))


def _junction(lanes: Sequence[str | None], joined: Sequence[int], middle: str, end: str) -> str:
    first, last = joined[0], joined[-1]
    art = list(_lane_lines(lanes))
    for at in range(2 * first, 2 * last):
        art[at] = "┼" if art[at] == "│" else "─"
    for at in joined:
        art[2 * at] = "├" if at == first else end if at == last else middle
    return "".join(art)


def _queue(edges: Sequence[EdgeInfo]) -> str:
    """Draw how full a node's input buffer is, or the fullest if it has several."""
    if not edges:
        return ""
    edge = max(edges, key=fullness)
    # Only an empty buffer looks empty, and only a full one looks full.
    cells = max(edge.depth > 0, int(_BAR * fullness(edge)))
    shown = edges if len(edges) <= 3 else [edge]
    numbers = " ".join(map(_load, shown))
    unit = " calls" if edge.kind == "calls" else "" if shown is edges else " at most"
    return f"{'█' * cells}{'░' * (_BAR - cells)} {numbers}{unit}"


def _load(edge: EdgeInfo) -> str:
    size = f" ({byte_load(edge)})" if edge.max_bytes else ""
    return f"{edge.depth}/{edge.capacity}{size}"


def _aligned(rows: Sequence[_Cells], numeric: Sequence[int]) -> Iterator[str]:
    widths = [max(_width(row[at]) for row in rows if at < len(row)) for at in range(len(rows[0]))]
    for row in rows:
        cells = []
        for at, cell in enumerate(row):
            padding = " " * (widths[at] - _width(cell))
            cells.append(padding + cell if at in numeric else cell + padding)
        yield "  ".join(cells).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
    )
