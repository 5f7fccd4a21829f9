"""The stage that turns a conversation into model calls."""

from collections.abc import Iterable, MutableMapping
from functools import partial

from frameweave.combinators import History, Stage
from frameweave.combinators.conversation.turns import (
    MAX_HELD,
    MAX_STREAMS,
    Held,
    TurnStep,
    check_limits,
    check_streams,
    ends_conversation,
)
from frameweave.combinators.engine.specs import FusedSpec
from frameweave.frames import (
    Frame,
    Media,
    Message,
    Meta,
    ModelCall,
    Param,
    Start,
    Step,
    Text,
    ToolSpec,
    WrongTypeError,
)

Histories = MutableMapping[str | None, History]

# Servers go on writing a last message of the assistant's, or refuse it. An instruction about a
# finished exchange, such as the bumper's, needs the user to have the last word.
_CLOSING = Message("user", "Now do what the system message asks.")


class _ModelCalls(TurnStep[Held]):
    def __init__(
        self,
        history: History | Histories | None,
        tools: tuple[ToolSpec, ...],
        max_streams: int,
        max_held: int,
    ) -> None:
        super().__init__(max_streams, max_held)
        self._history = history
        self._tools = tools

    def new_turn(self, start: Frame) -> Held:
        return Held()

    def on_body(self, turn: Held, frame: Frame) -> list[Frame]:
        if isinstance(frame, Start | Text | Media | Step | Param | Meta):
            self.hold(turn, frame)
            return []
        return [frame]

    def on_end(self, turn: Held, frame: Frame) -> list[Frame]:
        return self._call([*self.release(turn), frame])

    def on_outside(self, frame: Frame) -> list[Frame]:
        if isinstance(frame, Text | Media):
            return self._call([frame])
        if ends_conversation(frame) and isinstance(self._history, MutableMapping):
            self._history.pop(frame.stream_id, None)
        return [frame]

    def _call(self, frames: list[Frame]) -> list[Frame]:
        first = frames[0]
        history = self._history_of(first.stream_id)
        for frame in frames:
            history.apply(frame)
        if not any(isinstance(frame, Media) or _is_from(frame, "user") for frame in frames):
            return []
        params = {frame.key: frame.value for frame in frames if isinstance(frame, Param)}
        messages = history.messages
        if messages[-1].role == "assistant" and any(_is_from(frame, "system") for frame in frames):
            messages += (_CLOSING,)
        return [
            ModelCall(
                messages, self._tools, params, stream_id=first.stream_id, metadata=first.metadata
            )
        ]

    def _history_of(self, stream_id: str | None) -> History:
        kept = self._history
        if kept is None:
            return History(limit=self._max_held)
        if isinstance(kept, History):
            return kept
        if stream_id not in kept:
            check_streams(len(kept), self.max_streams)
            kept[stream_id] = History()
        return kept[stream_id]


def _is_from(frame: Frame, role: str) -> bool:
    return isinstance(frame, Text) and (frame.role or "user") == role


def model_calls(
    *,
    history: History | Histories | None = None,
    tools: Iterable[ToolSpec] = (),
    max_streams: int = MAX_STREAMS,
    max_held: int = MAX_HELD,
    name: str | None = None,
) -> Stage:
    """Replace each turn in which the user speaks with one `ModelCall`, for a model or an agent.

    Its `Text` frames become messages, its `Param`s settings, and its `Start`'s metadata the
    call's. Its `Media` join the user's last message. A `Text` or `Media` outside a turn is a turn
    by itself. Other turns only add to the history, and frames that are no part of a conversation
    pass. If a turn has a system prompt and ends with the assistant's words, as the bumper's can, a
    closing line asks the model to act on that prompt.

    A call is made as soon as its turn ends, with the replies that have come by then. To interrupt
    the answer to an earlier turn, send `Abort(stream_id=...)` first.

    Args:
        history: where earlier turns are kept: a `History`, or a dict that gets one for each
            `stream_id`. Apply the replies to it too. Without it, each turn stands alone.
        tools: offered to the model with every call. An `Agent` brings its own.

    Raises:
        WrongTypeError: `history` or `tools` is of the wrong type.
        ProtocolError: while running, for a malformed turn or past `max_streams` or `max_held`.
    """
    if not (history is None or isinstance(history, History | MutableMapping)):
        raise WrongTypeError(f"history must be a History or a dict, not {type(history).__name__}")
    specs = tuple(tools)
    if not all(isinstance(spec, ToolSpec) for spec in specs):
        raise WrongTypeError("tools takes specs, such as router.describe().tools")
    make = partial(_ModelCalls, history, specs, *check_limits(max_streams, max_held))
    return Stage(FusedSpec("model_calls", name, make))
