"""Scans what a `MODULE:NAME` reference stands for."""

import inspect
from typing import Any

import anyio

from frameweave.combinators.core.duplex import Duplex
from frameweave.combinators.core.flow import Flow
from frameweave.combinators.monitoring.static_scan import scan
from frameweave.combinators.topology.model import Topology
from frameweave.frames import InputError

from ._references import cannot_load, load


def scan_reference(reference: str) -> Topology:
    """Scan a flow, a list of flows or a duplex, or what a function of no arguments returns."""
    named = load(reference)
    try:
        target = _made(named)
    except (Exception, SystemExit) as error:
        raise cannot_load(reference, error) from error
    if isinstance(target, Flow | Duplex):
        return scan(target)
    if isinstance(target, list | tuple) and target and all(isinstance(f, Flow) for f in target):
        return scan(*target)
    raise InputError(
        f"{reference} gives {type(target).__name__}: name a flow, a list of flows, a duplex, or a "
        "function that returns one of those"
    )


def _made(target: Any) -> Any:
    if inspect.iscoroutinefunction(target):
        return anyio.run(target)
    return target() if callable(target) and not isinstance(target, Flow | Duplex) else target
