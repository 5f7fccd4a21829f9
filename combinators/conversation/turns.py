"""What every conversation stage shares: tracking turns, and holding frames within limits."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar, cast

from frameweave.frames import Abort, Cancel, End, Frame, Meta, ProtocolError, Request, Start
from frameweave.frames.checks import check_count

from ..engine.interruption import Interruption
from ..engine.specs import Result, StepState

MAX_STREAMS = 10_000
MAX_HELD = 100_000

T = TypeVar("T")


def ends_conversation(frame: Frame) -> bool:
    """Whether this is `Meta("type", "conversation-end")`.

    Outside a turn, that frame tells stages to free their state for its stream.
    """
    return isinstance(frame, Meta) and frame.key == "type" and frame.value == "conversation-end"


def check_limits(max_streams: int, max_held: int) -> tuple[int, int]:
    """Return both limits. Raises `UsageError` or `WrongTypeError` unless positive integers."""
    return check_count("max_streams", max_streams), check_count("max_held", max_held)


def check_streams(count: int, max_streams: int) -> None:
    """Raise `ProtocolError` if tracking one more than `count` streams would pass the limit."""
    if count >= max_streams:
        raise ProtocolError(
            f"more than {max_streams:,} streams are being tracked: raise max_streams, or end their "
            'turns and send Meta("type", "conversation-end") on those that are over'
        )


class Turns(Generic[T]):
    """The open turn of each stream, with some state for each."""

    def __init__(self, max_streams: int = MAX_STREAMS) -> None:
        self.open: dict[str | None, T] = {}
        self._max_streams = max_streams

    def start(self, frame: Frame, state: T) -> T:
        """Open a turn. Raises `ProtocolError` if one is open, or there are too many streams."""
        if frame.stream_id in self.open:
            raise ProtocolError(
                f"a Start came inside an open turn of stream {frame.stream_id!r}: end each turn "
                "first, and give joined conversations different stream_ids"
            )
        check_streams(len(self.open), self._max_streams)
        self.open[frame.stream_id] = state
        return state

    def end(self, frame: Frame) -> T:
        """Close a turn and return its state. Raises `ProtocolError` if none is open."""
        if frame.stream_id not in self.open:
            raise ProtocolError(f"an End came with no open turn in stream {frame.stream_id!r}")
        return self.open.pop(frame.stream_id)

    def finish(self) -> None:
        """Call at the end of the input. Raises `ProtocolError` if a turn is still open."""
        for stream_id in self.open:
            raise ProtocolError(f"the input ended inside a turn of stream {stream_id!r}")


class Held:
    """Frames that a step is keeping, which count towards its `max_held`."""

    __slots__ = ("frames",)

    def __init__(self) -> None:
        self.frames: list[Frame] = []


H = TypeVar("H", bound=Held)


class TurnStep(StepState, Generic[H]):
    """Base class for steps that work on turns. Each `on_*` hook returns the frames to emit.

    By default a turn is held until its `End`. A `Cancel` or `Abort` is delayed for as long as an
    earlier request is held, so that it cannot overtake it.
    """

    timed = False

    def __init__(self, max_streams: int, max_held: int) -> None:
        self.turns: Turns[H] = Turns(max_streams)
        self.max_streams = max_streams
        self._max_held = max_held
        self._held = 0
        # Each holder of a request, and each waiting control frame, with its input position.
        self._position = 0
        self._requests: dict[Held, int] = {}
        self._waiting: deque[tuple[int, Frame]] = deque()

    def new_turn(self, start: Frame) -> H:
        """Create a turn's state. Override this if `H` is a subclass of `Held`."""
        return cast(H, Held())

    def on_start(self, turn: H, frame: Frame) -> list[Frame]:
        """Handle the `Start` that opens a turn."""
        return self.on_body(turn, frame)

    def on_body(self, turn: H, frame: Frame) -> list[Frame]:
        """Handle a data frame inside a turn."""
        self.hold(turn, frame)
        return []

    def on_end(self, turn: H, frame: Frame) -> list[Frame]:
        """Handle the `End` that closes a turn."""
        return [*self.release(turn), frame]

    def on_outside(self, frame: Frame) -> list[Frame]:
        """Handle a data frame whose stream has no open turn."""
        return [frame]

    def on_finish(self) -> list[Frame]:
        """Handle the end of the input."""
        return []

    def on_interrupt(self, stream_id: str | None) -> None:
        """Forget a stream, whose held frames are purged. An open turn still gets its `End`."""

    def holders(self, stream_id: str | None) -> Iterator[Held]:
        """Whatever holds frames of this stream that may yet be emitted."""
        if stream_id in self.turns.open:
            yield self.turns.open[stream_id]

    def hold(self, holder: Held, frame: Frame) -> None:
        """Keep a frame in `holder`. Raises `ProtocolError` if `max_held` are already held."""
        self._reserve_one()
        holder.frames.append(frame)
        if isinstance(frame, Request):
            self._requests.setdefault(holder, self._position)

    def release(self, holder: Held) -> list[Frame]:
        """Empty `holder` and return its frames, for the caller to emit or drop."""
        frames, holder.frames = holder.frames, []
        self._held -= len(frames)
        self._requests.pop(holder, None)
        return frames

    def call(self, frame: Frame) -> Result:
        if isinstance(frame, Start):
            frames = self.on_start(self.turns.start(frame, self.new_turn(frame)), frame)
        elif isinstance(frame, End):
            frames = self.on_end(self.turns.end(frame), frame)
        elif (turn := self.turns.open.get(frame.stream_id)) is not None:
            frames = self.on_body(turn, frame)
        else:
            frames = self.on_outside(frame)
        self.open_turns = len(self.turns.open)
        if self._waiting:
            frames += self._freed_controls()
        return frames[0] if len(frames) == 1 else frames or None

    def control(self, frame: Frame) -> Result:
        if not (self._requests and isinstance(frame, Cancel | Abort)):
            # An interruption may have dropped the requests that earlier ones were waiting for.
            freed = self._freed_controls() if self._waiting else None
            return [*freed, frame] if freed else frame
        self._reserve_one()
        self._waiting.append((self._position, frame))
        return None

    def finish(self) -> list[Frame]:
        self.turns.finish()
        return self.on_finish() + self._freed_controls()

    def interrupt(self, interruption: Interruption) -> None:
        # A batch of several streams is held under None.
        for stream_id in {interruption.stream_id, None}:
            for holder in self.holders(stream_id):
                self._held -= len(holder.frames)
                interruption.purge(holder.frames)
                self._held += len(holder.frames)
                if not any(isinstance(frame, Request) for frame in holder.frames):
                    self._requests.pop(holder, None)
        self.on_interrupt(interruption.stream_id)

    def _freed_controls(self) -> list[Frame]:
        first_request = next(iter(self._requests.values()), self._position + 1)
        freed = []
        while self._waiting and self._waiting[0][0] < first_request:
            freed.append(self._waiting.popleft()[1])
        self._held -= len(freed)
        return freed

    def _reserve_one(self) -> None:
        if self._held >= self._max_held:
            raise ProtocolError(
                f"more than {self._max_held:,} frames are held: end turns sooner, or raise max_held"
            )
        self._held += 1
        self._position += 1


class WholeTurns(TurnStep[Held]):
    """Holds each turn until its `End`, so that a join can send it on in one piece.

    Waiting on one input for the rest of its turn would deadlock below a tee, whose other branches
    would fill up.
    """
