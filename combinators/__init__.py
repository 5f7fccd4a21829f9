"""Flows, stages, duplexes and topology scans.

This layer moves frames, and knows nothing of stores, tools or models. A flow begins with `source`,
and stages follow it with `|`. Every stage takes a `name`, which scans and error notes use.
"""

from .conversation.history import History
from .conversation.marking import bumper, mark_system_prompt, replace_dialog_meta
from .conversation.slicing import last_turns, slice_turns
from .core.connection import Connection
from .core.duplex import Call, Duplex
from .core.flow import Flow, Stage, run, source
from .core.runner import Output
from .monitoring.scan_socket import scan_socket
from .monitoring.static_scan import scan
from .monitoring.watchdog import watchdog
from .runtime.backoff import Backoff
from .runtime.details import Detail
from .stages.accumulating import accumulate
from .stages.basic import deduplicate, keep, stamp, take, tap, transform
from .stages.branching import buffer, join, route, tee
from .stages.custom import stage
from .stages.feedback import feedback
from .stages.flattening import flat_map, switch_map
from .stages.keyed import per_key
from .stages.map_async import map_async
from .stages.recording import record, replay
from .stages.timing import batch, debounce, idle_timeout, throttle
from .stages.windowing import window
from .stages.zipping import combine_latest, zip_flows
from .topology import Finding, Topology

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
    "accumulate",
    "batch",
    "buffer",
    "bumper",
    "combine_latest",
    "debounce",
    "deduplicate",
    "feedback",
    "flat_map",
    "idle_timeout",
    "join",
    "keep",
    "last_turns",
    "map_async",
    "mark_system_prompt",
    "per_key",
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
    "switch_map",
    "take",
    "tap",
    "tee",
    "throttle",
    "transform",
    "watchdog",
    "window",
    "zip_flows",
]
