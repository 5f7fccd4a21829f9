"""Helpers that observe a flow from outside."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Self

import anyio

from frameweave.frames import Frame, Text


class Probe:
    """A source that counts the frames taken from it in `pulled`, and sets `closed` when closed.

    By default it yields `Text("0")`, `Text("1")`, ... forever. After `frames` it raises `error` if
    one is given, waits forever if `hang` is true, and otherwise ends.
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
        """Set `closed`. The probe can still be read afterwards."""
        self.closed = True


async def settle(reading: Callable[[], object], *, interval: float = 0.02) -> None:
    """Wait until `reading()` returns the same value for three intervals in a row.

    It has no timeout, so it never returns if the value keeps changing.
    """
    steady, last = 0, reading()
    while steady < 3:
        await anyio.sleep(interval)
        now = reading()
        steady, last = steady + 1 if now == last else 0, now
