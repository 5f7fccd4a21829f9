"""Works out how many frames a graph can hold at most, from its specs alone."""

from frameweave.frames.buffer import CAPACITY, Buffer

from .graph import Graph
from .nodes import GraphNode, channel_of
from .specs import ForkSpec, FusedSpec, JoinSpec, SourceSpec
from .worker import TaskSpec


def max_frames(graph: Graph) -> int | None:
    """The frames that fit in a graph's buffers and stock stages, a batch counting as its frames.

    It takes a source's item to be one frame, and a user's function to give no more frames than it
    got. None means that some stage states no limit.
    """
    total = 0
    # The most frames in one item that leaves each node.
    widths: dict[GraphNode, int] = {}
    for node in graph.nodes:
        width = max((widths[link.source] for link in node.inputs if not link.back), default=1)
        held = _held_by(node, width)
        if held is None:
            return None
        total += held
        widths[node] = width * node.spec.groups
        for link in node.inputs:
            if link.buffer is not None and not link.back:
                total += _held_in(link.buffer, link.source, widths[link.source])
    return total


def _held_in(buffer: Buffer, writer: GraphNode, width: int) -> int:
    if isinstance(writer.spec, ForkSpec):
        return buffer.capacity * width
    return max(buffer.capacity, width)


def _held_by(node: GraphNode, width: int) -> int | None:
    spec = node.spec
    if spec.holds is not None:
        return spec.holds(width)
    if isinstance(spec, SourceSpec):
        channel = channel_of(node)
        return 1 + (0 if channel is None else channel.capacity)
    if isinstance(spec, JoinSpec):
        return width
    if isinstance(spec, TaskSpec | FusedSpec):
        return _HELD_BY_KIND[spec.kind] * width if spec.kind in _HELD_BY_KIND else None
    # The task behind a fork has an item in hand, unless it is counted as a stage of its own.
    return width * sum(isinstance(k.target.spec, FusedSpec | ForkSpec) for k in node.outputs)


# Items that a stage has in hand, whatever its arguments.
_HELD_BY_KIND = {
    **dict.fromkeys(("keep", "tap", "stamp", "deduplicate", "take", "replace_dialog_meta"), 0),
    **dict.fromkeys(("transform", "stage", "throttle", "idle_timeout", "feedback"), 1),
    "record": CAPACITY,
}
