"""What a scan shows inside a node."""

from collections.abc import Callable, Iterable

from msgspec import Struct


class Detail(Struct, frozen=True):
    """Something inside a node that a scan shows as a node of its own, such as a tree's leaf.

    `parent` is the index of an earlier detail, or None for the node itself. `depth` and `capacity`
    describe the edge from the parent. Nothing here may hold a frame's contents.
    """

    name: str
    kind: str
    state: str
    parent: int | None = None
    frames_in: int = 0
    frames_out: int = 0
    depth: int = 0
    capacity: int = 0


Details = Callable[[], Iterable[Detail]]
