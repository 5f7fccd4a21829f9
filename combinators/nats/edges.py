"""Durable edges: frames that wait on a JetStream server between one flow and another."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from frameweave.frames import Frame
from frameweave.frames.checks import check_count, check_seconds

from ..core.flow import Flow, Passing, source
from ..engine.worker import TaskSpec
from .client import Address, check_types
from .reading import FlowSource, Reader, ReadPlan, open_reader
from .streams import StreamLimits
from .writing import run_sink

WINDOW = 1024


class DurableEdge:
    """An edge that outlives its writers and its reader. Like a flow, it is an inert description.

    Whichever end runs first creates the stream. A limit that is given is set on the stream; the
    others keep the stream's current values. A stream that has been given `max_age`, `max_bytes` or
    another policy is refused, since it could drop frames: server 2.9 does so at `max_bytes` even
    when told to refuse new ones.

    Raises `UsageError` or `WrongTypeError` for an invalid argument. Running either end raises
    `CallError` with the code `unavailable` if the server or JetStream cannot be reached.

    Args:
        url: `nats://HOST:PORT`, or several with commas between them.
        subject: the name by which the two ends find each other.
        types: frame classes of your own. Only the reader needs them.
        capacity: how many frames may wait before writers do. Initially 100,000.
        duplicate_window: seconds for which a frame's `id` is not stored again. Initially 120.
        options: passed to `nats.connect`, such as `user`, `password`, `token` and `tls`.
    """

    def __init__(
        self,
        url: str,
        subject: str,
        *,
        types: Iterable[type[Frame]] = (),
        capacity: int | None = None,
        duplicate_window: float | None = None,
        **options: Any,
    ) -> None:
        if capacity is not None:
            check_count("capacity", capacity)
        if duplicate_window is not None:
            check_seconds("duplicate_window", duplicate_window)
        self._address = Address(url, subject, options)
        self._types = check_types(types)
        self._limits = StreamLimits(capacity, duplicate_window)

    def sink(self, *, name: str | None = None) -> Passing[Frame]:
        """A stage that stores each frame, control frames too, and only then passes it on.

        It waits while the edge is full or the server is down. A frame that is too large or has no
        wire form fails the flow with `EncodeError`, after those before it have been stored.

        If it cannot write for any reason but a full edge, it keeps its frames and retries. Scans
        then give the reason, and after two seconds a warning is logged. A refusal that no retry can
        cure fails the flow with `CallError`.
        """
        return Passing(
            TaskSpec("durable_sink", name, partial(run_sink, self._address, self._limits))
        )

    def source(
        self, *, window: int = WINDOW, until_empty: bool = False, name: str | None = None
    ) -> Flow:
        """The stored frames, oldest first. Running it takes the edge over from any other reader.

        A frame is acknowledged once all that came of it has left the flow, and the flow's readers
        have asked for what follows. Other frames are redelivered to the edge's next reader.

        The flow fails with `UsageError` if a later stage may hold frames back indefinitely, and
        with `ProtocolError` if another reader takes over.

        Args:
            window: how many frames may be in this process and not yet acknowledged.
            until_empty: whether to end when no frame is left, instead of waiting for more.
        """
        plan = self._plan(window, until_empty)
        return source(partial(FlowSource, plan), name=name or "durable_source")

    def reader(
        self, *, window: int = WINDOW, until_empty: bool = False
    ) -> AbstractAsyncContextManager[Reader]:
        """Like `source`, but the caller acknowledges each frame with `Reader.ack`."""
        return open_reader(self._plan(window, until_empty))

    def dead_letters(self, *, until_empty: bool = False, name: str | None = None) -> Flow:
        """A `DeadLetter` for each message that a reader could not decode, read like `source`.

        A reader moves such a message here and goes on, with a warning for the first. A frame whose
        class was missing from `types` can be recovered with `decode(letter.data, types=[...])`.
        """
        plan = ReadPlan(self._address, StreamLimits(), (), WINDOW, until_empty, dead=True)
        return source(partial(FlowSource, plan), name=name or "dead_letters")

    def _plan(self, window: int, until_empty: bool) -> ReadPlan:
        window = check_count("window", window)
        return ReadPlan(self._address, self._limits, self._types, window, until_empty)

    def __repr__(self) -> str:
        return f"<DurableEdge {self._address.subject} at {self._address}>"
