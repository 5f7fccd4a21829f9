"""Calling a user's function, which may be plain or async."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar, cast

T = TypeVar("T")

MaybeAwaitable: TypeAlias = T | Awaitable[T]


async def call_hook(hook: Callable[..., MaybeAwaitable[T]], *args: object) -> T:
    """A plain function runs on the event loop, so it should not block."""
    result = hook(*args)
    return cast(T, await result if inspect.isawaitable(result) else result)
