"""The result of a scan. It holds names and numbers, never a frame's contents."""

import msgspec
from msgspec import Struct


class NodeInfo(Struct, frozen=True):
    """A source, stage, duplex or reader."""

    name: str
    kind: str
    state: str
    frames_in: int = 0
    frames_out: int = 0
    origin: str | None = None


class EdgeInfo(Struct, frozen=True):
    """A hand-over between two nodes. Fused nodes call each other, so their `capacity` is 0."""

    source: str
    target: str
    capacity: int = 0
    depth: int = 0
    dropped: int = 0


class Finding(Struct, frozen=True):
    """Something that a person should know, as a sentence, and the nodes it is about."""

    kind: str
    nodes: tuple[str, ...]
    message: str


class Topology(Struct, frozen=True):
    """A graph at one moment. `str()` gives it as text."""

    nodes: tuple[NodeInfo, ...]
    edges: tuple[EdgeInfo, ...]
    findings: tuple[Finding, ...] = ()

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def __str__(self) -> str:
        lines = [
            f"{node.name} ({node.kind}) {node.state}, in {node.frames_in}, out {node.frames_out}"
            for node in self.nodes
        ]
        lines += [f"{e.source} -> {e.target} {e.depth}/{e.capacity}" for e in self.edges]
        return "\n".join(lines + [finding.message for finding in self.findings])
