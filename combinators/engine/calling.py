"""Awaits a user's function for one frame at a time, within reach of an interruption."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

import anyio

from frameweave.frames import End, Frame, Start, WrongTypeError
from frameweave.frames.waiting import current_task

from .inheritance import inherit_all
from .interruption import Interruption
from .worker import Ports

_TURNS_TRACKED = 10_000


@dataclass(slots=True)
class Turn:
    """A turn of the input, whose `End` has not been handled yet."""

    opened: bool | None = None
    """Whether the call for its `Start` opened a turn in the output. None until that returns."""


class Caller:
    """Makes the calls of one task, and records them for scans. Create it in that task.

    The callers of one stage share `turns`. With it, a call for an `End` can be cancelled, since
    the `End` that the output is owed is known. Other calls that an interruption cannot drop whole,
    as for a `Start` or a batch of several streams, run on, and their results are purged.
    """

    def __init__(
        self,
        ports: Ports,
        function: Callable[[Any], Awaitable[Any]],
        turns: dict[str | None, Turn],
        key: object,
    ) -> None:
        self._node, self._work, self._now = ports.node, ports.node.work, ports.tasks.now
        self._function = function
        self._turns = turns
        self._key = key
        self._task: Any = current_task()
        self._on_trio = ports.tasks.loop is None
        self._scope: anyio.CancelScope | None = None
        self._frame: Frame | None = None
        self._turn: Turn | None = None
        self._plain: type[Frame] | None = None  # The last class of input that marks no turn.
        self._interruptions: dict[str | None, Interruption] = {}
        # What a cancelled call gives in place of its result.
        self._instead: Sequence[Frame] | None = None

    async def call(self, frame: Frame) -> Sequence[Any]:
        """Return the frames that the function makes of a data frame."""
        work, result, turn = self._work, None, None
        if type(frame) is not self._plain:
            turn = self._turn_of(frame)
        self._frame, self._turn = frame, turn
        work[self._key] = self._now()
        try:
            if self._on_trio:
                with anyio.CancelScope() as self._scope:
                    result = await awaitable(self._function(frame))
            else:
                pending = self._function(frame)
                result = await (pending if type(pending) is CoroutineType else awaitable(pending))
        except BaseException as error:
            ours = self._instead is not None and isinstance(error, asyncio.CancelledError)
            if self._on_trio or not ours or self._task.cancelling() > 1:
                self._settle()
                raise
        finally:
            self._frame = None
            self._node.record(self._now() - work.pop(self._key))
        if turn is not None or self._interruptions:
            return self._what_is_left(frame, turn, result)
        if type(result) is self._plain and result.stream_id == frame.stream_id:
            return (result,)
        return inherit_all(result, frame.stream_id)

    def interrupt(self, interruption: Interruption) -> None:
        """Cancel the call in flight, or have its result purged, unless it is the one that asks."""
        frame, turn = self._frame, self._turn
        if frame is None or self._task is current_task() or not interruption.touches(frame):
            return
        self._interruptions[interruption.stream_id] = interruption
        if interruption.drops(frame):
            self._cancel(())
        elif isinstance(frame, End) and turn is not None and turn.opened is not None:
            self._cancel((frame,) if turn.opened else ())

    def _cancel(self, instead: Sequence[Frame]) -> None:
        if self._instead is not None:
            return  # A second cancel would cut its clean-up short.
        self._instead = instead
        if self._scope is not None:
            self._scope.cancel()
        else:
            # Not an anyio scope, which would also cancel each `await` in the user's `finally`.
            self._task.cancel("its stream was interrupted")

    def _settle(self) -> tuple[Sequence[Frame] | None, list[Interruption]]:
        """Take over what interruptions have left for the call that has just ended."""
        instead, self._instead = self._instead, None
        if instead is not None and not self._on_trio:
            self._task.uncancel()
        interruptions = list(self._interruptions.values())
        self._interruptions.clear()
        return instead, interruptions

    def _what_is_left(self, frame: Frame, turn: Turn | None, result: Any) -> Sequence[Any]:
        """The results of a call that was for a turn's marker, or was interrupted."""
        instead, interruptions = self._settle()
        frames = inherit_all(result, frame.stream_id) if instead is None else instead
        if turn is not None and isinstance(frame, Start):
            turn.opened = _leaves_a_turn_open(frames, frame.stream_id)
        for interruption in interruptions:
            frames = interruption.survivors(frames)
        return frames

    def _turn_of(self, frame: Frame) -> Turn | None:
        if isinstance(frame, End):
            return self._turns.pop(frame.stream_id, None)
        if not isinstance(frame, Start):
            self._plain = type(frame)
        elif len(self._turns) < _TURNS_TRACKED:
            turn = self._turns[frame.stream_id] = Turn()
            return turn
        return None


def awaitable(value: Awaitable[Any]) -> Awaitable[Any]:
    """Return what a user's function returned. Raises `WrongTypeError` if it cannot be awaited."""
    if not hasattr(value, "__await__"):
        raise WrongTypeError(
            f"map_async() got {type(value).__name__} from its function, which cannot be awaited: "
            "make it `async def`, or use transform()"
        )
    return value


def _leaves_a_turn_open(frames: Sequence[Any], stream_id: str | None) -> bool:
    markers = [f for f in frames if isinstance(f, Start | End) and f.stream_id == stream_id]
    return bool(markers) and isinstance(markers[-1], Start)
