"""Argument checks, so that every layer reports the same mistake with the same message."""

import inspect
from collections.abc import Collection
from types import FunctionType

from .errors import UsageError, WrongTypeError

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def check_count(name: str, value: int, *, least: int = 1) -> int:
    """Return `value`. Raises `WrongTypeError` unless an int, `UsageError` if below `least`."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise WrongTypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise UsageError(f"{name} must be at least {least}, not {value}")
    return value


def check_seconds(name: str, value: float, *, zero: bool = False) -> float:
    """Return `value` if it is a positive number of seconds, or 0 when `zero` is true.

    Raises `WrongTypeError` if it is not a number, and `UsageError` if it is out of range or NaN.
    """
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise WrongTypeError(f"{name} must be a number of seconds, not {value!r}")
    # Written this way round so that NaN fails too.
    if not (value >= 0 if zero else value > 0):
        least = "0 seconds or more" if zero else "more than 0 seconds"
        raise UsageError(f"{name} must be {least}, not {value}")
    return value


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `UsageError` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def describe_type(value: object) -> str:
    """A wrong argument's type, to end a message with. Our context managers have private names."""
    # What has `aclose`, as a channel's sender does, is usable without being entered.
    if hasattr(type(value), "__aenter__") and not hasattr(value, "aclose"):
        return "an async context manager: enter it with `async with`, and pass what that gives"
    return type(value).__name__


def check_callable(name: str, value: object) -> None:
    """Raise `WrongTypeError` unless `value` is callable."""
    if not callable(value):
        raise WrongTypeError(f"{name} must be a function, not {type(value).__name__}")


def check_plain_function(name: str, value: object, instead: str) -> None:
    """Raise `WrongTypeError` unless `value` is a synchronous callable.

    An async function's un-awaited result would be truthy. `instead` is advice for the message.
    """
    # Most are undecorated functions, whose flags say it far sooner than `inspect` does.
    if type(value) is FunctionType and not (value.__code__.co_flags & _ASYNC or value.__dict__):
        return
    check_callable(name, value)
    if inspect.iscoroutinefunction(value) or inspect.isasyncgenfunction(value):
        raise WrongTypeError(f"{name} must be a plain function, not an async one: {instead}")
