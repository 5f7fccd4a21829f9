"""The exception hierarchy, and helpers for exceptions that cross between tasks."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio

_CAUSES_SHOWN = 5


class FrameweaveError(Exception):
    """The base class of every exception that frameweave defines."""


class UsageError(FrameweaveError, ValueError):
    """An argument has a value that cannot work. The message says what to change."""


class WrongTypeError(FrameweaveError, TypeError):
    """A value has the wrong type, such as a string where a frame is needed."""


class InputError(FrameweaveError, ValueError):
    """Data from outside the program, such as a file, a query or a message, cannot be used."""


class DecodeError(InputError):
    """Bytes do not hold a valid frame."""


class EncodeError(FrameweaveError, TypeError):
    """A frame is too large, or holds a value that cannot be serialized."""


class ProtocolError(FrameweaveError):
    """Frames arrived in an order that a stage cannot accept, or exceeded one of its limits."""


class BufferOverflowError(FrameweaveError):
    """A buffer with the policy `"fail"` was full."""


class IdleTimeoutError(FrameweaveError, TimeoutError):
    """No frame came within the time allowed."""


class ClosedError(FrameweaveError, anyio.ClosedResourceError):
    """This end of a channel was used after it had been closed."""


class ReaderGoneError(FrameweaveError, anyio.BrokenResourceError):
    """The reading end of a channel has closed, so nothing sent can be delivered."""


class CallError(FrameweaveError):
    """A call failed. Raise it in a handler to choose the reply's error; `unwrap` raises it too."""

    usage: Any = None
    """For a failed model call or turn, the `Usage` that it had spent."""

    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(code, message, retryable)
        self.code = code
        self.message = message
        self.retryable = retryable

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class MissingExtraError(FrameweaveError, ImportError):
    """A feature needs an optional dependency that is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing module inside the block into a `MissingExtraError` that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed: install frameweave with its '{extra}' extra"
        ) from None


def describe_error(error: BaseException) -> str:
    """An exception's class and text, as in `KeyError: 'x'`. It survives a broken `__str__`.

    A group is followed by its first few different causes, since its own text only counts them.
    """
    try:
        text = str(error)
    except Exception:
        text = ""
    if isinstance(error, BaseExceptionGroup):
        causes = list(dict.fromkeys(map(describe_error, _leaves(error))))
        text += ": " + "; ".join(causes[:_CAUSES_SHOWN])
        text += "; ..." if len(causes) > _CAUSES_SHOWN else ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def unwrap_single(error: BaseException) -> BaseException:
    """Strip exception groups that have one member. A group of several is returned whole."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def unwrap_first(error: BaseException) -> BaseException:
    """The first exception inside any nested groups, or `error` itself if it is not a group.

    Use it where one cause is enough to report. `unwrap_single` never discards an exception.
    """
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def wrap_stop_exception(error: BaseException) -> BaseException:
    """Wrap in `RuntimeError` what a reader would mistake for a clean end or cancellation.

    Any other exception is returned unchanged.
    """
    quiet = (StopIteration, StopAsyncIteration, anyio.EndOfStream, CancelledError, GeneratorExit)
    if not isinstance(error, quiet):
        return error
    wrapper = RuntimeError(f"user code raised {type(error).__name__}")
    wrapper.__cause__ = error
    return wrapper
