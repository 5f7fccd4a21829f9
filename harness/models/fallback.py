"""A model that tries others in turn."""

import logging
from collections.abc import Awaitable, Callable
from typing import Literal

from frameweave.combinators import Call, Duplex
from frameweave.combinators.core.duplex import relay_of
from frameweave.frames import (
    CallError,
    Completion,
    Delta,
    ErrorInfo,
    Interim,
    ModelCall,
    ModelResult,
    Step,
    UsageError,
)
from frameweave.frames.checks import check_plain_function

from .base import check_model, check_request

log = logging.getLogger("frameweave")

_FINAL = ("budget_exceeded", "cancelled", "aborted")
"""Errors that are about the call, so another model would fare no better."""


class FallbackModel(Duplex):
    """Sends each call to the first of `models`, and to the next whenever one fails.

    It moves on only while the caller has been given nothing of an answer, so no text is ever
    repeated or mixed. Each move is logged. If all fail, the error has the last one's code and names
    every cause. Give each model a `timeout` of its own, so that one that hangs is passed over.

    Raises `WrongTypeError` for anything but models, and `UsageError` if there are none.

    Args:
        when: says whether an error is a reason to move on. By default any is.
        max_concurrency: the default is the sum of the models' own limits.
    """

    kind = "fallback"
    accepts = (ModelCall,)
    error_code = "model_error"

    def __init__(
        self,
        *models: Duplex,
        when: Callable[[ErrorInfo], object] | None = None,
        name: str | None = None,
        max_concurrency: int | None = None,
        timeout: float | None = None,
        policy: Literal["wait", "busy"] = "wait",
        max_queue: int | None = None,
    ) -> None:
        if not models:
            raise UsageError(
                "FallbackModel needs models to try, as in FallbackModel(first, second)"
            )
        if when is not None:
            check_plain_function("when", when, "it only looks at an error")
        self._models = tuple(map(check_model, models))
        self._when = when
        self.idempotent = all(model.idempotent for model in models)
        if max_concurrency is None:
            max_concurrency = sum(model.max_concurrency for model in models)
        super().__init__(
            name=name,
            max_concurrency=max_concurrency,
            timeout=timeout,
            policy=policy,
            max_queue=max_queue,
            uses=models,
        )

    async def handle(self, request: ModelCall, call: Call) -> Completion:
        """Return the first answer. Raises `CallError` if no model gives one."""
        check_request(request)
        causes: list[str] = []
        retryable = False
        for model in self._models:
            if causes:
                log.warning("%r moves on to %r, after %s", self.name, model.name, causes[-1])
            result, started = await _attempt(model, request, call)
            if (error := result.error) is None or started or not self._moves_on(error):
                return result.unwrap()
            label = f"{model.name}: "  # The adapters' own messages begin with it already.
            causes.append(label + error.message.removeprefix(label))
            code, retryable = error.code, retryable or error.retryable
        raise CallError(code, f"every model failed. {'; '.join(causes)}", retryable)

    def _moves_on(self, error: ErrorInfo) -> bool:
        return error.code not in _FINAL and (self._when is None or bool(self._when(error)))


async def _attempt(model: Duplex, request: ModelCall, call: Call) -> tuple[ModelResult, bool]:
    """The model's reply, and whether the caller has seen part of its answer."""
    relay, started = relay_of(call), False

    def forward(frame: Interim) -> Awaitable[None] | None:
        nonlocal started
        # An agent that has sent a step may have run a tool, which the next would run again.
        started = started or isinstance(frame, Delta | Step)
        return relay(frame)

    return await call.connection(model).call(request, on_progress=forward), started
