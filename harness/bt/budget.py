"""Limits on what one run may spend."""

from msgspec import Struct

from frameweave.frames.checks import check_count


class Budget(Struct, frozen=True, kw_only=True):
    """Limits for one run. Exceeding one ends the run with the error `budget_exceeded`.

    None means no limit. Raises `WrongTypeError` for a limit that is not an integer, and
    `UsageError` for a negative one.

    Args:
        steps: how many times a leaf may start.
        model_calls: how many `ModelCall`s may be sent.
        tokens: input and output tokens, as the servers count them. A call's cost is known only
            afterwards, so calls in flight may pass the limit; no more are then sent.
    """

    steps: int | None = None
    model_calls: int | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (limit := getattr(self, name)) is not None:
                check_count(name, limit, least=0)


class Spent(Struct, frozen=True):
    """What a run has used, counted as in `Budget`."""

    steps: int = 0
    model_calls: int = 0
    tokens: int = 0
