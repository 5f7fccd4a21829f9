"""Joins that give a `Batch` with one frame from each input."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

from frameweave.frames import Batch, Frame, TopologyScan, UsageError
from frameweave.frames.buffer import Buffer

from ..core.flow import A, B, C, Flow, outlet_of
from ..engine.inputs import SCANS_REMEMBERED
from ..engine.interruption import Interruption
from ..engine.specs import Site
from ..engine.worker import Ports, TaskSpec
from ..runtime.recent_keys import RecentKeys


@overload
def zip_flows(a: Flow[A], b: Flow[B], /, *, name: str | None = None) -> Flow[Batch[A | B]]: ...
@overload
def zip_flows(
    a: Flow[A], b: Flow[B], c: Flow[C], /, *, name: str | None = None
) -> Flow[Batch[A | B | C]]: ...
@overload
def zip_flows(*flows: Flow[A], name: str | None = None) -> Flow[Batch[A]]: ...
def zip_flows(*flows: Flow, name: str | None = None) -> Flow[Batch[Any]]:
    """Give a `Batch` of the first data frame of each flow, then of the second, and so on.

    An input that is ahead waits in its buffer. As `zip` does, it ends with its shortest input, and
    stops the others. It fails when it comes to an input's failure. Control frames pass as they are
    reached, and a batch has its frames' `stream_id` if they all share one.

    Raises `WrongTypeError` for anything but flows, and `UsageError` if there are none.
    """
    return _joined("zip_flows", flows, _Zip, name)


@overload
def combine_latest(a: Flow[A], b: Flow[B], /, *, name: str | None = None) -> Flow[Batch[A | B]]: ...
@overload
def combine_latest(
    a: Flow[A], b: Flow[B], c: Flow[C], /, *, name: str | None = None
) -> Flow[Batch[A | B | C]]: ...
@overload
def combine_latest(*flows: Flow[A], name: str | None = None) -> Flow[Batch[A]]: ...
def combine_latest(*flows: Flow, name: str | None = None) -> Flow[Batch[Any]]:
    """At each data frame, give a `Batch` of the latest from each flow, whatever their streams.

    Until every input has given a frame, nothing comes out and only the latest of each is kept. It
    ends when all have ended, or one has with no frame to keep, and fails when one fails. Control
    frames and `stream_id` are as in `zip_flows`.

    Raises `WrongTypeError` for anything but flows, and `UsageError` if there are none.
    """
    return _joined("combine_latest", flows, _Latest, name)


def _joined(kind: str, flows: Sequence[Flow], make: "type[_Combiner]", name: str | None) -> Flow:
    if not flows:
        raise UsageError(f"{kind}() needs at least one flow")
    inputs = tuple(outlet_of(f"{kind}()", flow) for flow in flows)
    spec = TaskSpec(kind, name, lambda ports: make(ports).run())
    return Flow(Site(spec.holding(len(flows), groups=len(flows)), joined=inputs))


class _Combiner:
    """Reads all the inputs of a node, and wakes when any of them gets a frame or ends."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._buffers = [link.buffer for link in ports.node.inputs if link.buffer]
        self._scans = RecentKeys(SCANS_REMEMBERED)
        for buffer in self._buffers:
            buffer.readers = ports.buffer.readers
        ports.node.on_interrupt = self._interrupt

    async def run(self) -> None:
        while True:
            await self._ports.feed(self._ready())
            drained = [buffer for buffer in self._buffers if buffer.ended and not buffer.frames]
            for buffer in drained:
                if buffer.error is not None:
                    raise buffer.error
            if self._is_over(drained):
                return
            await self._ports.buffer.readers.wait()

    def _interrupt(self, interruption: Interruption) -> None:
        """It may have emptied an input that has ended, or uncovered a control frame."""
        self._ports.buffer.readers.wake()

    def _ready(self) -> Iterator[Frame]:
        """Yield frames until none can be made without more input."""
        raise NotImplementedError

    def _is_over(self, drained: list[Buffer]) -> bool:
        raise NotImplementedError

    def _control(self, buffer: Buffer) -> Iterator[Frame]:
        frame = buffer.take()
        if not isinstance(frame, TopologyScan) or self._scans.add(frame.scan_id):
            yield frame


def _batch(frames: Sequence[Frame]) -> Batch:
    streams = {frame.stream_id for frame in frames}
    return Batch(tuple(frames), stream_id=streams.pop() if len(streams) == 1 else None)


class _Zip(_Combiner):
    """Takes no data frame until every input has one, so it holds none."""

    def __init__(self, ports: Ports) -> None:
        super().__init__(ports)
        ports.node.needs = lambda: next((b for b in self._buffers if not b.frames), None)

    def _ready(self) -> Iterator[Frame]:
        buffers = self._buffers
        while True:
            for buffer in buffers:
                if buffer.frames and buffer.frames[0].is_control:
                    yield from self._control(buffer)
                    break
            else:
                if not all(buffer.frames for buffer in buffers):
                    return
                yield _batch([buffer.take() for buffer in buffers])

    def _is_over(self, drained: list[Buffer]) -> bool:
        return bool(drained)


class _Latest(_Combiner):
    def __init__(self, ports: Ports) -> None:
        super().__init__(ports)
        self._latest: dict[Buffer, Frame] = {}

    def _interrupt(self, interruption: Interruption) -> None:
        super()._interrupt(interruption)
        self._latest = {
            buffer: left
            for buffer, frame in self._latest.items()
            for left in interruption.survivors([frame])
        }

    def _ready(self) -> Iterator[Frame]:
        buffers = self._buffers
        while any(buffer.frames for buffer in buffers):
            for buffer in buffers:
                if not buffer.frames:
                    if buffer.error is not None:
                        return
                elif buffer.frames[0].is_control:
                    yield from self._control(buffer)
                else:
                    self._latest[buffer] = buffer.take()
                    if len(self._latest) == len(buffers):
                        yield _batch([self._latest[each] for each in buffers])

    def _is_over(self, drained: list[Buffer]) -> bool:
        return len(drained) == len(self._buffers) or any(b not in self._latest for b in drained)
