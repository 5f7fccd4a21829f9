"""What every model shares, and the model that is made of a function."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Mapping
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

from anyio.to_thread import run_sync
from msgspec.structs import replace

from frameweave.combinators import Call, Duplex
from frameweave.combinators.runtime.accounts import ACCOUNT, Account
from frameweave.frames import (
    CallError,
    Completion,
    Delta,
    Media,
    Message,
    ModelCall,
    ToolCall,
    Usage,
    WrongTypeError,
)
from frameweave.frames.checks import check_callable

from .draft import Draft


class ModelOptions(TypedDict, total=False):
    """The options of `Model`, which every adapter takes too."""

    name: str | None
    params: Mapping[str, Any] | None
    max_concurrency: int
    timeout: float | None
    policy: Literal["wait", "busy"]
    max_queue: int | None


class Model(Duplex):
    """A duplex that answers a `ModelCall` with `Delta` frames and then one `ModelResult`.

    This is the base class of the adapters. To make a model of your own, use `FunctionModel`.
    The options that are not listed here are those of any `Duplex`.

    Args:
        params: settings for every call, under the server's own names. A call's own override them,
            and None removes one.
        timeout: seconds for a whole answer, retries included. Keep-alive bytes do not extend it.

    Raises:
        UsageError: an option is out of range.
        WrongTypeError: an option is of the wrong type.
    """

    kind = "model"
    accepts = (ModelCall,)
    error_code = "model_error"
    idempotent = True

    def __init__(
        self,
        *,
        name: str | None = None,
        params: Mapping[str, Any] | None = None,
        max_concurrency: int = 64,
        timeout: float | None = 600,
        policy: Literal["wait", "busy"] = "wait",
        max_queue: int | None = None,
    ) -> None:
        if params is not None and not isinstance(params, Mapping):
            raise WrongTypeError(f"params must be a dict, not {type(params).__name__}")
        self._params = dict(params or {})
        super().__init__(
            name=name,
            max_concurrency=max_concurrency,
            timeout=timeout,
            policy=policy,
            max_queue=max_queue,
        )

    async def handle(self, request: ModelCall, call: Call) -> Completion:
        """Emit the answer's pieces, and return them as one `Completion`.

        Raises `CallError`, which the caller receives as the result's `error`.
        """
        check_request(request)
        params = {k: v for k, v in (self._params | request.params).items() if v is not None}
        draft = Draft(call)
        if (account := ACCOUNT.get()) is not None:
            account.on_cut_off = partial(self._charge_so_far, account, draft)
        await self._generate(replace(request, params=params), draft, call)
        return draft.completion()

    def _charge_so_far(self, account: Account, draft: Draft) -> None:
        if draft.usage.total_tokens:
            account.settle(self, Completion(usage=draft.usage, model=draft.model))

    async def _generate(self, request: ModelCall, draft: Draft, call: Call) -> None:
        raise NotImplementedError


def check_model(model: Duplex) -> Duplex:
    """Return `model`. Raises `WrongTypeError` unless it is a duplex that takes a `ModelCall`."""
    if not (isinstance(model, Duplex) and issubclass(ModelCall, model.accepts)):
        raise WrongTypeError(
            f"model must be a model, such as load_model(name), not {type(model).__name__}"
        )
    return model


def check_messages(messages: object) -> None:
    """Raise `CallError` (`invalid_arguments`) unless these are one or more valid messages."""
    if not isinstance(messages, tuple | list) or not all(type(m) is Message for m in messages):
        raise CallError("invalid_arguments", "messages must be like (Message('user', 'Hi'),)")
    for media in (message.media for message in messages if message.media):
        if not isinstance(media, tuple | list) or not all(isinstance(m, Media) for m in media):
            raise CallError("invalid_arguments", "media must be like (Media('image/png', data),)")
    if not messages:
        raise CallError("invalid_arguments", "a model needs at least one message")


def check_request(request: ModelCall) -> None:
    """Raise `CallError` (`invalid_arguments`) for bad messages or an unknown `tool_choice`."""
    check_messages(request.messages)
    choices = ["auto", "none", *(["required"] if request.tools else [])]
    if request.tool_choice not in (*choices, *(tool.name for tool in request.tools)):
        raise CallError(
            "invalid_arguments", f"tool_choice is {request.tool_choice!r}, with no such tool"
        )


class FunctionModel(Model):
    """Makes a model of `function(request: ModelCall)`.

    The function returns its answer or, as an async generator, yields it in pieces. An answer or a
    piece is text, a `Delta` (for reasoning), a `ToolCall`, a `Usage`, a `Completion`, or a list of
    these. A plain function runs in a thread. Raise `CallError` to choose the error.

    Raises:
        WrongTypeError: `function` is not callable, or is a generator that is not async.
    """

    def __init__(
        self, function: Callable[[ModelCall], Any], /, **options: Unpack[ModelOptions]
    ) -> None:
        check_callable("function", function)
        if inspect.isgeneratorfunction(function):
            raise WrongTypeError("a model that yields its answer must be an `async def`")
        self._function = function
        name = getattr(function, "__name__", "")
        options.setdefault("name", name if name.isidentifier() else None)
        super().__init__(**options)

    async def _generate(self, request: ModelCall, draft: Draft, call: Call) -> None:
        function = self._function
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            answer = function(request)
        else:
            answer = await run_sync(function, request, abandon_on_cancel=True)
        await write_answer(answer, draft)


async def write_answer(answer: object, draft: Draft) -> None:
    """Write any answer that a `FunctionModel` may give into the draft, awaiting it if need be.

    Raises `WrongTypeError` for any other value, and `CallError` past the draft's limits.
    """
    match answer:
        case str():
            await draft.write(answer)
        case Delta():
            await draft.write(answer.text, answer.kind)
        case ToolCall():
            draft.add_tool_call(answer.name, answer.arguments, answer.call_id)
        case Usage():
            draft.usage = answer
        case Completion():
            await draft.write(answer.reasoning, "reasoning")
            await write_answer((answer.content, *answer.tool_calls, answer.usage), draft)
            draft.finish_reason = answer.finish_reason
            draft.model, draft.state = answer.model, answer.state
        case list() | tuple():
            for piece in answer:
                await write_answer(piece, draft)
        case _:
            await _write_async_answer(answer, draft)


async def _write_async_answer(answer: object, draft: Draft) -> None:
    if inspect.isawaitable(answer):
        await write_answer(await answer, draft)
    elif isinstance(answer, AsyncIterable):
        async with aclosing(answer) if isinstance(answer, AsyncGenerator) else nullcontext():
            async for piece in answer:
                await (draft.write(piece) if type(piece) is str else write_answer(piece, draft))
    else:
        raise WrongTypeError(
            "a model answers with text, a Delta, a ToolCall, a Usage or a Completion, "
            f"not {type(answer).__name__}"
        )
