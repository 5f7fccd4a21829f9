"""Flows, stages, duplexes and topology scans."""

from .branching import buffer, join, route, tee
from .call import Call
from .connection import Connection
from .duplex import Duplex
from .flow import Flow, Stage, source
from .mapping import Backoff, map_async
from .nodes import Detail
from .runner import Output, run
from .steps import deduplicate, keep, stamp, take, tap, transform
from .topology import Topology
from .topology.static import scan

__all__ = [
    "Backoff",
    "Call",
    "Connection",
    "Detail",
    "Duplex",
    "Flow",
    "Output",
    "Stage",
    "Topology",
    "buffer",
    "deduplicate",
    "join",
    "keep",
    "map_async",
    "route",
    "run",
    "scan",
    "source",
    "stamp",
    "take",
    "tap",
    "tee",
    "transform",
]
