"""Instruments for watching a flow from outside."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Self

import anyio

from frameweave.frames import Frame, Text


class Probe:
    """A source that counts what is pulled from it, and knows whether it was closed.

    By default it gives `Text("0")`, `Text("1")`, ... without end. After `frames` it ends, unless
    it has an `error` to raise or is told to `hang`.
    """

    def __init__(
        self,
        frames: Iterable[Frame] | None = None,
        *,
        error: BaseException | None = None,
        hang: bool = False,
    ) -> None:
        self._frames = iter((Text(str(n)) for n in count()) if frames is None else frames)
        self._error = error
        self._hang = hang
        self.pulled = 0
        self.closed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        for frame in self._frames:
            self.pulled += 1
            return frame
        if self._error is not None:
            raise self._error
        if self._hang:
            await anyio.sleep_forever()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self.closed = True


async def settle(reading: Callable[[], object], *, interval: float = 0.02) -> None:
    """Wait until `reading()` has stayed the same for three intervals, as a stalled counter does."""
    steady, last = 0, reading()
    while steady < 3:
        await anyio.sleep(interval)
        now = reading()
        steady, last = steady + 1 if now == last else 0, now
