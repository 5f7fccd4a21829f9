"""Calling a user's function, which may be plain or async."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

T = TypeVar("T")

MaybeAwaitable: TypeAlias = T | Awaitable[T]


async def maybe_await(value: MaybeAwaitable[T]) -> T:
    """Await `value` if it is awaitable, and otherwise return it as it is."""
    # This runs for each streamed token. Most hooks return None, and `isawaitable` is slow.
    if value is not None and inspect.isawaitable(value):
        value = await value
    return value


async def call_hook(hook: Callable[..., MaybeAwaitable[T]], *args: object) -> T:
    """Call `hook`, await its result if need be, and let its exceptions through.

    A plain function runs on the event loop, so it should not block.
    """
    return await maybe_await(hook(*args))
