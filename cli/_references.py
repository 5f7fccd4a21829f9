"""Finds what a `MODULE:NAME` reference on the command line stands for."""

import inspect
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import reduce
from importlib import import_module
from typing import Any

from frameweave.combinators.core.duplex import Duplex
from frameweave.frames import InputError


def load(reference: str) -> Any:
    """Import what `MODULE:NAME` names, with the current folder first on the path."""
    module, _, name = reference.partition(":")
    if not module or not name or module.endswith(".py") or os.sep in module:
        raise InputError(f"{reference!r} is not MODULE:NAME, as in myapp.pipeline:flow")
    sys.path.insert(0, os.getcwd())
    try:
        return reduce(getattr, name.split("."), import_module(module))
    except (Exception, SystemExit) as error:
        raise cannot_load(reference, error) from error


@asynccontextmanager
async def open_duplex(reference: str) -> AsyncIterator[Duplex]:
    """A duplex, or what a function of no arguments returns, awaited or entered as need be."""
    target = load(reference)
    async with AsyncExitStack() as stack:
        try:
            if callable(target) and not isinstance(target, Duplex):
                target = target()
            if inspect.isawaitable(target):
                target = await target
            if isinstance(target, AbstractAsyncContextManager) and not isinstance(target, Duplex):
                target = await stack.enter_async_context(target)
        except Exception as error:
            raise cannot_load(reference, error) from error
        if not isinstance(target, Duplex):
            raise InputError(
                f"{reference} gives {type(target).__name__}: name a duplex, such as a ToolRouter, "
                "or a function or an async context manager that gives one"
            )
        yield target


def cannot_load(reference: str, error: BaseException) -> InputError:
    return InputError(f"cannot load {reference}: {type(error).__name__}: {error}")
