"""Tools that run only once somebody has agreed. With nobody to ask, they do not run."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from frameweave.combinators.runtime.callbacks import maybe_await
from frameweave.frames import CallError, ToolCall, UsageError, WrongTypeError

from .arguments import Arguments
from .schemas import copy_data

Approval = bool | Callable[..., object]

log = logging.getLogger("frameweave")


class ApprovalRule:
    """Says which calls of one tool need approval. See `tool` for what `approval` may be.

    Raises `WrongTypeError` or `UsageError` for an `approval` that cannot work.
    """

    def __init__(
        self, approval: Approval, parameters: list[inspect.Parameter], arguments: Arguments
    ) -> None:
        if approval is not True and not callable(approval):
            raise WrongTypeError(f"approval must be True or a function, not {approval!r}")
        self._arguments = arguments
        self._signature = inspect.Signature(parameters)
        self._predicate = approval if callable(approval) else None
        self._wanted = dict(inspect.signature(approval).parameters) if callable(approval) else {}
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in self._wanted.values())
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            known = {"context", *self._signature.parameters}
            for name, p in self._wanted.items():
                if p.default is p.empty and p.kind is not p.VAR_KEYWORD and name not in known:
                    raise UsageError(f"approval takes {name!r}, which is not one of its arguments")

    async def applies(self, request: ToolCall, context: object) -> bool:
        """Whether this call needs approval. Raises `CallError` if its arguments are invalid."""
        args, kwargs = self._arguments.check(request.arguments)
        if self._predicate is None:
            return True
        try:
            given = self._by_name(args, kwargs)
            if "context" in self._wanted:
                given.setdefault("context", context)
            wanted = {n: v for n, v in given.items() if self._takes_all or n in self._wanted}
            return bool(await maybe_await(self._predicate(**wanted)))
        except Exception:
            log.exception(
                "the approval rule of %r raised, so the call needs approval", request.name
            )
            return True

    def _by_name(self, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The values that the tool would get, its defaults included."""
        parameters = self._signature.parameters
        defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}
        return defaults | dict(zip(parameters, args, strict=False)) | kwargs


class Approver:
    """Whom to ask about the one request with this `call_id`. It lets a tool run once."""

    def __init__(self, call_id: str, ask: Callable[[ToolCall], Awaitable[bool]]) -> None:
        self.call_id = call_id
        self._ask = ask
        self._cleared: tuple[ApprovalRule, str] | None = None
        self._used = False

    async def clear(self, rule: ApprovalRule, request: ToolCall, context: object) -> None:
        """Return if the call may run, and ask if need be. Otherwise raise `CallError`.

        An agent calls this ahead of the router, so that a person's wait takes none of the router's
        slots or time. The router's own check then passes, unless the call has been changed.
        """
        # As text, since 1 equals True, and since whoever holds the arguments could change them.
        call = (rule, repr(request.arguments))
        if call != self._cleared and await rule.applies(request, context):
            shown = ToolCall(
                request.name, copy_data(request.arguments), stream_id=request.stream_id
            )
            if self._used or not await self._ask(shown):
                raise CallError("denied", "this call was not approved, so it did not run")
        self._cleared = call

    def use(self) -> None:
        """Note that the tool is about to run."""
        self._cleared, self._used = None, True


APPROVER: ContextVar[Approver | None] = ContextVar("frameweave.approver", default=None)
"""Set by an agent around one call. It is no part of any frame, so no client can supply it."""


async def require_approval(rule: ApprovalRule, request: ToolCall, context: object) -> None:
    """Return if the tool may run now. Raises `CallError` (`denied`, `invalid_arguments`) if not."""
    approver = APPROVER.get()
    if approver is not None and approver.call_id == request.call_id:
        await approver.clear(rule, request, context)
        approver.use()
    elif await rule.applies(request, context):
        raise CallError("denied", f"{request.name!r} needs approval, and nobody can be asked here")
