"""`accumulate`: a running result for each stream."""

from collections import OrderedDict
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, overload

from frameweave.frames import Frame, Value, WrongTypeError
from frameweave.frames.checks import check_count, check_plain_function, check_seconds

from ..conversation.turns import MAX_STREAMS, check_streams, ends_conversation
from ..core.flow import In, Out, Stage, V
from ..engine.interruption import Interruption
from ..engine.specs import FusedSpec, StepState, name_of
from ..runtime.tasks import Tasks


@overload
def accumulate(
    fn: Callable[[Out, In], Out],
    initial: Out,
    *,
    idle: float | None = None,
    max_streams: int = MAX_STREAMS,
    name: str | None = None,
) -> Stage[In, Out]: ...
@overload
def accumulate(
    fn: Callable[[V, In], V],
    initial: V,
    *,
    idle: float | None = None,
    max_streams: int = MAX_STREAMS,
    name: str | None = None,
) -> Stage[In, Value[V]]: ...
def accumulate(
    fn: Callable[[Any, Any], Any],
    initial: Any,
    *,
    idle: float | None = None,
    max_streams: int = MAX_STREAMS,
    name: str | None = None,
) -> Stage:
    """Replace each data frame with its stream's running result, `fn(result, frame)`.

    Each stream starts from its own deep copy of `initial`. A result that is not a frame is emitted
    in a `Value`. Results are not copied, so return a new one instead of changing the last.

    A stream's result is forgotten after `idle` seconds without a frame, and at its
    `Meta("type", "conversation-end")`, which passes on as it is.

    Raises:
        WrongTypeError, UsageError: an argument has the wrong type, or is out of range.
        ProtocolError: from the flow, if more than `max_streams` results would be kept.
    """
    check_plain_function("fn", fn, "await in an earlier map_async()")
    check_count("max_streams", max_streams)
    if idle is not None:
        check_seconds("idle", idle)
    try:
        initial = deepcopy(initial)
    except TypeError as error:
        raise WrongTypeError(f"initial must be a value that can be copied: {error}") from error
    make = partial(_Accumulate, fn, initial, idle, max_streams)
    return Stage(FusedSpec("accumulate", name or name_of(fn), make).holding(max_streams))


class _Accumulate(StepState):
    effect = "derive"

    def __init__(
        self, fn: Callable[[Any, Any], Any], initial: Any, idle: float | None, max_streams: int
    ) -> None:
        self._fn = fn
        self._initial = initial
        self._idle = idle
        self._max_streams = max_streams
        self._results: dict[str | None, Any] = {}
        self._last_seen: OrderedDict[str | None, float] = OrderedDict()
        self._now = Tasks().now

    def call(self, frame: Frame) -> Frame:
        results, stream_id = self._results, frame.stream_id
        if ends_conversation(frame):
            self._forget(stream_id)
            return frame
        if self._idle is not None:
            self._forget_idle(stream_id, self._idle)
        if stream_id not in results:
            check_streams(len(results), self._max_streams)
            results[stream_id] = deepcopy(self._initial)
        result = results[stream_id] = self._fn(results[stream_id], frame)
        return result if isinstance(result, Frame) else Value(result, stream_id=stream_id)

    def interrupt(self, interruption: Interruption) -> None:
        self._forget(interruption.stream_id)

    def _forget(self, stream_id: str | None) -> None:
        self._results.pop(stream_id, None)
        self._last_seen.pop(stream_id, None)

    def _forget_idle(self, active: str | None, idle: float) -> None:
        """Done as frames come, so that the stage needs no timer and can be fused."""
        seen, now = self._last_seen, self._now()
        while seen and seen[oldest := next(iter(seen))] + idle <= now:
            self._forget(oldest)
        seen[active] = now
        seen.move_to_end(active)
