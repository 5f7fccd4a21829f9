"""When to retry a failed call, and how long to pause first."""

from random import Random

from msgspec import Struct

from frameweave.frames import CallError, UsageError
from frameweave.frames.checks import check_count, check_seconds

# A generator of our own, so that retries do not disturb a program that seeds the global one.
_random = Random()


class Backoff(Struct, frozen=True, kw_only=True):
    """A retry policy: up to `attempts` tries in all, for the exceptions in `on`.

    The pause starts at `delay` seconds and grows by `factor` up to `max_delay`. A random share of
    it, at most `jitter`, is left out, so that calls that failed together do not return together.
    A `CallError` is retried only if it is `retryable`.

    Raises:
        UsageError: a number is out of range.
    """

    attempts: int = 3
    delay: float = 0.1
    factor: float = 2.0
    max_delay: float = 30.0
    jitter: float = 0.1
    on: type[Exception] | tuple[type[Exception], ...] = Exception

    def __post_init__(self) -> None:
        check_count("attempts", self.attempts)
        check_seconds("delay", self.delay, zero=True)
        check_seconds("max_delay", self.max_delay, zero=True)
        if not (self.factor >= 1 and 0 <= self.jitter <= 1):
            raise UsageError("factor must be at least 1, and jitter between 0 and 1")


def should_retry(policy: Backoff, error: Exception, attempt: int) -> bool:
    """Whether another try follows the one numbered `attempt`, from 1, which raised `error`."""
    final = isinstance(error, CallError) and not error.retryable
    return attempt < policy.attempts and isinstance(error, policy.on) and not final


def pause_after(policy: Backoff, attempt: int) -> float:
    """Seconds to wait after the try numbered `attempt`, from 1. Never more than `max_delay`."""
    try:
        pause = policy.delay and policy.delay * policy.factor ** (attempt - 1)
    except OverflowError:
        pause = policy.max_delay
    return min(pause, policy.max_delay) * (1 - policy.jitter * _random.random())
