"""Loads the object that a `MODULE:NAME` argument refers to."""

import inspect
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import reduce
from importlib import import_module
from typing import Any

import anyio

from frameweave.combinators import Duplex, Flow, Topology, scan
from frameweave.combinators.runtime.callbacks import maybe_await
from frameweave.frames import InputError


def load(reference: str) -> Any:
    """Import `MODULE:NAME`, with the current folder first on `sys.path`.

    Raises:
        InputError: the reference is malformed, or importing it fails.
    """
    module, _, name = reference.partition(":")
    if not module or not name or module.endswith(".py") or os.sep in module:
        raise InputError(f"{reference!r} is not MODULE:NAME, as in myapp.pipeline:flow")
    sys.path.insert(0, os.getcwd())
    try:
        return reduce(getattr, name.split("."), import_module(module))
    except (Exception, SystemExit) as error:
        raise _load_error(reference, error) from error


@asynccontextmanager
async def open_duplex(reference: str) -> AsyncIterator[Duplex]:
    """Yield the duplex that `reference` names, calling, awaiting or entering it if needed.

    Raises:
        InputError: it cannot be loaded, or does not produce a duplex.
    """
    named = load(reference)
    async with AsyncExitStack() as stack:
        try:
            is_factory = callable(named) and not isinstance(named, Duplex)
            target = await maybe_await(named() if is_factory else named)
            if isinstance(target, AbstractAsyncContextManager) and not isinstance(target, Duplex):
                target = await stack.enter_async_context(target)
        except Exception as error:
            raise _load_error(reference, error) from error
        if not isinstance(target, Duplex):
            raise InputError(
                f"{reference} gives {type(target).__name__}: name a duplex, such as a ToolRouter, "
                "or a function or an async context manager that gives one"
            )
        yield target


def _load_error(reference: str, error: BaseException) -> InputError:
    return InputError(f"cannot load {reference}: {type(error).__name__}: {error}")


def scan_reference(reference: str) -> Topology:
    """Scan a flow, a list of flows or a duplex, or what a function of no arguments returns.

    Raises:
        InputError: it cannot be loaded, or produces none of those.
    """
    named = load(reference)
    try:
        target = _call_if_factory(named)
    except (Exception, SystemExit) as error:
        raise _load_error(reference, error) from error
    if isinstance(target, Flow | Duplex):
        return scan(target)
    if isinstance(target, list | tuple) and target and all(isinstance(f, Flow) for f in target):
        return scan(*target)
    raise InputError(
        f"{reference} gives {type(target).__name__}: name a flow, a list of flows, a duplex, or a "
        "function that returns one of those"
    )


def _call_if_factory(target: Any) -> Any:
    if inspect.iscoroutinefunction(target):
        return anyio.run(target)
    return target() if callable(target) and not isinstance(target, Flow | Duplex) else target
