"""The windows that one execution of `window()` has open. Nothing here waits or reads a clock."""

import math
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush, heapreplace
from operator import attrgetter, itemgetter
from typing import Protocol

from frameweave.frames import Frame, InputError, Window

Edit = Callable[[Window], list[Frame]]
"""Given an open window as it stands, returns the frames that are to stay in it."""


class OpenWindows(Protocol):
    """Frames grouped by key. A frame in several windows counts towards `held` in each."""

    count: int
    held: int
    due: float
    """No window ends before this."""

    def add(self, frame: Frame, key: Hashable, time: float, watermark: float) -> bool:
        """Put a frame in its windows that end after `watermark`. False if there are none."""

    def close(self, watermark: float) -> list[Window]:
        """Remove and return the windows that end by `watermark`, earliest first."""

    def close_oldest(self) -> Window:
        """Remove and return the window that would close next. There must be one."""

    def edit(self, staying: Edit) -> None:
        """Take frames out of each window, and forget those that are left empty."""


def _window(frames: Iterable[Frame], key: Hashable, start: float, end: float) -> Window:
    members = tuple(frames)
    stream_id = members[0].stream_id
    if stream_id is not None and any(frame.stream_id != stream_id for frame in members):
        stream_id = None
    return Window(members, key, start, end, stream_id=stream_id)


class FixedWindows:
    """Tumbling or sliding windows. Those of all keys with one start are a pane, and end as one."""

    def __init__(self, size: float, every: float) -> None:
        self.count = self.held = 0
        self.due = math.inf
        self._every, self._steps = float(every), size / every
        if math.isclose(self._steps, round(self._steps)):
            self._steps = round(self._steps)  # So that each window ends exactly where one starts.
        self._panes: dict[int, OrderedDict[Hashable, list[Frame]]] = {}
        self._order: list[int] = []
        # The open panes that cover every time from `_low` to `_high`, where the last frame was.
        self._current: list[OrderedDict[Hashable, list[Frame]]] = []
        self._low = self._high = 0.0

    def add(self, frame: Frame, key: Hashable, time: float, watermark: float) -> bool:
        if not self._low <= time < self._high:
            self._move_to(time, watermark)
        for pane in self._current:
            frames = pane.get(key)
            if frames is None:
                pane[key] = [frame]
                self.count += 1
            else:
                frames.append(frame)
            self.held += 1
        return bool(self._current)

    def close(self, watermark: float) -> list[Window]:
        closed = []
        while self._order and self.due <= watermark:
            closed.append(self.close_oldest())
        return closed

    def close_oldest(self) -> Window:
        index = self._order[0]
        pane = self._panes[index]
        key, frames = pane.popitem(last=False)
        self.count -= 1
        self.held -= len(frames)
        if not pane:
            del self._panes[heappop(self._order)]
            self._panes_changed()
        return _window(frames, key, index * self._every, self._end(index))

    def edit(self, staying: Edit) -> None:
        for index, pane in list(self._panes.items()):
            for key, frames in list(pane.items()):
                pane[key] = staying(_window(frames, key, index * self._every, self._end(index)))
                self.held -= len(frames) - len(pane[key])
                if not pane[key]:
                    del pane[key]
                    self.count -= 1
            if not pane:
                del self._panes[index]
        self._order = sorted(self._panes)
        self._panes_changed()

    def _end(self, index: int) -> float:
        return (index + self._steps) * self._every

    def _panes_changed(self) -> None:
        self.due = self._end(self._order[0]) if self._order else math.inf
        self._low = self._high = 0.0

    def _move_to(self, time: float, watermark: float) -> None:
        every = self._every
        last = math.floor(time / every)
        # The division may round the other way from the products that a window reports.
        last += ((last + 1) * every <= time) - (last * every > time)
        if not last * every <= time < (last + 1) * every:
            raise InputError(f"the time {time:g} is too large for {every:g} s: is it in seconds?")
        index, self._current = last, []
        while self._end(index) > max(time, watermark):
            if index not in self._panes:
                self._panes[index] = OrderedDict()
                heappush(self._order, index)
                self.due = min(self.due, self._end(index))
            self._current.append(self._panes[index])
            index -= 1
        self._low = max(last * every, self._end(index))
        self._high = min((last + 1) * every, self._end(index + 1))


@dataclass(slots=True, eq=False)
class _Burst:
    """One gap window. Its frames are numbered, so that a merge can keep them in order."""

    key: Hashable
    start: float
    end: float
    frames: list[tuple[int, Frame]] = field(default_factory=list)

    def window(self) -> Window:
        return _window(map(itemgetter(1), self.frames), self.key, self.start, self.end)


def _renumbered(kept: list[Frame], old: list[tuple[int, Frame]]) -> list[tuple[int, Frame]]:
    """Each frame with its old number. One that has replaced another takes the number before it."""
    numbers = {id(frame): number for number, frame in old}
    number = old[0][0]
    return [(number := max(number, numbers.get(id(frame), 0)), frame) for frame in kept]


_START, _END = attrgetter("start"), attrgetter("end")


class GapWindows:
    """Windows that end `gap` after their last frame. One that comes out of order may join two."""

    def __init__(self, gap: float) -> None:
        self.count = self.held = self._arrivals = 0
        self.due = math.inf
        self._gap = float(gap)
        self._by_key: dict[Hashable, list[_Burst]] = {}
        # A heap by end. An entry is put right only when it comes to the top, not at every frame.
        self._order: list[tuple[float, int, _Burst]] = []

    def add(self, frame: Frame, key: Hashable, time: float, watermark: float) -> bool:
        end = time + self._gap
        bursts = self._by_key.get(key)
        if bursts and bursts[-1].start <= time < bursts[-1].end:
            burst = bursts[-1]
        # An older frame could overlap a window that has closed.
        elif time >= watermark or any(b.start <= time < b.end for b in bursts or ()):
            burst = self._merged(key, time, end)
        else:
            return False
        if end > burst.end:
            burst.end = end
        self._arrivals += 1
        self.held += 1
        burst.frames.append((self._arrivals, frame))
        return True

    def close(self, watermark: float) -> list[Window]:
        closed = []
        while self.count and self._next_end() <= watermark:
            closed.append(self.close_oldest())
        self.due = self._next_end()
        return closed

    def close_oldest(self) -> Window:
        self._next_end()
        burst = heappop(self._order)[2]
        self.held -= len(burst.frames)
        self._forget(burst)
        return burst.window()

    def edit(self, staying: Edit) -> None:
        for _, _, burst in self._order:
            if burst.frames:
                kept = staying(burst.window())
                self.held -= len(burst.frames) - len(kept)
                burst.frames = _renumbered(kept, burst.frames)
                if not burst.frames:
                    self._forget(burst)
        self._order = [entry for entry in self._order if entry[2].frames]
        heapify(self._order)

    def _merged(self, key: Hashable, start: float, end: float) -> _Burst:
        """The one window that covers these times, made from any that overlap them."""
        if end == start:
            raise InputError(f"the time {start:g} is too large for its gap: is it in seconds?")
        bursts = self._by_key.setdefault(key, [])
        first, stop = bisect_right(bursts, start, key=_END), bisect_left(bursts, end, key=_START)
        if first == stop:
            bursts.insert(first, _Burst(key, start, end))
            heappush(self._order, (end, self._arrivals, bursts[first]))
            self.count += 1
            self.due = min(self.due, end)
            return bursts[first]
        burst = bursts[first]
        burst.start = min(burst.start, start)
        for other in bursts[first + 1 : stop]:
            burst.frames = sorted(burst.frames + other.frames, key=itemgetter(0))
            burst.end, other.frames = other.end, []
            self._forget(other)
        return burst

    def _forget(self, burst: _Burst) -> None:
        self.count -= 1
        self._by_key[burst.key].remove(burst)
        if not self._by_key[burst.key]:
            del self._by_key[burst.key]

    def _next_end(self) -> float:
        while self._order:
            end, number, burst = self._order[0]
            if not burst.frames:
                heappop(self._order)
            elif burst.end != end:
                heapreplace(self._order, (burst.end, number, burst))
            else:
                return end
        return math.inf


@dataclass(slots=True)
class _Filling:
    start: float
    end: float
    frames: list[Frame]


class CountedWindows:
    """Windows of `size` frames, whatever their times. A full one is due at once."""

    def __init__(self, size: int) -> None:
        self.count = self.held = 0
        self.due = math.inf
        self._size = size
        self._by_key: OrderedDict[Hashable, _Filling] = OrderedDict()

    def add(self, frame: Frame, key: Hashable, time: float, watermark: float) -> bool:
        group = self._by_key.get(key)
        if group is None:
            group = self._by_key[key] = _Filling(time, time, [])
            self.count += 1
        elif time > group.end:
            group.end = time
        elif time < group.start:
            group.start = time
        group.frames.append(frame)
        self.held += 1
        if len(group.frames) == self._size:
            self._by_key.move_to_end(key, last=False)
            self.due = -math.inf
        return True

    def close(self, watermark: float) -> list[Window]:
        full, self.due = self.due < math.inf, math.inf
        return [self.close_oldest() for _ in range(self.count if watermark == math.inf else full)]

    def close_oldest(self) -> Window:
        key, group = self._by_key.popitem(last=False)
        self.count -= 1
        self.held -= len(group.frames)
        return _window(group.frames, key, group.start, group.end)

    def edit(self, staying: Edit) -> None:
        for key, group in list(self._by_key.items()):
            self.held -= len(group.frames)
            group.frames = staying(_window(group.frames, key, group.start, group.end))
            self.held += len(group.frames)
            if not group.frames:
                del self._by_key[key]
                self.count -= 1
