"""Turns a source's plain values into frames, with the user's `parse` function."""

from collections.abc import AsyncIterable, Callable, Iterator
from time import perf_counter as clock
from typing import Any

from anyio.lowlevel import checkpoint

from frameweave.frames import Control, Frame

from .chain import Chain
from .specs import as_frames

Parse = Callable[[Any], Any]


async def parse_all(values: Iterator[Any], parse: Parse, chain: Chain) -> None:
    """Feed a chain the frames that `parse` makes of each value."""
    ended = False

    def one_slice() -> Iterator[Any]:
        nonlocal ended
        for value in values:
            result = value if isinstance(value, Control) else parse(value)
            if isinstance(result, Frame):
                yield result
                continue
            yield from chain.in_reach(as_frames(result))
            # The chain checks the time after each frame, so it cannot while values are skipped.
            if clock() > chain.due:
                return
        ended = True

    while not ended:
        await chain.loop()(one_slice())
        await checkpoint()


async def parse_async(values: AsyncIterable[Any], parse: Parse, chain: Chain) -> None:
    """The same for an async iterable."""
    loop = chain.loop()
    async for value in values:
        result = value if isinstance(value, Control) else parse(value)
        await loop(chain.in_reach(as_frames(result)))
        if clock() > chain.due:
            await checkpoint()
