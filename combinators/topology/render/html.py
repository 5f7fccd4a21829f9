"""Writes a topology as HTML: one static page, and the parts that the live page shares with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import pairwise
from string import Template

from .formatting import activity, count, duration, edge_label, fullness, heading, highlights, labels
from .layout import Position, lay_out
from .markup import file_and_line, sentences, text
from .records import STUCK, EdgeInfo, Finding, NodeInfo, Renderable
from .timeline import Span, timeline

_WIDTH, _HEIGHT = 208, 64
_COLUMN, _ROW = 236, 124
_MARGIN = 20
_GAUGE = 56
_LOOP_GAP = 24
_STATES = {
    "busy": "busy", "running": "busy", "blocked": "blocked", "failed": "failed",
    "failure": "failed", "finished": "done", "success": "done",
}  # fmt: skip


@dataclass(frozen=True)
class Overlay:
    """What is drawn on nodes besides their own records, by their names.

    Attributes:
        marks: the kind of finding that blames a node.
        rates: frames a second.
        folds: the key and the label of a switch that shows or hides what is inside a node.
    """

    marks: Mapping[str, str]
    rates: Mapping[str, float] = field(default_factory=dict)
    folds: Mapping[str, tuple[str, str]] = field(default_factory=dict)


def render(topology: Renderable) -> str:
    """Return a self-contained ASCII page with no script. All names and messages are escaped."""
    page = Template(files(__package__).joinpath("page.html").read_text("utf-8"))
    findings = (finding_item(f, grave=f.kind in ("failed", *STUCK)) for f in topology.findings)
    spans = [Span(call, -call.age, 0) for call in topology.calls]
    html = page.substitute(
        style=stylesheet(),
        summary=f"{count(len(topology.nodes), 'node')}, {count(len(topology.edges), 'edge')}",
        findings="\n".join(findings) or '<li class="finding">No findings.</li>',
        drawing=drawing(topology, Overlay(highlights(topology))),
        calls=timeline(spans, 0, max(span.call.age for span in spans) or 1) if spans else "",
    )
    # As ASCII, the page is the same in whatever encoding it is printed or saved.
    return html.encode("ascii", "xmlcharrefreplace").decode()


def stylesheet() -> str:
    """The styles of findings, the drawing and the timeline."""
    return files(__package__).joinpath("page.css").read_text("utf-8")


def finding_item(finding: Finding, *, grave: bool, footer: str = "") -> str:
    """A list item for a finding. `footer` is HTML."""
    return (
        f'<li class="finding{" grave" if grave else ""}"><h2>{text(heading(finding.kind))}</h2>'
        f"<p>{sentences(finding.message)}</p>{footer}</li>"
    )


def drawing(topology: Renderable, overlay: Overlay) -> str:
    """The graph as an SVG element."""
    places, routes = lay_out(topology)
    shown = labels(topology)
    right = max((_x(place) for _, route in routes for place in route), default=0)
    right = max([right, *map(_x, places.values())]) + _WIDTH / 2
    lines, gauges = [], []
    for edge, route in routes:
        if edge.kind == "back":
            right += _LOOP_GAP + _GAUGE / 2
            path, middle = _back_path(route[0], route[-1], right)
        else:
            path, middle = _forward_path(route)
        lines.append(_line(edge, path))
        gauges += [_gauge(edge, *middle)] if edge.capacity else []
    nodes = [_node(n, places[n.name], shown[n.name], overlay) for n in topology.nodes]
    width = right + _GAUGE
    height = max(map(_y, places.values()), default=0) + _HEIGHT / 2 + _MARGIN
    opening = (
        f'<svg class="graph" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" role="group" aria-label="The graph">\n'
        '<marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="9" '
        'markerHeight="9" markerUnits="userSpaceOnUse" orient="auto">'
        '<path d="M0 0L8 4L0 8z"/></marker>'
    )
    return "\n".join([opening, *lines, *gauges, *nodes, "</svg>"])


def _x(place: Position) -> float:
    return round(_MARGIN + place.x * _COLUMN)


def _y(place: Position) -> float:
    return _MARGIN + _HEIGHT // 2 + place.row * _ROW


def _forward_path(route: Sequence[Position]) -> tuple[str, tuple[float, float]]:
    """An edge's path down through its waypoints, and a point on it for its gauge."""
    half = _HEIGHT // 2
    path, middles = f"M{_x(route[0])} {_y(route[0]) + half}", []
    for start, end in pairwise(route):
        y = (_y(start) + _y(end)) / 2
        path += f"V{_y(start) + half}C{_x(start)} {y} {_x(end)} {y} {_x(end)} {_y(end) - half}"
        middles.append(((_x(start) + _x(end)) / 2, y))
    return path, middles[0] if len(route) == 2 else (_x(route[1]), _y(route[1]))


def _back_path(start: Position, end: Position, side: float) -> tuple[str, tuple[float, float]]:
    """A back edge goes round the right of the graph, through the gaps between rows."""
    corner, half = _WIDTH // 2 - 20, _HEIGHT // 2
    below, above = _y(start) + half, _y(end) - half
    path = f"M{_x(start) + corner} {below}v10H{side}V{above - 16}H{_x(end) + corner}V{above}"
    return path, (side, (below + above) / 2)


def _line(edge: EdgeInfo, path: str) -> str:
    blocked = " blocked" if edge.blocked else ""
    return f'<path class="edge {text(edge.kind)}{blocked}" d="{path}"/>'


def _gauge(edge: EdgeInfo, x: float, y: float) -> str:
    share = fullness(edge)
    filled = max(3, _GAUGE * share) if share else 0
    return (
        f'<g class="gauge{" full" if share == 1 else ""}" '
        f'transform="translate({x - _GAUGE / 2:.0f} {y - 7:.0f})">'
        f'<rect class="track" width="{_GAUGE}" height="10" rx="3"/>'
        f'<rect class="fill" width="{filled:.0f}" height="10" rx="3"/>'
        f'<text x="{_GAUGE + 5}" y="9">{edge_label(edge)}</text></g>'
    )


def _node(node: NodeInfo, place: Position, label: str, overlay: Overlay) -> str:
    counts = f"{node.frames_in:,} in, {node.frames_out:,} out"
    waiting = node.waiting_at and f"waiting at {node.waiting_at}"
    facts = (node.name, node.kind, node.state, counts, activity(node), waiting, node.origin)
    tip = "\n".join(text(fact) for fact in facts if fact)
    mark, rate = overlay.marks.get(node.name), overlay.rates.get(node.name)
    speed = per_second(rate) if rate is not None and _is_counted(node) else ""
    flag = f'<text class="flag" x="2" y="-6">{text(heading(mark))}</text>' if mark else ""
    return (
        f'<g class="node {_STATES.get(node.state, "idle")}{" culprit" if mark else ""}" '
        f'transform="translate({_x(place) - _WIDTH // 2} {_y(place) - _HEIGHT // 2})">'
        f'<title>{tip}</title><rect width="{_WIDTH}" height="{_HEIGHT}" rx="8"/>{flag}'
        f'<text class="name" x="10" y="20">{text(label, 17)}</text>'
        f'<text class="state" x="{_WIDTH - 10}" y="20">{text(node.state, 9)}</text>'
        f'<text class="kind" x="10" y="38">{text(node.kind, 14)}</text>'
        f'<text class="counts" x="{_WIDTH - 10}" y="38">{_counts(node)}</text>{_work(node)}'
        f'<text class="rate" x="{_WIDTH - 10}" y="55">{speed}'
        f"</text>{_fold_switch(overlay.folds.get(node.name))}</g>"
    )


def _is_counted(node: NodeInfo) -> bool:
    """False for a node that stands for the connections that a tool opens: it has only calls."""
    return bool(node.frames_in or node.frames_out or not node.pending)


def _work(node: NodeInfo) -> str:
    if node.waiting_at:
        return f'<text class="place" x="10" y="55">{file_and_line(node.waiting_at, 22)}</text>'
    work = "" if node.age is None else f"{node.pending:,} pending, {duration(node.age)}"
    return f'<text x="10" y="55">{work}</text>'


def _fold_switch(fold: tuple[str, str] | None) -> str:
    if fold is None:
        return ""
    return (
        f'<text class="fold" x="2" y="{_HEIGHT + 14}" role="button" tabindex="0" '
        f'data-open="{text(fold[0])}">{text(fold[1])}</text>'
    )


def per_second(rate: float) -> str:
    """Format a rate in few characters, such as `0.3/s` or `12k/s`."""
    return f"{rate:.1f}/s" if 0 < rate < 10 else f"{_short(round(rate))}/s"


def _counts(node: NodeInfo) -> str:
    if not _is_counted(node):
        return ""
    sides = [] if node.kind == "source" else [f"{_short(node.frames_in)} in"]
    sides += [] if node.kind == "reader" else [f"{_short(node.frames_out)} out"]
    return ", ".join(sides)


def _short(number: int) -> str:
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= 10 * size:
            return f"{number // size}{unit}"
    return str(number)
