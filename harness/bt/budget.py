"""Limits on what one run may spend."""

from msgspec import Struct

from frameweave.frames import UsageError, WrongTypeError
from frameweave.frames.checks import check_count


class Budget(Struct, frozen=True, kw_only=True):
    """Limits for one run. Exceeding one ends the run with the error `budget_exceeded`.

    None means no limit. Raises `WrongTypeError` for a limit of the wrong type, and
    `UsageError` for a negative one.

    Args:
        steps: how many times a leaf may start.
        model_calls: how many `ModelCall`s may be sent.
        tokens: input and output tokens, as the servers count them, of every model call in the
            run's call tree. They are known only afterwards, so calls in flight may pass the limit;
            no more are then sent.
        cost: US dollars, counted as tokens are. It needs the `prices` extra, or an agent's
            `price=`. A call whose cost is unknown spends the whole budget.
    """

    steps: int | None = None
    model_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "model_calls", "tokens"):
            if (limit := getattr(self, name)) is not None:
                check_count(name, limit, least=0)
        if isinstance(self.cost, bool) or not isinstance(self.cost, int | float | None):
            raise WrongTypeError(f"cost must be a number of US dollars, not {self.cost!r}")
        if self.cost is not None and not self.cost >= 0:
            raise UsageError(f"cost must be zero or more, not {self.cost!r}")


class Spent(Struct, frozen=True):
    """What a run has used, counted as in `Budget`. `cost` is None if it is unknown."""

    steps: int = 0
    model_calls: int = 0
    tokens: int = 0
    cost: float | None = None
