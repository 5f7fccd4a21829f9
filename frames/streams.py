"""The anyio memory streams that carry chunks of frames from one task to another.

A buffer borrows a stream when it sends a chunk, and returns it when its reader has received that.
Most of a host's buffers are empty at any moment, so a few streams serve thousands of flows. One for
each buffer would be a sixth of a flow's memory, and slower both to start and to use.
"""

from collections import deque

from anyio import create_memory_object_stream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from .base import Frame

Chunk = deque[Frame]
Stream = tuple[MemoryObjectSendStream[Chunk], MemoryObjectReceiveStream[Chunk]]

SPARE_STREAMS: deque[Stream] = deque(maxlen=10_000)
"""Empty streams, of 1.5 KiB each. They belong to no event loop, since nothing ever waits on one.

A loop that has fallen behind has a chunk on its way in every flow at once. With too few spares, it
would then also have to make a stream for each, and so fall further behind.
"""


class _SendEnd(MemoryObjectSendStream[Chunk]):
    __slots__ = ()

    def __del__(self) -> None:
        """It holds no resource, so dropping a channel without closing it deserves no warning."""


class _ReceiveEnd(MemoryObjectReceiveStream[Chunk]):
    __slots__ = ()

    def __del__(self) -> None:
        """As for `_SendEnd`."""


def new_stream() -> Stream:
    """A stream with room for one chunk, which may be dropped without being closed."""
    send_end, receive_end = stream = create_memory_object_stream[Chunk](1)
    # anyio has no public way to make a subclass's ends. A finalizer that closed them would keep
    # unread frames alive, and all that they refer to.
    send_end.__class__, receive_end.__class__ = _SendEnd, _ReceiveEnd
    return stream
