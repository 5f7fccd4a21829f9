"""Stages of your own: from an async generator, a stateful class, or an aiostream operator."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any, Protocol, overload

from frameweave.frames import Control, Frame, WrongTypeError
from frameweave.frames.checks import check_callable, check_plain_function

from ..core.flow import In, Out, Results, Stage, T_co, T_contra
from ..engine.generators import run_generator
from ..engine.interruption import Interruption
from ..engine.specs import FusedSpec, StepState, as_frames, name_of
from ..engine.worker import TaskSpec


class _Finishing(Protocol[T_contra, T_co]):
    def __call__(self, frame: T_contra, /) -> Results[T_co]: ...

    def finish(self) -> Results[T_co]: ...


@overload
def stage(
    definition: Callable[[], _Finishing[In, Out]], *, name: str | None = None
) -> Stage[In, Out]: ...
@overload
def stage(
    definition: Callable[[], Callable[[In], Results[Out]]], *, name: str | None = None
) -> Stage[In, Out]: ...
@overload
def stage(
    definition: Callable[[AsyncIterator[In]], AsyncIterable[Out | Control]],
    *,
    name: str | None = None,
) -> Stage[In, Out]: ...
@overload
def stage(
    definition: Callable[[AsyncIterable[In]], AsyncIterable[Any]],
    *,
    name: str | None = None,
) -> Stage[In, Any]: ...
def stage(
    definition: Callable[..., Any],
    *,
    name: str | None = None,
) -> Stage:
    """Make a stage of your own. It sees data frames only: control frames pass by themselves.

    `definition` is one of:

    - an async generator function that takes the incoming frames and yields frames;
    - a class, made afresh at each run with no arguments, whose `__call__(frame)` returns what a
      `transform` may. Its `finish()`, if it has one, does the same when the input ends cleanly.
      Its `reset(stream_id)`, if it has one, is called by `Output.interrupt`;
    - an aiostream pipe operator, such as `aiostream.pipe.skip(2)`, on asyncio. A list or tuple that
      it gives becomes a `Batch`.

    Plain values in such a batch, like `enumerate`'s numbers, are encoded as `Value` frames.
    aiostream's `cycle` fails at its second round, and its `concat`, `flatten`, `switch` and
    `starmap` at a frame that is not iterable. None of its operators can stand in a feedback loop.

    A control frame goes on when the stage reads the frame after it. So a `Cancel` or an `Abort`
    overtakes a request that the stage still holds, as aiostream's `map` and `chunks` do. A duplex
    still ends a call whose `Cancel` came first, but an early `Abort` misses it.

    A data frame with no `stream_id` inherits that of the frame being handled: the argument of
    `__call__`, or the frame that a generator has just read. There is none once the input has ended,
    or if another task does the reading. A stage that holds frames back must set `stream_id` itself.

    Raises `WrongTypeError` for a coroutine function, or a class whose methods are missing or async.
    """
    check_callable("stage()'s argument", definition)
    name = name or name_of(definition)
    made = definition.func if isinstance(definition, partial) else definition
    if isinstance(made, type):
        if not any("__call__" in vars(base) for base in made.__mro__):
            raise WrongTypeError(f"{made.__name__} needs a __call__(self, frame) method")
        for method in ("__call__", "finish"):
            function = getattr(made, method, len)
            check_plain_function(f"{made.__name__}.{method}", function, "write an async generator")
        return Stage(FusedSpec("stage", name, partial(_Stateful, definition)))
    if inspect.iscoroutinefunction(definition):
        raise WrongTypeError(
            "stage() needs a function that yields: for one that returns, use map_async()"
        )
    return Stage(TaskSpec("stage", name, partial(run_generator, definition)))


class _Stateful(StepState):
    effect = "derive"

    def __init__(self, make: Callable[..., Any]) -> None:
        self.instance = make()
        self.call = self.instance.__call__  # type: ignore[method-assign]

    def interrupt(self, interruption: Interruption) -> None:
        # Checked only now, since a class that is never interrupted may mean something else by it.
        if (reset := getattr(self.instance, "reset", None)) is not None:
            label = f"{type(self.instance).__name__}.reset"
            check_plain_function(label, reset, "interrupt() cannot wait for it")
            reset(interruption.stream_id)

    def finish(self) -> Sequence[Frame]:
        return as_frames(self.instance.finish()) if hasattr(self.instance, "finish") else ()
