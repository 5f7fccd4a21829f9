"""Calling a user's function, which may be plain or async."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar, cast

T = TypeVar("T")

MaybeAwaitable: TypeAlias = T | Awaitable[T]


async def maybe_await(value: MaybeAwaitable[T]) -> T:
    """Await `value` if it is awaitable, and otherwise return it as it is."""
    return cast(T, await value if inspect.isawaitable(value) else value)


async def call_hook(hook: Callable[..., MaybeAwaitable[T]], *args: object) -> T:
    """Call `hook`, await its result if need be, and let its exceptions through.

    A plain function runs on the event loop, so it should not block.
    """
    return await maybe_await(hook(*args))
