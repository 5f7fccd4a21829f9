"""Stages that choose among the turns of a conversation."""

from collections import deque
from collections.abc import Iterator
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from frameweave.frames import Frame, Text, WrongTypeError, new_id
from frameweave.frames.checks import check_count

from ..core.flow import Passing
from ..engine.specs import FusedSpec
from .turns import (
    MAX_HELD,
    MAX_STREAMS,
    Held,
    TurnStep,
    check_limits,
    check_streams,
    ends_conversation,
)


def slice_turns(
    start: int,
    end: int | None = None,
    *,
    max_streams: int = MAX_STREAMS,
    max_held: int = MAX_HELD,
    name: str | None = None,
) -> Passing[Frame]:
    """Keep `turns[start:end]` of each stream, counting only the turns that contain a `Text`.

    Each frame is sent on as soon as its turn is known to be kept; with a negative `start` that is
    at the end of the input. A turn without `Text` is kept if the counted turn before it is, or if
    there is none. Frames outside turns pass through.

    Raises `WrongTypeError` for an index that is not an integer, and `UsageError` for a limit below
    1. The flow fails with `ProtocolError` on an unmatched `Start` or `End`, or when a limit is
    exceeded.
    """
    check_range(start, end)
    limits = check_limits(max_streams, max_held)
    return Passing(
        FusedSpec("slice_turns", name, partial(_SliceTurns, start, end, *limits)).holding(max_held)
    )


def check_range(start: object, end: object) -> None:
    """Raise `WrongTypeError` unless `start` is an integer and `end` is an integer or None."""
    for label, index in (("start", start), ("end", 0 if end is None else end)):
        if isinstance(index, bool) or not isinstance(index, int):
            raise WrongTypeError(f"{label} must be a whole number, not {index!r}")


class _Conversation(Struct):
    count: int = 0
    undecided: "deque[_SlicedTurn]" = field(default_factory=deque)


class _SlicedTurn(Held):
    __slots__ = ("conversation", "index", "keep", "position")

    def __init__(self, conversation: _Conversation, position: int) -> None:
        super().__init__()
        self.conversation = conversation
        self.position = position
        # Index of the counted turn that decides this one. Unknown until its first Text or its End.
        self.index: int | None = None
        self.keep: bool | None = None


class _SliceTurns(TurnStep[_SlicedTurn]):
    def __init__(self, start: int, end: int | None, max_streams: int, max_held: int) -> None:
        super().__init__(max_streams, max_held)
        self._start, self._end = start, end
        self._conversations: dict[str | None, _Conversation] = {}
        self._turns_seen = 0

    def new_turn(self, start: Frame) -> _SlicedTurn:
        conversation = self._conversations.get(start.stream_id)
        if conversation is None:
            check_streams(len(self._conversations), self.max_streams)
            conversation = self._conversations[start.stream_id] = _Conversation()
        self._turns_seen += 1
        turn, count = _SlicedTurn(conversation, self._turns_seen), conversation.count
        if_counted = self._is_kept(count, count + 1)
        if if_counted == self._is_kept(count - 1, count):
            turn.keep = if_counted
        return turn

    def on_body(self, turn: _SlicedTurn, frame: Frame) -> list[Frame]:
        frames: list[Frame] = []
        if turn.index is None and isinstance(frame, Text):
            turn.conversation.count += 1
            frames = self._assign_index(turn)
        return frames + self._route(turn, frame)

    def on_end(self, turn: _SlicedTurn, frame: Frame) -> list[Frame]:
        frames = self._assign_index(turn) if turn.index is None else []
        return frames + self._route(turn, frame)

    def on_outside(self, frame: Frame) -> list[Frame]:
        if ends_conversation(frame) and frame.stream_id in self._conversations:
            return [*self._decide_remaining([self._conversations.pop(frame.stream_id)]), frame]
        return [frame]

    def on_finish(self) -> list[Frame]:
        return self._decide_remaining(list(self._conversations.values()))

    def holders(self, stream_id: str | None) -> Iterator[Held]:
        undecided = self._conversations.get(stream_id, _Conversation()).undecided
        return iter({*undecided, *super().holders(stream_id)})

    def on_interrupt(self, stream_id: str | None) -> None:
        """Count from 0 again. Turns from before take the index -1, which is never counted."""
        if (conversation := self._conversations.get(stream_id)) is None:
            return
        current = self.turns.open.get(stream_id)
        conversation.count = 0
        # What is left in a turn that has ended is final replies, which must not be lost.
        left = [turn for turn in conversation.undecided if turn.frames and turn is not current]
        for turn in left:
            turn.index = -1
        conversation.undecided = deque(left)
        if current is not None:
            current.index = None if current.keep is None else -1
        elif not left:
            del self._conversations[stream_id]

    def _route(self, turn: _SlicedTurn, frame: Frame) -> list[Frame]:
        if turn.keep is None:
            self.hold(turn, frame)
        return [frame] if turn.keep else []

    def _assign_index(self, turn: _SlicedTurn) -> list[Frame]:
        """Give a turn its index, and release the turns, this one included, now decided."""
        conversation, frames = turn.conversation, []
        turn.index = conversation.count - 1
        undecided = conversation.undecided
        while undecided and self._decide(undecided[0]):
            frames += self._release_if_kept(undecided.popleft())
        if self._decide(turn):
            return frames + self._release_if_kept(turn)
        undecided.append(turn)
        return frames

    def _decide(self, turn: _SlicedTurn) -> bool:
        assert turn.index is not None
        turn.keep = self._is_kept(turn.index, turn.conversation.count)
        return turn.keep is not None

    def _release_if_kept(self, turn: _SlicedTurn) -> list[Frame]:
        frames = self.release(turn)
        return frames if turn.keep else []

    def _decide_remaining(self, conversations: list[_Conversation]) -> list[Frame]:
        turns = [turn for conversation in conversations for turn in conversation.undecided]
        frames = []
        for turn in sorted(turns, key=lambda turn: turn.position):
            kept = range(turn.conversation.count)[self._start : self._end]
            turn.keep = turn.index == -1 or turn.index in kept
            frames += self._release_if_kept(turn)
        return frames

    def _is_kept(self, index: int, count: int) -> bool | None:
        """Whether turn `index` is kept, given at least `count` turns. None if more must be seen."""
        start, end = self._start, self._end
        if index < 0:
            return True
        if index < (start if start >= 0 else count + start):
            return False
        if end is not None and (0 <= end <= index or end <= start < 0):
            return False
        if start < 0 or (end is not None and end < 0 and index >= count + end):
            return None
        return True


def last_turns(
    count: int,
    *,
    max_streams: int = MAX_STREAMS,
    max_held: int = MAX_HELD,
    name: str | None = None,
) -> Passing[Frame]:
    """A sliding window for live chat: widen each turn to hold the texts of the last `count` turns.

    The earlier texts go in, with fresh ids, before the turn's own first `Text`, so a model that
    reads one turn sees the recent conversation. The latest system `Text` is not counted and never
    slides out.

    Raises `UsageError` for a count or limit below 1. The flow fails with `ProtocolError` on an
    unmatched `Start` or `End`, or when a limit is exceeded.
    """
    limits = check_limits(max_streams, max_held)
    return Passing(
        FusedSpec(
            "last_turns", name, partial(_LastTurns, check_count("count", count), *limits)
        ).holding(max_held)
    )


class _RecentTexts(Struct):
    system: Held = field(default_factory=Held)
    turns: deque[Held] = field(default_factory=deque)


class _TurnTexts(Held):
    """The texts of one turn. They have been sent on, and are kept to repeat in later turns."""

    __slots__ = ("has_system",)

    def __init__(self) -> None:
        super().__init__()
        self.has_system = False


class _LastTurns(TurnStep[_TurnTexts]):
    def __init__(self, count: int, max_streams: int, max_held: int) -> None:
        super().__init__(max_streams, max_held)
        self._count = count
        self._recent: dict[str | None, _RecentTexts] = {}

    def new_turn(self, start: Frame) -> _TurnTexts:
        if start.stream_id not in self._recent:
            check_streams(len(self._recent), self.max_streams)
            self._recent[start.stream_id] = _RecentTexts()
        return _TurnTexts()

    def on_body(self, turn: _TurnTexts, frame: Frame) -> list[Frame]:
        if not isinstance(frame, Text):
            return [frame]
        recent = self._recent[frame.stream_id]
        if frame.role == "system":
            if not turn.has_system:
                self.release(recent.system)
            turn.has_system = True
            self.hold(recent.system, frame)
            return [frame]
        earlier: list[Held] = []
        if not turn.frames:
            earlier = [*recent.turns] if turn.has_system else [recent.system, *recent.turns]
        self.hold(turn, frame)
        return [*(replace(text, id=new_id()) for held in earlier for text in held.frames), frame]

    def on_end(self, turn: _TurnTexts, frame: Frame) -> list[Frame]:
        recent = self._recent[frame.stream_id]
        if turn.frames:
            recent.turns.append(turn)
            if len(recent.turns) == self._count:
                self.release(recent.turns.popleft())
        return [frame]

    def on_outside(self, frame: Frame) -> list[Frame]:
        if ends_conversation(frame):
            self._forget(frame.stream_id)
        return [frame]

    def on_interrupt(self, stream_id: str | None) -> None:
        self._forget(stream_id)
        if stream_id in self.turns.open:
            self._recent[stream_id] = _RecentTexts()

    def _forget(self, stream_id: str | None) -> None:
        if recent := self._recent.pop(stream_id, None):
            for held in (recent.system, *recent.turns):
                self.release(held)
