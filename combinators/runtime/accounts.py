"""Who pays for a model call: each one is charged to every account that is open above it."""

import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from typing import Any, Self

from msgspec.structs import replace

from frameweave.frames import Completion, ErrorInfo, ModelResult, Usage

from .tasks import log

Price = Callable[[Any, Completion], float | None]
"""Gives the cost of a completion from the duplex that made it, or None if that is unknown."""

ACCOUNT: ContextVar["Account | None"] = ContextVar("frameweave.account", default=None)
"""The innermost account. Calls, tasks and threads inherit it, so it follows the call tree."""

_NOTHING = Usage()
_CHARGING = threading.Lock()  # A sync tool may call a model from an event loop of its own.


class Account:
    """What has been spent inside one `with` block, and the limits on it.

    Every `ModelCall` has one, and so has every run of a behaviour tree.
    """

    __slots__ = (
        "_max_cost", "_max_tokens", "_open", "_parent", "_token", "_unpriced", "on_cut_off",
        "price", "usage",
    )  # fmt: skip

    def __init__(self, max_tokens: int | None = None, max_cost: float | None = None) -> None:
        parent = ACCOUNT.get()
        # A task that outlives the block it was started in may now serve other conversations.
        while parent is not None and not parent._open:
            parent = parent._parent
        self._parent: Account | None = parent
        self._max_tokens, self._max_cost = max_tokens, max_cost
        self._open: bool = True
        self._unpriced: str | None = None
        self.price: Price | None = None if parent is None else parent.price
        self.usage = _NOTHING
        self.on_cut_off: Callable[[], None] | None = None
        """Set by a model, to charge what the server has counted of an answer that is unfinished."""

    def __enter__(self) -> Self:
        self._token: Token[Account | None] = ACCOUNT.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._open, self.on_cut_off = False, None
        ACCOUNT.reset(self._token)
        del self._token  # It holds the task's context, and so all that the task could reach.

    def refusal(self) -> ErrorInfo | None:
        """Why no more model calls may be made, if a limit here or above has been reached."""
        for account in self._lineage():
            if account._open and (reason := account._limit_reached()):
                return ErrorInfo("budget_exceeded", reason)
        return None

    def charge(self, usage: Usage, model: str) -> None:
        """Add what `model` has used to this account and to all those above it."""
        with _CHARGING:
            for account in self._lineage():
                account.usage = usage if account.usage is _NOTHING else account.usage + usage
                if usage.cost is None and account._unpriced is None:
                    account._unpriced = model
                if account._unpriced is not None and account.usage.cost is not None:
                    account.usage = replace(account.usage, cost=None)

    def settle(self, duplex: Any, answer: Any) -> Any:
        """Charge for the answer to this account's `ModelCall`, and return it with its cost.

        An agent, or a wrapper around a model, reports what the calls below it were charged for
        already. So only the rest is charged.
        """
        result = answer if isinstance(answer, ModelResult) else None
        completion = answer if result is None else result.value
        if not isinstance(completion, Completion):
            if result is not None and result.usage is not None:
                self.settle(duplex, Completion(usage=result.usage))
            return answer
        reported = completion.usage if result is None else result.usage or completion.usage
        if self.usage is not _NOTHING:
            if (rest := _beyond(reported, self.usage)).total_tokens:
                self._pay(duplex, replace(completion, usage=rest))
            return answer
        self._pay(duplex, replace(completion, usage=reported))
        if self.usage is reported:
            return answer
        completion = replace(completion, usage=self.usage)
        return completion if result is None else replace(result, value=completion)

    def _pay(self, duplex: Any, completion: Completion) -> None:
        usage = completion.usage
        # A server that reports no tokens has not said that the call was free.
        if usage.cost is None and self.price is not None and usage.total_tokens:
            try:
                usage = replace(usage, cost=_checked_cost(self.price(duplex, completion)))
            except Exception:
                log.exception("the price of a call to %r could not be worked out", duplex.name)
        self.charge(usage, completion.model or duplex.name)

    def _limit_reached(self) -> str | None:
        if self._max_tokens is not None and self.usage.total_tokens >= self._max_tokens:
            return f"the budget of {self._max_tokens} tokens has been spent"
        if self._max_cost is None:
            return None
        if self._unpriced is not None:
            return (
                f"the cost of a call to {self._unpriced!r} is unknown, so the budget of "
                f"${self._max_cost:g} cannot be kept: it has no price, or reported no tokens"
            )
        if (self.usage.cost or 0) >= self._max_cost:
            return f"the budget of ${self._max_cost:g} has been spent"
        return None

    def _lineage(self) -> Iterator["Account"]:
        account: Account | None = self
        while account is not None:
            yield account
            account = account._parent


def _beyond(reported: Usage, charged: Usage) -> Usage:
    known = reported.cost is not None and charged.cost is not None
    return Usage(
        max(reported.input_tokens - charged.input_tokens, 0),
        max(reported.output_tokens - charged.output_tokens, 0),
        max(reported.cached_tokens - charged.cached_tokens, 0),
        max(reported.cache_write_tokens - charged.cache_write_tokens, 0),
        max((reported.cost or 0) - (charged.cost or 0), 0) if known else None,
    )


def _checked_cost(cost: float | None) -> float | None:
    if cost is not None and not float(cost) >= 0:  # NaN would pass every limit.
        raise ValueError(f"a cost must be zero or more, not {cost!r}")
    return None if cost is None else float(cost)
