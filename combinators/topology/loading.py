"""Scans what a `MODULE:NAME` reference stands for."""

import inspect
import os
import sys
from functools import reduce
from importlib import import_module
from typing import Any

import anyio

from frameweave.frames import InputError

from ..duplex import Duplex
from ..flow import Flow
from .model import Topology
from .static import scan


def scan_reference(reference: str) -> Topology:
    """Scan a flow, a list of flows or a duplex, or what a function of no arguments returns.

    The module is imported with the current folder first on the path.
    """
    module, _, name = reference.partition(":")
    if not module or not name or module.endswith(".py") or os.sep in module:
        raise InputError(f"{reference!r} is not MODULE:NAME, as in myapp.pipeline:flow")
    sys.path.insert(0, os.getcwd())
    try:
        target = _resolved(module, name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    if isinstance(target, Flow | Duplex):
        return scan(target)
    if isinstance(target, list | tuple) and target and all(isinstance(f, Flow) for f in target):
        return scan(*target)
    raise InputError(
        f"{reference} gives {type(target).__name__}: name a flow, a list of flows, a duplex, or a "
        "function that returns one of those"
    )


def _resolved(module: str, name: str) -> Any:
    target: Any = reduce(getattr, name.split("."), import_module(module))
    if inspect.iscoroutinefunction(target):
        return anyio.run(target)
    return target() if callable(target) and not isinstance(target, Flow | Duplex) else target
