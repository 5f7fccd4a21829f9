"""Stages that choose among the turns of a conversation."""

from collections import deque
from functools import partial

from msgspec.structs import replace

from frameweave.frames import Frame, Text, WrongTypeError, new_id
from frameweave.frames.checks import check_count

from ..core.flow import Stage
from ..engine.specs import Sync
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
) -> Stage:
    """Keep `turns[start:end]` of each stream, counting the turns that hold a `Text`.

    Each frame goes on as soon as its fate is known; with a negative `start` that is at the end of
    the input. A turn without `Text` shares the fate of the counted turn before it, and is kept if
    there is none. Frames outside turns pass.
    """
    check_range(start, end)
    limits = check_limits(max_streams, max_held)
    return Stage(Sync("slice_turns", name, partial(_Slice, start, end, *limits)))


def check_range(start: object, end: object) -> None:
    for label, index in (("start", start), ("end", 0 if end is None else end)):
        if isinstance(index, bool) or not isinstance(index, int):
            raise WrongTypeError(f"{label} must be a whole number, not {index!r}")


class _Conversation:
    __slots__ = ("count", "undecided")

    def __init__(self) -> None:
        self.count = 0
        self.undecided: deque[_Turn] = deque()


class _Turn(Held):
    __slots__ = ("conversation", "index", "keep", "place")

    def __init__(self, conversation: _Conversation, place: int) -> None:
        super().__init__()
        self.conversation = conversation
        self.place = place
        # The counted turn whose fate this one shares: not known until its first Text or its End.
        self.index: int | None = None
        self.keep: bool | None = None


class _Slice(TurnStep[_Turn]):
    def __init__(self, start: int, end: int | None, max_streams: int, max_held: int) -> None:
        super().__init__(max_streams, max_held)
        self._start, self._end = start, end
        self._conversations: dict[str | None, _Conversation] = {}
        self._turns_seen = 0

    def new_turn(self, start: Frame) -> _Turn:
        conversation = self._conversations.get(start.stream_id)
        if conversation is None:
            check_streams(len(self._conversations), self.max_streams)
            conversation = self._conversations[start.stream_id] = _Conversation()
        self._turns_seen += 1
        turn, count = _Turn(conversation, self._turns_seen), conversation.count
        if_counted = self._fate(count, count + 1)
        if if_counted == self._fate(count - 1, count):
            turn.keep = if_counted
        return turn

    def on_body(self, turn: _Turn, frame: Frame) -> list[Frame]:
        frames: list[Frame] = []
        if turn.index is None and isinstance(frame, Text):
            turn.conversation.count += 1
            frames = self._place_turn(turn)
        return frames + self._follow(turn, frame)

    def on_end(self, turn: _Turn, frame: Frame) -> list[Frame]:
        frames = self._place_turn(turn) if turn.index is None else []
        return frames + self._follow(turn, frame)

    def on_outside(self, frame: Frame) -> list[Frame]:
        if ends_conversation(frame) and frame.stream_id in self._conversations:
            return [*self._settle([self._conversations.pop(frame.stream_id)]), frame]
        return [frame]

    def on_finish(self) -> list[Frame]:
        return self._settle(list(self._conversations.values()))

    def _follow(self, turn: _Turn, frame: Frame) -> list[Frame]:
        if turn.keep is None:
            self.hold(turn, frame)
        return [frame] if turn.keep else []

    def _place_turn(self, turn: _Turn) -> list[Frame]:
        """Give a turn its index, and release the turns, this one included, now decided."""
        conversation, frames = turn.conversation, []
        turn.index = conversation.count - 1
        undecided = conversation.undecided
        while undecided and self._decide(undecided[0]):
            frames += self._let_go(undecided.popleft())
        if self._decide(turn):
            return frames + self._let_go(turn)
        undecided.append(turn)
        return frames

    def _decide(self, turn: _Turn) -> bool:
        assert turn.index is not None
        turn.keep = self._fate(turn.index, turn.conversation.count)
        return turn.keep is not None

    def _let_go(self, turn: _Turn) -> list[Frame]:
        frames = self.release(turn)
        return frames if turn.keep else []

    def _settle(self, conversations: list[_Conversation]) -> list[Frame]:
        turns = [turn for conversation in conversations for turn in conversation.undecided]
        frames = []
        for turn in sorted(turns, key=lambda turn: turn.place):
            turn.keep = turn.index in range(turn.conversation.count)[self._start : self._end]
            frames += self._let_go(turn)
        return frames

    def _fate(self, index: int, count: int) -> bool | None:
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
) -> Stage:
    """A sliding window for live chat: widen each turn to hold the texts of the last `count` turns.

    The earlier texts go in, with fresh ids, before the turn's own first `Text`, so a model that
    reads one turn sees the recent conversation. The latest system `Text` is not counted and never
    slides out.
    """
    limits = check_limits(max_streams, max_held)
    return Stage(Sync("last_turns", name, partial(_Window, check_count("count", count), *limits)))


class _Past:
    __slots__ = ("system", "turns")

    def __init__(self) -> None:
        self.system = Held()
        self.turns: deque[Held] = deque()


class _Spoken(Held):
    """The texts of one turn, which have gone on already and are kept for later turns."""

    __slots__ = ("has_system",)

    def __init__(self) -> None:
        super().__init__()
        self.has_system = False


class _Window(TurnStep[_Spoken]):
    def __init__(self, count: int, max_streams: int, max_held: int) -> None:
        super().__init__(max_streams, max_held)
        self._count = count
        self._pasts: dict[str | None, _Past] = {}

    def new_turn(self, start: Frame) -> _Spoken:
        if start.stream_id not in self._pasts:
            check_streams(len(self._pasts), self.max_streams)
            self._pasts[start.stream_id] = _Past()
        return _Spoken()

    def on_body(self, turn: _Spoken, frame: Frame) -> list[Frame]:
        if not isinstance(frame, Text):
            return [frame]
        past = self._pasts[frame.stream_id]
        if frame.role == "system":
            if not turn.has_system:
                self.release(past.system)
            turn.has_system = True
            self.hold(past.system, frame)
            return [frame]
        earlier: list[Held] = []
        if not turn.frames:
            earlier = [*past.turns] if turn.has_system else [past.system, *past.turns]
        self.hold(turn, frame)
        return [*(replace(text, id=new_id()) for held in earlier for text in held.frames), frame]

    def on_end(self, turn: _Spoken, frame: Frame) -> list[Frame]:
        past = self._pasts[frame.stream_id]
        if turn.frames:
            past.turns.append(turn)
            if len(past.turns) == self._count:
                self.release(past.turns.popleft())
        return [frame]

    def on_outside(self, frame: Frame) -> list[Frame]:
        if ends_conversation(frame) and (past := self._pasts.pop(frame.stream_id, None)):
            for held in (past.system, *past.turns):
                self.release(held)
        return [frame]
