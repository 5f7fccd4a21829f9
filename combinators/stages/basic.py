"""Stages that never wait. Neighbours among them run as one chain of plain calls."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import FunctionType, UnionType
from typing import Any, ClassVar, overload

from msgspec.structs import force_setattr, replace

from frameweave.frames import Frame, Sender, WrongTypeError, new_id
from frameweave.frames.checks import check_count, check_plain_function
from frameweave.frames.errors import describe_error

from ..core.flow import A, B, In, Out, Passing, Results, Stage
from ..engine.inheritance import inherit_all
from ..engine.interruption import Interruption
from ..engine.specs import FinalFrames, FusedSpec, Result, StatelessSpec, StepState, name_of
from ..engine.worker import Ports, TaskSpec
from ..runtime.recent_keys import RecentKeys
from .branching import as_predicate


class _Transform(StatelessSpec):
    __slots__ = ()
    effect = "derive"


def transform(
    fn: Callable[[In], Results[Out]],
    *,
    name: str | None = None,
    dead_letter: Sender[In] | None = None,
) -> Stage[In, Out]:
    """Replace each data frame with what `fn` returns: a frame, a list of frames, or None.

    Control frames pass by themselves. A list is emitted frame by frame, as room appears. A data
    frame with no `stream_id` inherits that of the frame it replaces.

    If `fn` raises, the flow fails, unless there is a `dead_letter` channel for the frame, as in
    `map_async`. The stage may then have to wait, so it gets a task of its own.

    Raises `WrongTypeError` unless `fn` is a plain function, and `dead_letter` a sender or None.
    """
    check_plain_function("fn", fn, "use map_async() for a function that awaits")
    name = name or name_of(fn)
    if dead_letter is None:
        return Stage(_Transform("transform", name, fn))
    if not isinstance(dead_letter, Sender):
        raise WrongTypeError("dead_letter takes the sender of a channel()")
    run = partial(_transform_or_divert, fn, dead_letter)
    return Stage(TaskSpec("transform", name, run, writes_to=dead_letter))


async def _transform_or_divert(fn: Callable[[Any], Any], dead_letter: Sender, ports: Ports) -> None:
    async for frame in ports.inlet:
        try:
            result = frame if frame.is_control else fn(frame)
        except Exception as error:
            await dead_letter.send(frame.with_metadata(error=describe_error(error), attempts=1))
        else:
            await ports.feed(inherit_all(result, frame.stream_id))


class _Keep(StatelessSpec):
    __slots__ = ()
    code = "unwanted = not $call(frame)"
    effect = "filter"


@overload
def keep(predicate: type[Out], *, name: str | None = None) -> Stage[Frame, Out]: ...  # type: ignore[overload-overlap]
@overload
def keep(predicate: tuple[type[A], type[B]], *, name: str | None = None) -> Stage[Frame, A | B]: ...
@overload
def keep(predicate: tuple[type[Out], ...], *, name: str | None = None) -> Stage[Frame, Out]: ...
@overload
def keep(predicate: Callable[[In], object], *, name: str | None = None) -> Passing[In]: ...
@overload
def keep(predicate: UnionType, *, name: str | None = None) -> Stage[Frame, Any]: ...
def keep(predicate: Any, *, name: str | None = None) -> Stage:
    """Pass the data frames for which `predicate` is true, and all control frames.

    A frame class, or a tuple or union of them, keeps the frames of those types.

    Raises `WrongTypeError` for anything else but a plain function. If it raises, the flow fails.
    """
    instead = "use map_async() and return None to drop a frame"
    test: Callable[[Frame], object] = predicate
    if type(predicate) is FunctionType:
        check_plain_function("predicate", predicate, instead)
    # Any other class, such as `bool`, is a function like the rest.
    elif not isinstance(predicate, type) or issubclass(predicate, Frame):
        test = as_predicate("predicate", predicate, instead)
    return Stage(_Keep("keep", name or name_of(predicate), test))


class _Tap(StatelessSpec):
    __slots__ = ()
    code = "$call(frame)"
    effect = "edit"


def tap(fn: Callable[[In], object], *, name: str | None = None) -> Passing[In]:
    """Show each data frame to `fn`, and pass it on unchanged.

    Raises `WrongTypeError` unless `fn` is a plain function. If it raises, the flow fails.
    """
    check_plain_function("fn", fn, "use map_async() and return the frame")
    return Passing(_Tap("tap", name or name_of(fn), fn))


_ENDINGS = tuple(f"{n:02x}" for n in range(256))


class _StampStep(StepState):
    """Creating a UUID costs more than the rest of this step, so one serves a series of frames.

    Its last two digits, normally random, count up instead. A series ends with the task's time
    slice, so the time in an id is still right to the millisecond, and ids still sort by age.
    """

    # The copy is not shared yet, so changing it is safe, and is faster than `replace`.
    code = """
        fresh = next($step.ids, None) if $step.slice == chain.due else None
        frame = frame.__copy__()
        force_setattr(frame, "id", fresh or $step.new_series(chain.due))
    """
    effect = "edit"
    timed = False
    names: ClassVar = {"force_setattr": force_setattr}

    def __init__(self) -> None:
        self.ids: Iterator[str] = iter(())
        self.slice = 0.0

    def new_series(self, time_slice: float) -> str:
        self.ids, self.slice = map(new_id()[:-2].__add__, _ENDINGS), time_slice
        return next(self.ids)

    def control(self, frame: Frame) -> Result:
        return replace(frame, id=self.new_series(self.slice))


def stamp(*, name: str | None = None) -> Passing[Frame]:
    """Give each frame a fresh `id`. All else is kept, `call_id` too, so no call is broken."""
    return Passing(FusedSpec("stamp", name, _StampStep))


class DeduplicateById(StepState):
    """Drops frames whose `id` was seen recently."""

    # RecentKeys.add, inlined.
    code = """
        key = frame.id
        seen = $step.seen
        newer = seen.newer
        if key in newer:
            unwanted = True
        else:
            unwanted = key in seen.older
            newer.add(key)
            if len(newer) >= seen.window:
                seen.age()
    """
    effect = "filter"
    timed = False

    def __init__(self, window: int) -> None:
        self.seen = RecentKeys(window)
        self._controls = RecentKeys(window)

    def control(self, frame: Frame) -> Result:
        return frame if self._controls.add(frame.id) else None

    def interrupt(self, interruption: Interruption) -> None:
        # A marker that has passed may have a copy on a slower branch, which now has a new id.
        for old, new in interruption.renewed.items():
            if old in self.seen:
                self.seen.add(new)


class _DeduplicateByKey(DeduplicateById):
    code = DeduplicateById.code.replace("frame.id", "$call(frame)")
    timed = True

    def __init__(self, window: int, key: Callable[[Any], Hashable]) -> None:
        super().__init__(window)
        self.call = key  # type: ignore[method-assign, assignment]


@overload
def deduplicate(
    window: int = ..., key: None = None, *, name: str | None = None
) -> Passing[Frame]: ...
@overload
def deduplicate(
    window: int = ..., key: Callable[[In], Hashable] | None = None, *, name: str | None = None
) -> Passing[In]: ...
def deduplicate(
    window: int = 65_536, key: Callable[[In], Hashable] | None = None, *, name: str | None = None
) -> Passing[In]:
    """Drop frames whose key, by default their `id`, has been seen before.

    It remembers at least the last `window` distinct keys, and at most twice as many. Control
    frames are always compared by `id`.

    Raises `WrongTypeError` or `UsageError` for a bad argument.
    """
    check_count("window", window)
    if key is None:
        return Passing(FusedSpec("deduplicate", name, partial(DeduplicateById, window)))
    check_plain_function("key", key, "work the key out in an earlier map_async()")
    return Passing(FusedSpec("deduplicate", name, partial(_DeduplicateByKey, window, key)))


class _Take(StepState):
    timed = False

    def __init__(self, count: int) -> None:
        self._left = count

    def call(self, frame: Frame) -> Result:
        self._left -= 1
        return frame if self._left else FinalFrames([frame])


def take(count: int, *, name: str | None = None) -> Passing[Frame]:
    """Pass `count` data frames, then end, and stop whatever feeds only this stage.

    Raises `UsageError` if `count` is below 1.
    """
    return Passing(FusedSpec("take", name, partial(_Take, check_count("count", count))))
