"""Reaching an event loop from another thread, on asyncio or trio."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from anyio.lowlevel import current_token

Post = Callable[..., None]


def poster() -> Post:
    """Return `post(function, *args)`, with which any thread can have this event loop make a call.

    Unlike anyio's `from_thread.run_sync`, it does not wait. A closed loop is ignored.
    """
    loop: Any = current_token().native_token
    run_soon = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon

    def post(function: Callable[..., None], *args: Any) -> None:
        with suppress(RuntimeError):
            run_soon(function, *args)

    return post
