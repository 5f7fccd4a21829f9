"""Stages of your own: from an async generator, a stateful class, or an aiostream operator."""

import inspect
import sys
from collections.abc import AsyncIterable, AsyncIterator, Callable
from functools import partial
from typing import Any, Self

from anyio.lowlevel import checkpoint_if_cancelled

from frameweave.frames import Batch, Frame, UsageError, WrongTypeError
from frameweave.frames.checks import check_callable, check_plain_function

from ..core.flow import Stage
from ..engine.inputs import read_source
from ..engine.specs import Operator, Step, Sync, name_of
from ..engine.worker import Ports
from ..runtime.tasks import on_asyncio


def stage(
    definition: Callable[[AsyncIterator[Any]], AsyncIterable[Any]] | type,
    *,
    name: str | None = None,
) -> Stage:
    """Make a stage of your own. It sees data frames only: control frames pass by themselves.

    `definition` is one of:

    - an async generator function that takes the incoming frames and yields frames;
    - a class, made afresh at each run with no arguments, whose `__call__(frame)` returns what a
      `transform` may. Its `finish()`, if it has one, does the same when the input ends cleanly;
    - an aiostream pipe operator, such as `aiostream.pipe.skip(2)`, on asyncio. A list or tuple that
      it gives becomes a `Batch`.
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
        return Stage(Sync("stage", name, partial(_Stateful, definition)))
    if inspect.iscoroutinefunction(definition):
        raise WrongTypeError(
            "stage() needs a function that yields: for one that returns, use map_async()"
        )
    return Stage(Operator("stage", name, partial(_run_generator, definition)))


class _Stateful(Step):
    def __init__(self, make: Callable[..., Any]) -> None:
        self._state = make()
        self.call = self._state.__call__  # type: ignore[method-assign]

    def finish(self) -> list[Frame]:
        result = self._state.finish() if hasattr(self._state, "finish") else None
        if result is None:
            return []
        return list(result) if isinstance(result, list | tuple) else [result]


class _DataFrames:
    """An operator's input, less the control frames, which go on as they are reached."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        ports = self._ports
        buffer = ports.buffer
        if (began := ports.node.work.pop(None, None)) is not None:
            ports.node.record(ports.tasks.now() - began)
        if not buffer.frames:
            await checkpoint_if_cancelled()  # As `Receiver` does, for the generator's own scopes.
        # Taken only once it has gone on, in case the generator is waiting under a timeout.
        while await buffer.wait() and buffer.frames[0].is_control:
            await ports.emit(buffer.frames[0])
            if buffer.frames:
                buffer.take()
        frame = await anext(ports.inlet)
        ports.node.work[None] = ports.tasks.now()
        return frame


async def _run_generator(function: Any, ports: Ports) -> None:
    frames = function(_DataFrames(ports))
    if not isinstance(frames, AsyncIterable):
        raise WrongTypeError(
            f"stage() got {type(frames).__name__} from its function, not an async iterable: "
            "for a function of one frame, use transform()"
        )
    ports.cleanup.callback(ports.node.work.clear)
    # If aiostream has not been imported, this is not one of its streams.
    aiostream = sys.modules.get("aiostream.core")
    if aiostream is not None and isinstance(frames, aiostream.Stream):
        frames = _from_aiostream(frames, ports)
    if hasattr(frames, "aclose"):
        ports.cleanup.push_async_callback(frames.aclose)
    await read_source(frames, ports.chain, ports.cleanup)


async def _from_aiostream(stream: Any, ports: Ports) -> AsyncIterator[Any]:
    if not on_asyncio():
        raise UsageError("aiostream operators need asyncio: on trio, write an async generator")
    if ports.chain.on_rest is not None:
        raise UsageError(
            "an aiostream operator cannot stand in a feedback loop, since nothing can tell "
            "whether it still holds frames: write an async generator"
        )
    async with stream.stream() as items:
        async for item in items:
            yield Batch(tuple(item)) if isinstance(item, list | tuple) else item
