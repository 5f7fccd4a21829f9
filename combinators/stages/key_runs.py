"""One key's execution of the stage in `per_key`: inline if it never waits, else with tasks."""

from collections import deque
from collections.abc import Coroutine, Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter as clock
from typing import Any

from frameweave.frames import Batch, End, Frame, Receiver, Start
from frameweave.frames.buffer import Buffer

from ..engine.chain import Chain, StopUpstream
from ..engine.inheritance import inherit
from ..engine.interruption import Interruption
from ..engine.specs import FusedSpec, NodeSpec, Outlet, Site, SourceSpec
from ..engine.worker import Ports
from .nested import NestedGraph

_NEVER = 1e6
"""Seconds in an inline run's time slice. The stage's own loop does the yielding."""


def chained(head: SourceSpec, specs: Sequence[NodeSpec]) -> Outlet:
    """The output of a source followed by these stages."""
    site = Site(head)
    for spec in specs:
        site = Site(spec, site)
    return site, 0


@dataclass(slots=True, eq=False)
class Crossing:
    """A control frame, which goes on when its copy has come out of `runs` more runs."""

    frame: Frame
    runs: int = 0

    def is_copy(self, frame: Frame) -> bool:
        """Ids are not compared, since `stamp` changes them."""
        return type(frame) is type(self.frame) and all(
            getattr(frame, name, None) == getattr(self.frame, name, None)
            for name in ("stream_id", "call_id")
        )


class KeyRun:
    """What both kinds of run keep. One that is `over` has ended, and discards what it is given."""

    def __init__(self, key: Hashable, stream_id: str | None) -> None:
        self.key = key
        self.stream_id = stream_id
        """That of all its frames, unless it is `mixed`."""
        self.mixed = self.over = False
        self.last_frame_at = 0.0
        self.crossings: list[Crossing] = []

    def outgoing(self, frame: Frame) -> Frame | None:
        """A frame as it leaves the run. None for the copy of a control frame."""
        if not frame.is_control:
            return inherit(frame, self.stream_id) if self.stream_id is not None else frame
        if self.crossings and self.crossings[0].is_copy(frame):
            self.crossings.pop(0).runs -= 1
            return None
        return frame

    def release_crossings(self, keep: int = 0) -> None:
        """Stop waiting for the copies of control frames, apart from the last `keep`."""
        while len(self.crossings) > keep:
            self.crossings.pop(0).runs -= 1


class InlineRun(KeyRun):
    """Fused steps, called directly. All keys share `scratch`, which is emptied after each call."""

    def begin(self, specs: Sequence[FusedSpec], scratch: Buffer, outbox: deque[Frame]) -> None:
        """Make the steps. What they give goes to `outbox`."""
        chain = self._chain = Chain(None)
        chain.specs += specs
        chain.make_steps()
        chain.buffers, chain.timed = [scratch], False
        self._loop, self._scratch, self._outbox = chain.loop(), scratch, outbox

    def push(self, frame: Frame) -> None:
        """Pass a frame through the steps. Raises what they raise."""
        if not self.over:
            self._call(self._loop((frame,)))

    def end(self, error: BaseException | None, first: int = 0) -> None:
        """Let the steps from `first` on release what they hold."""
        if not self.over:
            self._call(self._chain.finish(first, failing=error is not None))
        self.over = True
        self.release_crossings()

    def interrupt(self, interruption: Interruption) -> None:
        """Pass an interruption to each step."""
        for step in self._chain.steps:
            step.interrupt(interruption)

    def _call(self, work: Coroutine[Any, Any, None]) -> None:
        self._chain.due = clock() + _NEVER
        try:
            # There is always room and time, so it ends in its first step.
            next(work.__await__(), None)
        except StopUpstream as stop:
            self.end(None, stop.position + 1)
        except Exception as error:
            self.end(error, self._chain.failed_at + 1)
            raise self._chain.failure or error  # noqa: B904  It has its cause already.
        finally:
            while self._scratch.frames:
                if (frame := self.outgoing(self._scratch.take())) is not None:
                    self._outbox.append(frame)


class TaskRun(KeyRun):
    """A graph of its own, which reads `inlet`. It starts once its key's last run is over."""

    successor: "TaskRun | None" = None
    waiting_for_room = turn_in = turn_out = False

    def begin(self, specs: Sequence[NodeSpec], ports: Ports) -> None:
        """Build the graph, without starting it."""
        self.inlet = Buffer()
        head = SourceSpec(ports.node.name, Receiver(self.inlet))
        head.file, head.line = ports.node.spec.file, ports.node.spec.line
        self.nested = NestedGraph(chained(head, specs), ports)

    def push(self, frame: Frame) -> None:
        """Add a control frame to the inlet, even if that is full."""
        self.inlet.push(frame)

    def offer(self, frame: Frame) -> bool:
        """Add a data frame to the inlet. False if there is no room."""
        if isinstance(frame, Batch):
            self.inlet.count_batches()
        taken = self.inlet.put_nowait(frame)
        if taken and isinstance(frame, Start | End):
            self.turn_in = isinstance(frame, Start)
        return taken

    def end(self, error: BaseException | None) -> None:
        """End its input. It is over when its output has ended too."""
        self.inlet.end(error)

    def outgoing(self, frame: Frame) -> Frame | None:
        if isinstance(frame, Start | End):
            self.turn_out = isinstance(frame, Start)
        return super().outgoing(frame)

    def begin_again(self, specs: Sequence[NodeSpec], ports: Ports) -> list[Frame]:
        """Swap in a new graph, which gets the unread input. Returns the `End` that is owed, if any.

        A turn that the old graph had begun to read is opened again for the new one.
        """
        old, unread = self.inlet, list(self.inlet.frames)
        old.purge(lambda frames: frames.clear())
        self.begin(specs, ports)
        marker = next((frame for frame in unread if isinstance(frame, Start | End)), None)
        if self.turn_in if marker is None else isinstance(marker, End):
            self.inlet.push(Start(stream_id=self.stream_id))
        for frame in unread:
            self.inlet.push(frame)
        if old.ended:
            self.inlet.end(old.error)
        old.end()
        self.release_crossings(keep=sum(frame.is_control for frame in unread))
        owed, self.turn_out = self.turn_out, False
        return [End(stream_id=self.stream_id)] if owed else []
