"""Places a topology's nodes in rows, so that edges run downward and pass between nodes."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from .records import EdgeInfo, Renderable

_WAYPOINT = 0.5
"""The width, in nodes, that is kept free for an edge that passes through a row."""

# Giving every long edge its own way through could take quadratic time.
_MAX_WAYPOINTS = 5000


@dataclass(slots=True, eq=False)
class Position:
    """The middle of a node or of a waypoint. `x` counts in node widths."""

    row: int
    width: float
    above: "list[Position]" = field(default_factory=list)
    x: float = 0


def lay_out(
    topology: Renderable,
) -> tuple[dict[str, Position], list[tuple[EdgeInfo, list[Position]]]]:
    """Return each node's position, and each edge's route with both ends. No nodes overlap."""
    row_of = _rows(topology)
    places = {name: Position(row, 1) for name, row in row_of.items()}
    rows: defaultdict[int, list[Position]] = defaultdict(list)
    for place in places.values():
        rows[place.row].append(place)
    routes, spare = [], _MAX_WAYPOINTS
    for edge in topology.edges:
        route, end = [places[edge.source]], places[edge.target]
        between = range(route[0].row + 1, end.row)
        if edge.kind != "back":
            for row in between if len(between) <= spare else ():
                route.append(Position(row, _WAYPOINT, [route[-1]]))
                rows[row].append(route[-1])
                spare -= 1
            end.above.append(route[-1])
        routes.append((edge, [*route, end]))
    for row in sorted(rows):
        _spread(rows[row])
    everywhere = [place for row in rows.values() for place in row]
    left = min((place.x - place.width / 2 for place in everywhere), default=0)
    for place in everywhere:
        place.x -= left
    return places, routes


def _rows(topology: Renderable) -> dict[str, int]:
    feeders = defaultdict(list)
    for edge in topology.edges:
        if edge.kind != "back":
            feeders[edge.target].append(edge.source)
    rows: dict[str, int] = {}
    for node in topology.nodes:
        rows[node.name] = max((rows.get(name, 0) + 1 for name in feeders[node.name]), default=0)
    return rows


def _spread(row: list[Position]) -> None:
    """Put each place as near as it can be to the middle of those above it, with no overlap.

    Neighbours that would overlap become one block, which goes where its members want on average.
    """
    for place in row:
        place.x = fmean(above.x for above in place.above) if place.above else 0
    row.sort(key=lambda place: place.x)
    offsets, packed = [], 0.0
    blocks: list[tuple[float, int]] = []  # The shift from packed tight, and how many share it.
    for place in row:
        offsets.append(packed + place.width / 2)
        packed += place.width
        shift, size = place.x - offsets[-1], 1
        while blocks and blocks[-1][0] > shift:
            other, more = blocks.pop()
            shift, size = (shift * size + other * more) / (size + more), size + more
        blocks.append((shift, size))
    shifts = (shift for shift, size in blocks for _ in range(size))
    for place, offset, shift in zip(row, offsets, shifts, strict=True):
        place.x = offset + shift
