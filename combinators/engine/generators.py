"""Runs an async generator function, or an aiostream operator, as a stage."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator
from time import perf_counter as clock
from typing import Any, Self

from anyio.lowlevel import checkpoint, checkpoint_if_cancelled

from frameweave.frames import Batch, Frame, UsageError, WrongTypeError
from frameweave.frames.buffer import SLICE
from frameweave.frames.waiting import current_task

from ..runtime.tasks import on_asyncio
from .inheritance import inherit
from .inputs import close_on_exit
from .worker import Ports

# The operators that look inside each item: the method they need, what has it, and our own stage.
_UNPACKING = {
    "concat": ("__aiter__", "streams", "flat_map"),
    "flatten": ("__aiter__", "streams", "flat_map"),
    "starmap": ("__iter__", "tuples", "transform"),
    "switch": ("__aiter__", "streams", "switch_map"),
}

_MAX_REREADS = 100
"""An operator may come back to an ended input, as `chain` does, but `cycle` never stops."""


def is_aiostream_operator(value: object) -> bool:
    """Whether this is a pipe operator, such as `aiostream.pipe.skip(2)`."""
    from aiostream import core

    # A pipe operator is a bare lambda. It has no class to test, only the module that made it.
    return callable(value) and inspect.getmodule(value) is core


def _unpacking(function: Any) -> str | None:
    """The name of an aiostream operator that can take only frames which can be iterated over."""
    if getattr(function, "__module__", None) != "aiostream.core":
        return None
    # Only the lambda's closure tells which operator it is.
    cells = getattr(function, "__closure__", None) or ()
    names = (type(cell.cell_contents).__name__ for cell in cells)
    return next((name for name in names if name in _UNPACKING), None)


def _check_unpacks(operator: str, frame: Frame) -> None:
    method, items, instead = _UNPACKING[operator]
    if not hasattr(frame, method):
        raise WrongTypeError(
            f"aiostream's {operator} takes {items}, not {type(frame).__name__}: use {instead}()"
        )


class _DataFrames:
    """An operator's data frames. Control frames are sent downstream as they are reached."""

    def __init__(self, ports: Ports, unpacking: str | None) -> None:
        self._ports = ports
        self._unpacking = unpacking
        self._rereads = 0
        self._stage_task = current_task()
        self._due = 0.0
        self.read_once = self._ended = False
        self.stream_id: str | None = None
        """That of the frame which the operator is handling, if that is known."""

    def __aiter__(self) -> Self:
        self._rereads += self.read_once and self._ended
        if self._rereads > _MAX_REREADS:
            raise UsageError(
                "an aiostream operator such as cycle wants its input again, but a flow's frames "
                "can be read only once: repeat them in the source"
            )
        return self

    async def __anext__(self) -> Frame:
        ports = self._ports
        buffer, self.stream_id = ports.buffer, None
        if (began := ports.node.work.pop(None, None)) is not None:
            ports.node.record(ports.tasks.now() - began)
        if not buffer.frames:
            await checkpoint_if_cancelled()  # As `Receiver` does, for the generator's own scopes.
        elif clock() > self._due:
            await checkpoint()
            self._due = clock() + SLICE
        # Taken only after it is emitted, in case the generator is waiting under a timeout.
        while await buffer.wait() and buffer.frames[0].is_control:
            await ports.emit(buffer.frames[0])
            if buffer.frames:
                buffer.take()
        self._ended = not buffer.frames
        # Whatever the operator does after its input has ended is work too.
        ports.node.work[None] = ports.tasks.now()
        # A wait here would let an interruption bring a control frame to the front.
        frame = buffer.take() if buffer.frames else await anext(ports.inlet)
        if self._unpacking is not None:
            _check_unpacks(self._unpacking, frame)
        # Another task reads ahead, so what the operator yields next may be from an earlier frame.
        if frame.stream_id is not None and current_task() is self._stage_task:
            self.stream_id = frame.stream_id
        return frame


class _Results:
    """What an operator yields, in the stream of the frame that it was handling."""

    def __init__(self, results: AsyncIterator[Any], inputs: _DataFrames) -> None:
        self._results = results
        self._inputs = inputs

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        result = await anext(self._results)
        stream_id = self._inputs.stream_id
        return result if stream_id is None else inherit(result, stream_id)


async def run_generator(function: Any, ports: Ports) -> None:
    """Give `function` the stage's data frames, and emit what it yields.

    Raises `WrongTypeError` if it returns no async iterable, and `UsageError` for an aiostream
    operator on trio or in a feedback loop.
    """
    inputs = _DataFrames(ports, _unpacking(function))
    frames = function(inputs)
    if not isinstance(frames, AsyncIterable):
        raise WrongTypeError(
            f"stage() got {type(frames).__name__} from its function, not an async iterable: "
            "for a function of one frame, use transform()"
        )
    ports.cleanup.callback(ports.node.work.clear)
    if not inspect.isasyncgen(frames):
        from aiostream.core import Stream  # Only now, so that other flows never load it.

        if isinstance(frames, Stream):
            frames, inputs.read_once = _from_aiostream(frames, ports), True
    if hasattr(frames, "aclose"):
        ports.cleanup.push_async_callback(frames.aclose)
    results = aiter(frames)
    if results is not frames:
        close_on_exit(results, ports.cleanup)
    await ports.chain.feed_async(_Results(results, inputs))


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
