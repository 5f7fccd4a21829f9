"""How large a frame is, and how much of that a buffer holds."""

import sys
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from .base import Batch, Frame

_NUMBER_BYTES = 8


def count_frames(frame: object) -> int:
    """The frames that a `Batch` or a `Window` holds, at any depth. Anything else counts as one."""
    if not isinstance(frame, Batch):
        return 1
    if not any(issubclass(kind, Batch) for kind in set(map(type, frame.frames))):
        return len(frame.frames) or 1
    return sum(map(count_frames, frame.frames))


def count_bytes(frame: Frame) -> int:
    """The size of a data frame's fields and metadata, without its ids or Python's overhead.

    Text counts as UTF-8, a number as 8 bytes, and an array as its `nbytes`. Containers and objects
    count as what they hold, once each. A control frame counts as nothing.
    """
    if frame.is_control:
        return 0
    total = 0
    seen: set[int] = set()
    pending = list(_parts(frame))
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            total += len(value if value.isascii() else value.encode(errors="surrogatepass"))
        elif isinstance(value, (bytes, bytearray)):
            total += len(value)
        elif isinstance(value, (int, float)):
            total += _NUMBER_BYTES
        elif isinstance(value, array):
            total += len(value) * value.itemsize
        elif value is not None and id(value) not in seen:
            seen.add(id(value))
            if isinstance(size := getattr(value, "nbytes", None), int):
                total += size
            else:
                pending += _parts(value)
    return total


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Frame):
        names = value.__struct_fields__
        return [getattr(value, name) for name in names if name not in ("id", "stream_id")]
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return value
    if isinstance(value, (dict, Mapping)):
        return [*value, *value.values()]
    if isinstance(value, Struct):
        return astuple(value)
    if is_dataclass(value):
        return [getattr(value, field.name, None) for field in fields(value)]
    # A class, a module or a function leads to the whole program, which the frame does not own.
    if callable(value) or isinstance(value, type(sys)):
        return ()
    return getattr(value, "__dict__", {}).values()


class Scale:
    """The total weight of the frames in a buffer, and its limit.

    Only the writer pays for it. Readers take from the front without telling it, so it sheds the
    weights of the frames that have gone whenever it is asked.
    """

    __slots__ = ("_frames", "_total", "_weights", "limit", "refused", "weigh")

    def __init__(self, frames: deque[Frame], weigh: Callable[[Frame], int], limit: int) -> None:
        self._frames = frames
        self.weigh = weigh
        self.limit = limit
        self.refused = 0
        """The weight that did not fit, unless a frame has been added since."""
        self.weigh_again()

    @property
    def load(self) -> int:
        """The weight of the frames that are in the buffer now."""
        weights = self._weights
        while len(weights) > len(self._frames):
            self._total -= weights.popleft()
        return self._total

    def fits(self, weight: int) -> bool:
        """Whether there is room for this weight. A frame that is too heavy fits alone."""
        load = self.load
        return not load or not weight or load + weight <= self.limit

    def add(self, weight: int) -> None:
        """Count a frame that is about to be appended."""
        self._total = self.load + weight
        self._weights.append(weight)
        self.refused = 0

    def remove(self, place: int) -> None:
        """Stop counting the frame that is about to be deleted from this place."""
        self._total = self.load - self._weights[place]
        del self._weights[place]

    def weigh_again(self) -> None:
        """Start afresh, after the frames have been changed in any other way."""
        self._weights = deque(map(self.weigh, self._frames))
        self._total = sum(self._weights)
