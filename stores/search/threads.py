"""Keeps a search's own computing off the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

Args = TypeVarTuple("Args")
T = TypeVar("T")


async def off_loop(function: Callable[[*Args], T], *args: *Args) -> T:
    """Call `function` in a thread. Under a `ThreadedBackend` the search is in one already."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return await asyncio.to_thread(function, *args)
    return function(*args)
