"""The exception tree. Everything frameweave raises of its own is a `FrameweaveError`."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class FrameweaveError(Exception):
    """The root of the tree."""


class UsageError(FrameweaveError, ValueError):
    """An argument has a value that cannot work. The message says what to change."""


class WrongTypeError(FrameweaveError, TypeError):
    """A frame, flow, stage or function was needed, and something else came."""


class InputError(FrameweaveError, ValueError):
    """Data from outside the program, such as a file, a query or a message, cannot be used."""


class DecodeError(InputError):
    """Bytes do not hold a valid frame."""


class EncodeError(FrameweaveError, TypeError):
    """A frame holds a value that has no wire form."""


class ProtocolError(FrameweaveError):
    """Frames came in an order that a stage cannot accept, or passed one of its limits."""


class BufferOverflowError(FrameweaveError):
    """A buffer with the policy `"fail"` was full."""


class IdleTimeoutError(FrameweaveError, TimeoutError):
    """No frame came within the time allowed."""


class ClosedError(FrameweaveError, anyio.ClosedResourceError):
    """This end of a channel was used after it had been closed."""


class ReaderGoneError(FrameweaveError, anyio.BrokenResourceError):
    """The other end of a channel has stopped reading for good."""


class CallError(FrameweaveError):
    """A call failed. Raise it in a handler to choose the reply's error; `unwrap` raises it too."""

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
    """Turn a failed import inside the block into one line that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed: install frameweave with its '{extra}' extra"
        ) from None


def unwrap_single(error: BaseException) -> BaseException:
    """The exception itself, if a task group has wrapped just one."""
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
    """Wrap an exception that a reader would take for a clean end, or for its own cancellation."""
    quiet = (StopIteration, StopAsyncIteration, anyio.EndOfStream, CancelledError, GeneratorExit)
    if not isinstance(error, quiet):
        return error
    wrapper = RuntimeError(f"user code raised {type(error).__name__}")
    wrapper.__cause__ = error
    return wrapper
