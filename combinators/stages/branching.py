"""Splitting one flow into several, and joining several into one."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import UnionType
from typing import Any, TypeAlias, TypedDict, Unpack, overload

from frameweave.frames import Frame, UsageError, WrongTypeError
from frameweave.frames.buffer import CAPACITY, OVERFLOWS, Overflow, check_max_bytes
from frameweave.frames.checks import check_choice, check_count, check_plain_function

from ..conversation.turns import MAX_HELD, MAX_STREAMS, WholeTurns, check_limits
from ..core.flow import A, B, C, Flow, In, Out, Passing, outlet_of
from ..engine.specs import ForkSpec, JoinSpec, Outlet, Site

Condition: TypeAlias = type[Frame] | tuple[type[Frame], ...] | UnionType | Callable[[In], object]


def tee(
    flow: Flow[In],
    n: int = 2,
    *,
    capacity: int | Sequence[int] = CAPACITY,
    overflow: Overflow | Sequence[Overflow] = "block",
    name: str | None = None,
    max_bytes: int | Sequence[int | None] | None = None,
) -> tuple[Flow[In], ...]:
    """Split a flow into `n` branches that each get every frame.

    Each branch has its own buffer, and the source waits only when one is full. A branch that is
    closed or fails is detached; when all are, the source is closed.

    Args:
        capacity: frames in each buffer: one value, or one for each branch.
        overflow: what a full buffer does, likewise. `"block"` makes the source wait,
            `"drop_oldest"` and `"drop_newest"` drop a data frame and count it, and `"fail"` ends
            that branch with `BufferOverflowError`. With only control frames to drop, the source
            waits.
        max_bytes: the most that the contents of each buffer's frames may add up to, likewise.
            A frame that is larger by itself passes alone. A frame's size is that of the text (as
            UTF-8), bytes, arrays and numbers in its fields and metadata, without its ids or
            Python's overhead.

    Raises:
        WrongTypeError, UsageError: an argument has the wrong type, or is out of range.
    """
    outlet = outlet_of("tee()", flow)
    buffers = _buffers(check_count("n", n), capacity, overflow, max_bytes)
    return _branches(outlet, ForkSpec("tee", name, buffers))


class _RouteOptions(TypedDict, total=False):
    """The keyword arguments of `route`, for its overloads."""

    capacity: int | Sequence[int]
    overflow: Overflow | Sequence[Overflow]
    name: str | None
    max_bytes: int | Sequence[int | None] | None


@overload
def route(
    flow: Flow[In], a: type[A], /, **options: Unpack[_RouteOptions]
) -> tuple[Flow[A], Flow[In]]: ...
@overload
def route(
    flow: Flow[In], a: type[A], b: type[B], /, **options: Unpack[_RouteOptions]
) -> tuple[Flow[A], Flow[B], Flow[In]]: ...
@overload
def route(
    flow: Flow[In], a: type[A], b: Condition[In], /, **options: Unpack[_RouteOptions]
) -> tuple[Flow[A], Flow[In], Flow[In]]: ...
@overload
def route(
    flow: Flow[In], a: Condition[In], b: type[B], /, **options: Unpack[_RouteOptions]
) -> tuple[Flow[In], Flow[B], Flow[In]]: ...
@overload
def route(
    flow: Flow[In], a: type[A], b: type[B], c: type[C], /, **options: Unpack[_RouteOptions]
) -> tuple[Flow[A], Flow[B], Flow[C], Flow[In]]: ...
@overload
def route(
    flow: Flow[In], *conditions: Condition[In], **options: Unpack[_RouteOptions]
) -> tuple[Flow[In], ...]: ...
def route(
    flow: Flow,
    *conditions: Condition,
    capacity: int | Sequence[int] = CAPACITY,
    overflow: Overflow | Sequence[Overflow] = "block",
    name: str | None = None,
    max_bytes: int | Sequence[int | None] | None = None,
) -> tuple[Flow, ...]:
    """Split a flow into one branch for each condition, and a last one for the rest.

    A condition is a frame class, a union of them, or a predicate. A data frame takes the first
    branch whose condition it meets, and control frames take all. Buffers are as in `tee`.

    Raises `WrongTypeError` or `UsageError` for a bad argument.
    """
    outlet = outlet_of("route()", flow)
    if not conditions:
        raise UsageError("route() needs at least one condition: a frame class or a predicate")
    tests = [as_predicate("a condition", condition) for condition in conditions]

    def choose(frame: Frame) -> int:
        for branch, test in enumerate(tests):
            if test(frame):
                return branch
        return len(tests)

    buffers = _buffers(len(tests) + 1, capacity, overflow, max_bytes)
    return _branches(outlet, ForkSpec("route", name, buffers, choose))


def buffer(
    capacity: int = CAPACITY,
    *,
    overflow: Overflow = "block",
    name: str | None = None,
    max_bytes: int | None = None,
) -> Passing[Frame]:
    """Put a buffer of your own size and policy here. The stages after it get their own task.

    `overflow` and `max_bytes` are as in `tee`.

    Raises `WrongTypeError` or `UsageError` for a bad argument.
    """
    return Passing(ForkSpec("buffer", name, _buffers(1, capacity, overflow, max_bytes)))


def join(
    flows: Iterable[Flow[Out]],
    *,
    whole_turns: bool = False,
    max_streams: int = MAX_STREAMS,
    max_held: int = MAX_HELD,
    name: str | None = None,
) -> Flow[Out]:
    """Merge flows. Order is kept within each, and inputs that are ready take turns.

    It ends when all have ended, and fails when one fails. With `whole_turns`, each turn is held
    until its `End` and then goes on in one piece; the two limits then hold for each input.

    When a node fails, the join first gives all that its inputs below that node still hold.

    A control frame takes every branch of a tee, so a join of those gives a copy from each, the
    first perhaps ahead of data in a slower branch. A duplex obeys only an `Abort`'s first copy.

    Raises `WrongTypeError` unless `flows` is an iterable of flows, and `UsageError` if it is empty.
    """
    if not isinstance(flows, Iterable):
        raise WrongTypeError(f"join() takes a list of flows, not {type(flows).__name__}")
    inputs = tuple(outlet_of("join()", flow) for flow in flows)
    if not inputs:
        raise UsageError("join() needs at least one flow, and the list is empty")
    gather = partial(WholeTurns, *check_limits(max_streams, max_held)) if whole_turns else None
    held = max_held * len(inputs) if whole_turns else 0
    return Flow(Site(JoinSpec(name, gather).holding(held + 1), joined=inputs))


def as_predicate(
    name: str, condition: Any, instead: str = "decide in an earlier map_async(), and mark the frame"
) -> Callable[[Frame], object]:
    """Turn a `Condition` into a function of a frame, or raise a `WrongTypeError` naming `name`."""
    if isinstance(condition, (type, tuple, UnionType)):
        kinds = condition if isinstance(condition, tuple) else getattr(condition, "__args__", None)
        for kind in kinds or (condition,):
            if not (isinstance(kind, type) and issubclass(kind, Frame)):
                raise WrongTypeError(f"{name} must name frame classes, not {kind!r}")
        return lambda frame: isinstance(frame, condition)
    check_plain_function(name, condition, instead)
    predicate: Callable[[Frame], object] = condition
    return predicate


def _branches(outlet: Outlet, fork: ForkSpec) -> tuple[Flow, ...]:
    site = Site(fork, *outlet)
    return tuple(Flow(site, branch) for branch in range(len(fork.buffers)))


def _buffers(
    count: int, capacity: Any, overflow: Any, max_bytes: Any
) -> list[tuple[int, Overflow, int | None]]:
    sizes = [check_count("capacity", size) for size in _each("capacity", capacity, count)]
    policies = _each("overflow", overflow, count)
    for policy in policies:
        check_choice("overflow", policy, OVERFLOWS)
    limits = map(check_max_bytes, _each("max_bytes", max_bytes, count))
    return list(zip(sizes, policies, limits, strict=True))


def _each(name: str, value: Any, count: int) -> Sequence[Any]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [value] * count
    if len(value) != count:
        raise UsageError(f"{name} has {len(value)} values for {count} branches: give 1 or {count}")
    return value
