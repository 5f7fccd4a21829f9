"""Stages that mark or rewrite each turn of a conversation."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from frameweave.frames import Frame, Meta, Param, Text, UsageError, WrongTypeError, new_id

from ..core.flow import Passing
from ..engine.specs import FusedSpec
from .slicing import check_range
from .turns import MAX_HELD, MAX_STREAMS, Held, TurnStep, check_limits

SYSTEM_PROMPT_UPDATE = "system-prompt-update"

_BUMPER_PROMPT = (
    "Step back from the conversation below instead of continuing it. Work out what the user is "
    "trying to achieve, what has been settled, and how the assistant could serve them better. "
    "Then write a short system prompt for the rest of the conversation, and nothing else."
)


def mark_system_prompt(
    *, max_streams: int = MAX_STREAMS, max_held: int = MAX_HELD, name: str | None = None
) -> Passing[Frame, Meta]:
    """Put `Meta("type", "system-prompt-update")` after the `Start` of each system turn.

    That is a turn whose only `Text` has the role `"system"`. Other turns are sent on as soon as
    they are known not to match.

    Raises `UsageError` for a limit below 1. The flow fails with `ProtocolError` on an unmatched
    `Start` or `End`, or when a limit is exceeded.
    """
    limits = check_limits(max_streams, max_held)
    return Passing(
        FusedSpec("mark_system_prompt", name, partial(_MarkSystem, *limits)).holding(max_held)
    )


class _SystemTurnCandidate(Held):
    __slots__ = ("ruled_out", "texts")

    def __init__(self) -> None:
        super().__init__()
        self.texts = 0
        self.ruled_out = False


class _MarkSystem(TurnStep[_SystemTurnCandidate]):
    def new_turn(self, start: Frame) -> _SystemTurnCandidate:
        return _SystemTurnCandidate()

    def on_body(self, turn: _SystemTurnCandidate, frame: Frame) -> list[Frame]:
        if isinstance(frame, Text):
            turn.texts += 1
            turn.ruled_out |= turn.texts > 1 or frame.role != "system"
        if turn.ruled_out:
            return [*self.release(turn), frame]
        return super().on_body(turn, frame)

    def on_end(self, turn: _SystemTurnCandidate, frame: Frame) -> list[Frame]:
        frames = super().on_end(turn, frame)
        if turn.texts and not turn.ruled_out:
            frames.insert(1, Meta("type", SYSTEM_PROMPT_UPDATE, stream_id=frame.stream_id))
        return frames

    def on_interrupt(self, stream_id: str | None) -> None:
        if stream_id in self.turns.open:
            self.turns.open[stream_id].texts = 0

    def flush_on_error(self) -> list[Frame]:
        frames = [frame for turn in self.turns.open.values() for frame in self.release(turn)]
        return frames + self._freed_controls()


def replace_dialog_meta(
    start: int,
    end: int | None = None,
    *,
    tags: Iterable[str] = ("TEXT",),
    roles: Iterable[str] = ("user", "assistant"),
    max_streams: int = MAX_STREAMS,
    name: str | None = None,
) -> Passing[Frame, Meta]:
    """Put a `Meta` with the key `"replace"` after each `Start`.

    It tells a `History` that the turn takes the place of `[start:end]` of the messages that have
    one of these frame types and roles. Its value is a dict of `start`, `end`, `tags` and `roles`.

    Raises `WrongTypeError` unless the indexes are integers and `tags` and `roles` are lists of
    strings. The flow fails with `ProtocolError` on an unmatched `Start` or `End`, or when more than
    `max_streams` turns are open.
    """
    check_range(start, end)
    arguments = start, end, _strings("tags", tags), _strings("roles", roles)
    limits = check_limits(max_streams, MAX_HELD)
    return Passing(
        FusedSpec("replace_dialog_meta", name, partial(_MarkReplace, arguments, *limits))
    )


def _strings(name: str, values: Iterable[str]) -> tuple[str, ...]:
    strings = tuple(values)
    if isinstance(values, str) or not all(isinstance(value, str) for value in strings):
        raise WrongTypeError(f"{name} must be a list of strings, not {values!r}")
    return strings


_ReplaceArgs = tuple[int, int | None, tuple[str, ...], tuple[str, ...]]


class _MarkReplace(TurnStep[Held]):
    def __init__(self, arguments: _ReplaceArgs, max_streams: int, max_held: int) -> None:
        super().__init__(max_streams, max_held)
        self._arguments = arguments

    def on_start(self, turn: Held, frame: Frame) -> list[Frame]:
        start, end, tags, roles = self._arguments
        value = {"start": start, "end": end, "tags": list(tags), "roles": list(roles)}
        return [frame, Meta("replace", value, stream_id=frame.stream_id)]

    def on_body(self, turn: Held, frame: Frame) -> list[Frame]:
        return [frame]


def bumper(
    prompt: str | None = None,
    *,
    max_streams: int = MAX_STREAMS,
    max_held: int = MAX_HELD,
    name: str | None = None,
) -> Passing[Frame, Text | Meta | Param]:
    """Turn each turn into a request that a model reflect on it and write a new system prompt.

    At each `End` it gives `Start`, the turn's `Param` frames, `prompt` as a system `Text`, the
    user's and assistant's texts, and `End`, all with fresh ids. A `Text` with no role is the
    user's. Other data frames are dropped.

    Raises `UsageError` for a blank prompt or a limit below 1. The flow fails with `ProtocolError`
    on an unmatched `Start` or `End`, or when a limit is exceeded.
    """
    if prompt is not None and not (isinstance(prompt, str) and prompt.strip()):
        raise UsageError("prompt must be some text, or None for the stock one")
    limits = check_limits(max_streams, max_held)
    return Passing(
        FusedSpec("bumper", name, partial(_Bumper, prompt or _BUMPER_PROMPT, *limits)).holding(
            max_held
        )
    )


class _Bumper(TurnStep[Held]):
    def __init__(self, prompt: str, max_streams: int, max_held: int) -> None:
        super().__init__(max_streams, max_held)
        self._prompt = prompt

    def on_start(self, turn: Held, frame: Frame) -> list[Frame]:
        return super().on_body(turn, frame)

    def on_body(self, turn: Held, frame: Frame) -> list[Frame]:
        is_dialog = isinstance(frame, Text) and (frame.role or "user") in ("user", "assistant")
        if is_dialog or isinstance(frame, Param):
            self.hold(turn, frame)
        return []

    def on_end(self, turn: Held, frame: Frame) -> list[Frame]:
        start, *body = self.release(turn)
        params = [held for held in body if isinstance(held, Param)]
        texts = [held for held in body if isinstance(held, Text)]
        prompt = Text(self._prompt, "system", stream_id=frame.stream_id)
        return [replace(each, id=new_id()) for each in (start, *params, prompt, *texts, frame)]

    def on_outside(self, frame: Frame) -> list[Frame]:
        return []
