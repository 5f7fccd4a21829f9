"""Flows, stages, duplexes and topology scans."""

from .branching import buffer, join, route, tee
from .call import Call
from .connection import Connection
from .custom import stage
from .dialog import bumper, mark_system_prompt, replace_dialog_meta
from .duplex import Duplex
from .flow import Flow, Stage, source
from .history import History
from .loops import feedback
from .mapping import Backoff, map_async
from .nodes import Detail
from .recording import record, replay
from .runner import Output, run
from .slicing import last_turns, slice_turns
from .steps import deduplicate, keep, stamp, take, tap, transform
from .timing import batch, debounce, idle_timeout, throttle
from .topology import Finding, Topology
from .topology.attach import scan_socket
from .topology.static import scan
from .topology.watchdog import watchdog

__all__ = [
    "Backoff",
    "Call",
    "Connection",
    "Detail",
    "Duplex",
    "Finding",
    "Flow",
    "History",
    "Output",
    "Stage",
    "Topology",
    "batch",
    "buffer",
    "bumper",
    "debounce",
    "deduplicate",
    "feedback",
    "idle_timeout",
    "join",
    "keep",
    "last_turns",
    "map_async",
    "mark_system_prompt",
    "record",
    "replace_dialog_meta",
    "replay",
    "route",
    "run",
    "scan",
    "scan_socket",
    "slice_turns",
    "source",
    "stage",
    "stamp",
    "take",
    "tap",
    "tee",
    "throttle",
    "transform",
    "watchdog",
]
