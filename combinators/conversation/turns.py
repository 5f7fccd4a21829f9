"""What every conversation stage shares: tracking turns, and holding frames within limits."""

from collections import deque
from typing import Generic, TypeVar

from frameweave.frames import Abort, Cancel, End, Frame, Meta, ProtocolError, Request, Start
from frameweave.frames.checks import check_count

from ..engine.specs import Result, Step

MAX_STREAMS = 10_000
MAX_HELD = 100_000

T = TypeVar("T")


def ends_conversation(frame: Frame) -> bool:
    """`Meta("type", "conversation-end")`, outside a turn, frees what is kept for its stream."""
    return isinstance(frame, Meta) and frame.key == "type" and frame.value == "conversation-end"


def check_limits(max_streams: int, max_held: int) -> tuple[int, int]:
    return check_count("max_streams", max_streams), check_count("max_held", max_held)


def check_streams(count: int, max_streams: int) -> None:
    """Call this before a stream is added to the `count` that are tracked."""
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
        if frame.stream_id in self.open:
            raise ProtocolError(
                f"a Start came inside an open turn of stream {frame.stream_id!r}: end each turn "
                "first, and give joined conversations different stream_ids"
            )
        check_streams(len(self.open), self._max_streams)
        self.open[frame.stream_id] = state
        return state

    def end(self, frame: Frame) -> T:
        if frame.stream_id not in self.open:
            raise ProtocolError(f"an End came with no open turn in stream {frame.stream_id!r}")
        return self.open.pop(frame.stream_id)

    def finish(self) -> None:
        for stream_id in self.open:
            raise ProtocolError(f"the input ended inside a turn of stream {stream_id!r}")


class Held:
    """Some frames that a step has not sent on yet."""

    __slots__ = ("frames",)

    def __init__(self) -> None:
        self.frames: list[Frame] = []


H = TypeVar("H", bound=Held)


class TurnStep(Step, Generic[H]):
    """A step that sees turns. Subclasses say what each frame gives, and use `hold` and `release`.

    A `Cancel` or `Abort` waits here for as long as a request that came before it is held.
    """

    timed = False

    def __init__(self, max_streams: int, max_held: int) -> None:
        self.turns: Turns[H] = Turns(max_streams)
        self.max_streams = max_streams
        self._max_held = max_held
        self._held = 0
        # Each holder of a request, and each waiting control frame, with its place in the input.
        self._place = 0
        self._requests: dict[Held, int] = {}
        self._waiting: deque[tuple[int, Frame]] = deque()

    def new_turn(self, start: Frame) -> H:
        raise NotImplementedError

    def on_start(self, turn: H, frame: Frame) -> list[Frame]:
        return self.on_body(turn, frame)

    def on_body(self, turn: H, frame: Frame) -> list[Frame]:
        self.hold(turn, frame)
        return []

    def on_end(self, turn: H, frame: Frame) -> list[Frame]:
        return [*self.release(turn), frame]

    def on_outside(self, frame: Frame) -> list[Frame]:
        return [frame]

    def on_finish(self) -> list[Frame]:
        return []

    def hold(self, holder: Held, frame: Frame) -> None:
        self._count_one()
        holder.frames.append(frame)
        if isinstance(frame, Request):
            self._requests.setdefault(holder, self._place)

    def release(self, holder: Held) -> list[Frame]:
        """Stop holding these frames, whether they are then sent on or dropped."""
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
            return frame
        self._count_one()
        self._waiting.append((self._place, frame))
        return None

    def finish(self) -> list[Frame]:
        self.turns.finish()
        return self.on_finish() + self._freed_controls()

    def _freed_controls(self) -> list[Frame]:
        first_request = next(iter(self._requests.values()), self._place + 1)
        freed = []
        while self._waiting and self._waiting[0][0] < first_request:
            freed.append(self._waiting.popleft()[1])
        self._held -= len(freed)
        return freed

    def _count_one(self) -> None:
        if self._held >= self._max_held:
            raise ProtocolError(
                f"more than {self._max_held:,} frames are held: end turns sooner, or raise max_held"
            )
        self._held += 1
        self._place += 1


class WholeTurns(TurnStep[Held]):
    """Holds each turn until its `End`, so that a join can send it on in one piece.

    Waiting on one input for the rest of its turn would deadlock below a tee, whose other branches
    would fill up.
    """

    def new_turn(self, start: Frame) -> Held:
        return Held()
