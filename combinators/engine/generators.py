"""Runs an async generator function, or an aiostream operator, as a stage."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any, Self

from anyio.lowlevel import checkpoint_if_cancelled

from frameweave.frames import Batch, Frame, UsageError, WrongTypeError

from ..runtime.tasks import on_asyncio
from .inputs import read_source
from .worker import Ports


def is_aiostream_operator(value: object) -> bool:
    """Whether this is a pipe operator, such as `aiostream.pipe.skip(2)`."""
    from aiostream import core

    # A pipe operator is a bare lambda. It has no class to test, only the module that made it.
    return callable(value) and inspect.getmodule(value) is core


class _DataFrames:
    """An operator's data frames. Control frames are sent downstream as they are reached."""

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
        # Taken only after it is emitted, in case the generator is waiting under a timeout.
        while await buffer.wait() and buffer.frames[0].is_control:
            await ports.emit(buffer.frames[0])
            if buffer.frames:
                buffer.take()
        frame = await anext(ports.inlet)
        ports.node.work[None] = ports.tasks.now()
        return frame


async def run_generator(function: Any, ports: Ports) -> None:
    """Give `function` the stage's data frames, and emit what it yields.

    Raises `WrongTypeError` if it returns no async iterable, and `UsageError` for an aiostream
    operator on trio or in a feedback loop.
    """
    frames = function(_DataFrames(ports))
    if not isinstance(frames, AsyncIterable):
        raise WrongTypeError(
            f"stage() got {type(frames).__name__} from its function, not an async iterable: "
            "for a function of one frame, use transform()"
        )
    ports.cleanup.callback(ports.node.work.clear)
    if not inspect.isasyncgen(frames):
        from aiostream.core import Stream  # Only now, so that other flows never load it.

        if isinstance(frames, Stream):
            frames = _from_aiostream(frames, ports)
    if hasattr(frames, "aclose"):
        ports.cleanup.push_async_callback(frames.aclose)
    await read_source(frames, ports.chain, ports.cleanup)


async def _from_aiostream(stream: Any, ports: Ports) -> AsyncIterator[Any]:
    if not on_asyncio():
        raise UsageError("aiostream operators need asyncio: on trio, write an async generator")
    if ports.chain.on_suspend is not None:
        raise UsageError(
            "an aiostream operator cannot stand in a feedback loop, since nothing can tell "
            "whether it still holds frames: write an async generator"
        )
    async with stream.stream() as items:
        async for item in items:
            yield Batch(tuple(item)) if isinstance(item, list | tuple) else item
