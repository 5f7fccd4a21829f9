"""The ways in which frames reach a chain: from a source, a buffer, or the buffers of a join."""

import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from types import AsyncGeneratorType, GeneratorType
from typing import Any

import anyio
from anyio.lowlevel import checkpoint
from anyio.streams.memory import MemoryObjectReceiveStream

from frameweave.frames import ClosedError, Frame, TopologyScan, WrongTypeError
from frameweave.frames.buffer import Buffer
from frameweave.frames.channel import buffer_of
from frameweave.frames.checks import describe_type
from frameweave.frames.waiting import WaitQueue

from ..runtime.recent_keys import RecentKeys
from .chain import Chain
from .nodes import GraphNode, reachable
from .parsing import Parse, parse_all, parse_async
from .specs import StepState, as_frames, is_iterator, is_used_up, source_kind

SCANS_REMEMBERED = 1024


async def read_buffer(buffer: Buffer, chain: Chain) -> None:
    """Feed a buffer's frames to a chain until it ends, then raise its error if it has one."""
    loop = chain.loop()
    while await buffer.wait():
        await loop(buffer.drain())
    if buffer.error is not None:
        raise buffer.error


def read_source(
    frames: Any, chain: Chain, opened: list[object], parse: Parse | None
) -> Awaitable[None]:
    """Feed a source to a chain. An iterator that this makes is added to `opened`, to be closed.

    It is no coroutine itself, since the task would pass through that at every frame it waits for.

    Raises `WrongTypeError` if it is not iterable, and `ClosedError` if it is a channel that its
    reader closed early.
    """
    kind = source_kind(frames.__class__)
    if kind is None:
        if inspect.iscoroutine(frames):
            frames.close()
        raise WrongTypeError(
            f"a source function must give an iterable of frames, not {describe_type(frames)}"
        )
    if kind == "channel" and parse is None:
        return _read_channel(buffer_of(frames), chain)
    if kind == "memory stream" and parse is None:
        return _read_memory_stream(frames, chain)
    items: Any = iter(frames) if kind == "sync" else aiter(frames)
    if items is not frames:
        opened.append(items)
    if kind == "sync":
        return chain.loop()(items) if parse is None else parse_all(items, parse, chain)
    if type(items) is not AsyncGeneratorType:
        items = _AsyncIterable(items)
    if parse is None:
        return chain.feed_async(items)
    return parse_async(items, parse, chain)


async def _read_channel(buffer: Buffer, chain: Chain) -> None:
    await read_buffer(buffer, chain)
    if buffer.closed:
        raise ClosedError("the stream that this source reads was closed before its end")


def needs_closing(frames: object) -> bool:
    """Whether `close_on_exit` would have anything to do."""
    if type(frames) in (AsyncGeneratorType, GeneratorType):
        return not is_used_up(frames)
    return hasattr(frames, "aclose") or hasattr(frames, "close")


def close_on_exit(frames: object, cleanup: AsyncExitStack) -> None:
    """Have an iterator or a stream closed when its task ends."""
    if not is_iterator(frames):
        return  # A collection can be read again, so it is not ours to close.
    if hasattr(frames, "aclose"):
        cleanup.push_async_callback(frames.aclose)
    elif hasattr(frames, "close"):
        cleanup.callback(frames.close)


class _AsyncIterable:
    """An iterator need not have `__aiter__` itself, but `async for` requires it."""

    def __init__(self, iterator: AsyncIterator[Frame]) -> None:
        self._iterator = iterator

    def __aiter__(self) -> AsyncIterator[Frame]:
        return self._iterator


async def _read_memory_stream(stream: MemoryObjectReceiveStream[Frame], chain: Chain) -> None:
    """Each `receive` yields to the event loop, so take what is ready without it."""

    def ready(first: Frame) -> Iterator[Frame]:
        yield first
        while True:
            try:
                frame = stream.receive_nowait()
            except (anyio.WouldBlock, anyio.EndOfStream):
                return
            yield frame

    loop = chain.loop()
    async for frame in stream:
        await loop(ready(frame))


class Merge:
    """Reads the inputs of a join in round-robin order, skipping those that are empty."""

    def __init__(self, node: GraphNode, gather: Callable[[], StepState] | None) -> None:
        buffers = self._open = {link.buffer: link.source for link in node.inputs if link.buffer}
        self._failure: BaseException | None = None
        self._readers = WaitQueue()
        self.gatherers = {buffer: gather() for buffer in buffers} if gather else {}
        self._ready: deque[Buffer] = deque()
        self._scans = RecentKeys(SCANS_REMEMBERED)
        for buffer in buffers:
            buffer.ready, buffer.readers = self._ready, self._readers

    async def read(self, chain: Chain) -> None:
        """Feed the chain until every input has ended, then raise the first failure, if any."""
        loop = chain.loop()
        await checkpoint()  # So that every input has started before the first is served.
        while self._open:
            while not self._ready:
                await self._readers.wait()
            await loop(self._drain(chain))
        if self._failure is not None:
            raise self._failure

    def _drain(self, chain: Chain) -> Iterator[Frame]:
        ready, gatherers = self._ready, self.gatherers
        while ready:
            buffer = ready.popleft()
            frames = buffer.frames
            if not frames:
                yield from chain.in_reach(self._ending(buffer))
                continue
            # Buffer.take, inlined: this runs once for every frame.
            buffer.taken += 1
            if buffer.writers:
                buffer.writers.pop(0).set()
            frame = (buffer.received or buffer.receive()).popleft()
            if frames or buffer.ended:
                ready.append(buffer)
            if type(frame) is TopologyScan and not self._scans.add(frame.scan_id):
                continue
            if gatherers:
                step = gatherers[buffer]
                result = step.control(frame) if frame.is_control else step.call(frame)
                yield from chain.in_reach(as_frames(result))
            else:
                yield frame

    def _ending(self, buffer: Buffer) -> Sequence[Frame]:
        if self._open.pop(buffer, None) is None:
            return []
        if buffer.error is not None and self._failure is None:
            self._fail(buffer.error)
        return self.gatherers[buffer].finish() if self.gatherers and self._failure is None else []

    def _fail(self, error: BaseException) -> None:
        """Close the inputs that are not downstream of the failed node.

        Those that are still hold frames from before the failure, which must be delivered.
        """
        self._failure = error
        for buffer, feeder in list(self._open.items()):
            upstream = reachable([feeder], lambda n: (k.source for k in n.inputs if not k.back))
            if not any(n.failure is error for n in upstream):
                del self._open[buffer]
                buffer.close()
