"""Flows, stages, duplexes and topology scans."""

from .branching import buffer, join, route, tee
from .call import Call
from .connection import Connection
from .custom import stage
from .dialog import bumper, mark_system_prompt, replace_dialog_meta
from .history import History
from .loops import feedback
from .recording import record, replay
from .slicing import last_turns, slice_turns
from .timing import batch, debounce, idle_timeout, throttle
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
