"""Flows and stages: descriptions that are joined with `|`, and run later."""

from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncContextDecorator
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Never, Protocol, TypeAlias, overload

from typing_extensions import TypeVar

from frameweave.frames import (
    Batch,
    Control,
    Frame,
    Interim,
    Reply,
    Request,
    UsageError,
    Window,
    WrongTypeError,
)
from frameweave.frames.checks import check_plain_function, describe_type

from ..engine.generators import is_aiostream_operator, run_generator
from ..engine.specs import NodeSpec, Outlet, Site, SourceSpec, name_of, source_kind
from ..engine.worker import TaskSpec
from ..runtime.tasks import GRACE
from .connection import Connection
from .runner import Output, RunningGraph, read_all

V = TypeVar("V")
R = TypeVar("R", bound=Reply[Any])
# pyright gives a lambda to the right of `|` the bound of its argument, so `Frame` would not do.
In = TypeVar("In", bound=Any, default=Any)
# mypy falls back on the default when a result is no frame, so `Any` would hide that mistake.
Out = TypeVar("Out", bound=Frame, default=Never)
# These default to Any, so that a bare `Flow` or `Stage` goes with every other.
A = TypeVar("A", bound=Frame, default=Any)
B = TypeVar("B", bound=Frame, default=Any)
C = TypeVar("C", bound=Frame, default=Any)
T_co = TypeVar("T_co", bound=Frame, covariant=True, default=Any)
T_contra = TypeVar("T_contra", bound=Frame, contravariant=True, default=Any)
Added_co = TypeVar("Added_co", bound=Frame, covariant=True, default=Never)

Items: TypeAlias = Iterable[V] | AsyncIterable[V]
Results: TypeAlias = Out | Control | Sequence[Out | Control] | None
"""What a user's function may return in place of one frame."""


class FixedStage(Protocol[T_contra, T_co]):
    """To a type checker, a stage that gives one type of frame in any flow.

    Were `|` to take any `Stage`, two of its overloads would match a `Passing`. mypy then gives Any.
    """

    def _gives(self, frame: T_contra, /) -> T_co: ...


class Stage(Generic[T_contra, T_co]):
    """Something that frames pass through. It holds no state, so many flows may share one.

    `Stage[In, Out]` takes data frames of the type `In`, and gives those of the type `Out`.
    """

    def __init__(self, *specs: NodeSpec) -> None:
        self._node_specs = specs

    if TYPE_CHECKING:

        def _gives(self, frame: T_contra, /) -> T_co: ...

    @overload
    def __or__(self, stage: "Passing[T_co, Out]", /) -> "Stage[T_contra, T_co | Out]": ...
    @overload
    def __or__(self, stage: "Batching[T_co]", /) -> "Stage[T_contra, Batch[T_co]]": ...
    @overload
    def __or__(self, stage: "Windowing[T_co]", /) -> "Stage[T_contra, Window[T_co]]": ...
    @overload
    def __or__(
        self: "Stage[In, Request[R]]", stage: "Answering", /
    ) -> "Stage[In, R | Interim]": ...
    @overload
    def __or__(self, stage: "Answering", /) -> "Stage[T_contra, Any]": ...
    @overload
    def __or__(self, stage: FixedStage[T_co, Out], /) -> "Stage[T_contra, Out]": ...
    def __or__(self, stage: Any, /) -> "Stage":
        return Stage(*self._node_specs, *specs_of(stage))

    def __repr__(self) -> str:
        kind = "Stage" if type(self).__module__ == __name__ else type(self).__name__
        return f"<{kind} {' | '.join(spec.name for spec in self._node_specs)}>"


# What some stages give depends on the flow that they are put in, which `Stage[In, Out]` cannot say.
# These subclasses add no behaviour: each selects an overload of `|`.


class _Adapting(Stage[T_contra, T_co]):
    _gives: None  # type: ignore[assignment]


class Passing(_Adapting[T_contra, Any], Generic[T_contra, Added_co]):
    """A stage that gives frames of whatever type it gets, and perhaps some of the type `Added`."""

    if TYPE_CHECKING:

        @overload
        def __or__(
            self, stage: "Passing[T_contra, Out]", /
        ) -> "Passing[T_contra, Added_co | Out]": ...
        @overload
        def __or__(self, stage: "Passing[In, Out]", /) -> "Passing[In, Added_co | Out]": ...
        @overload
        def __or__(self, stage: "Batching[Frame]", /) -> "Batching[T_contra]": ...
        @overload
        def __or__(self, stage: "Windowing[T_contra]", /) -> "Windowing[T_contra]": ...
        @overload
        def __or__(self, stage: "Windowing[In]", /) -> "Windowing[In]": ...
        @overload
        def __or__(self, stage: "Answering", /) -> "Answering": ...
        @overload
        def __or__(self, stage: FixedStage[T_contra, Out], /) -> Stage[T_contra, Out]: ...
        @overload
        def __or__(self, stage: FixedStage[In, Out], /) -> Stage[In, Out]: ...
        def __or__(self, stage: Any, /) -> Stage: ...


class Batching(_Adapting[T_contra, Batch[Any]]):
    """A stage that gives a `Batch` of whatever type it gets."""


class Windowing(_Adapting[T_contra, Window[Any]]):
    """A stage that gives a `Window` of whatever type it gets."""


class Answering(_Adapting[Frame, Any]):
    """A stage that gives each request's reply and interim frames, and passes other frames on."""


class Flow(Generic[T_co]):
    """A description of a stream of frames. Nothing runs until it is streamed or collected.

    `Flow[T]` has data frames of the type `T`, and a bare `Flow` goes with any. Control frames may
    come out of any flow.
    """

    __slots__ = ("_outlet",)

    def __init__(self, site: Site, branch: int = 0) -> None:
        self._outlet = site, branch

    @overload
    def pipe(self, stage: Passing[T_co, Out], /) -> "Flow[T_co | Out]": ...
    @overload
    def pipe(self, stage: Batching[T_co], /) -> "Flow[Batch[T_co]]": ...
    @overload
    def pipe(self, stage: Windowing[T_co], /) -> "Flow[Window[T_co]]": ...
    @overload
    def pipe(self: "Flow[Request[R]]", stage: Answering, /) -> "Flow[R | Interim]": ...
    @overload
    def pipe(self, stage: Answering, /) -> "Flow[T_co | Reply[Any] | Interim]": ...
    @overload
    def pipe(self, stage: FixedStage[T_co, Out], /) -> "Flow[Out]": ...
    @overload
    def pipe(self) -> "Flow[T_co]": ...
    @overload
    def pipe(self, first: Stage[T_co], second: Stage, /, *more: Stage) -> "Flow": ...
    def pipe(self, *stages: Any) -> "Flow":
        """Return a new flow that continues through these stages. `flow | stage` is the same.

        Raises `WrongTypeError` for anything but a stage or an aiostream pipe operator.
        """
        flow: Flow = self
        for stage in stages:
            flow |= stage
        return flow

    @overload
    def __or__(self, stage: Passing[T_co, Out], /) -> "Flow[T_co | Out]": ...
    @overload
    def __or__(self, stage: Batching[T_co], /) -> "Flow[Batch[T_co]]": ...
    @overload
    def __or__(self, stage: Windowing[T_co], /) -> "Flow[Window[T_co]]": ...
    @overload
    def __or__(self: "Flow[Request[R]]", stage: Answering, /) -> "Flow[R | Interim]": ...
    @overload
    def __or__(self, stage: Answering, /) -> "Flow[T_co | Reply[Any] | Interim]": ...
    @overload
    def __or__(self, stage: FixedStage[T_co, Out], /) -> "Flow[Out]": ...
    def __or__(self, stage: Any, /) -> "Flow":
        site, branch = self._outlet
        for spec in stage._node_specs if isinstance(stage, Stage) else specs_of(stage):
            site, branch = Site(spec, site, branch), 0
        return Flow(site, branch)

    def stream(
        self, *, name: str | None = None, grace: float = GRACE
    ) -> AbstractAsyncContextManager[Output[T_co]]:
        """Run the flow for the length of an `async with` block, which owns every task.

        Args:
            name: what scans call the reader.
            grace: seconds that user code gets to clean up when the block is left.

        Raises:
            UsageError: on entering the block, if a branch is unread or read twice, or a one-shot
                source has been used. No task has started by then.
        """
        return RunningGraph((self._outlet,), name, grace, next)

    async def collect(self) -> list[T_co]:
        """Run the flow to its end, and return every frame that came out.

        Raises the error that stopped the flow, if any, and what `stream` raises.
        """
        async with self.stream() as out:
            return await read_all(out)

    async def consume(self) -> None:
        """Run the flow to its end, and keep nothing. Raises what `collect` raises."""
        async with self.stream() as out:
            async for _ in out:
                pass

    def __repr__(self) -> str:
        return f"<Flow ending in {self._outlet[0].spec.name}>"


@overload
def source(
    frames: Items[Out | Control] | Callable[[], Items[Out | Control]],
    *,
    name: str | None = None,
    parse: None = None,
) -> Flow[Out]: ...
@overload
def source(
    frames: Items[V] | Callable[[], Items[V]],
    *,
    name: str | None = None,
    parse: Callable[[V], Results[Out]],
) -> Flow[Out]: ...
def source(
    frames: Any, *, name: str | None = None, parse: Callable[[Any], Any] | None = None
) -> Flow:
    """A flow of the frames in an iterable, an async iterable or an anyio receive stream.

    The flow closes it when it stops. A generator or a stream can be run only once; pass the
    function that makes one to get a flow that can be run again. To read one call on an open
    connection, pass the `frames` of `async with conn.stream(request) as frames`.

    With `parse`, the items may be any values, such as a file's lines. It makes each into a frame, a
    list of frames, or None to skip it. `parse=Value` wraps them as they are.

    Raises `WrongTypeError` for a string, bytes, a mapping, or anything else that is neither
    iterable nor callable, and unless `parse` is a plain function.
    """
    kind = source_kind(frames.__class__)
    # What `asynccontextmanager` makes can be called, but only to decorate a function.
    is_function = callable(frames) and not isinstance(frames, AsyncContextDecorator)
    unreadable = kind is None and not is_function
    if unreadable or (kind == "sync" and isinstance(frames, (str, bytes, Mapping))):
        hint = ": put it in a list" if isinstance(frames, Frame) else ""
        hint = ": it is a flow already" if isinstance(frames, Flow) else hint
        raise WrongTypeError(
            "source() takes an iterable or an async iterable of frames, "
            f"not {describe_type(frames)}{hint}"
        )
    if parse is not None:
        check_plain_function("parse", parse, "pass parse=Value, and then use map_async()")
    name = name or (name_of(frames) if callable(frames) else None)
    return Flow(Site(SourceSpec(name, frames, parse)))


@overload
def run(
    a: Flow[A], b: Flow[B], /, *, grace: float = GRACE
) -> AbstractAsyncContextManager[tuple[Output[A], Output[B]]]: ...
@overload
def run(
    a: Flow[A], b: Flow[B], c: Flow[C], /, *, grace: float = GRACE
) -> AbstractAsyncContextManager[tuple[Output[A], Output[B], Output[C]]]: ...
@overload
def run(
    *flows: Flow[A], grace: float = GRACE
) -> AbstractAsyncContextManager[tuple[Output[A], ...]]: ...
def run(*flows: Flow, grace: float = GRACE) -> AbstractAsyncContextManager[tuple[Output[Any], ...]]:
    """Run several outputs of one graph: `async with run(a, b) as (out_a, out_b)`.

    Read them in separate tasks. A branch that is not being read stops its tee once it is full.

    Raises as `Flow.stream` does, and `UsageError` if no flow is given.
    """
    if not flows:
        raise UsageError("run() needs at least one flow")
    return RunningGraph([outlet_of("run()", flow) for flow in flows], None, grace, tuple)


def outlet_of(user: str, flow: object) -> Outlet:
    """The outlet that a flow wraps. Anything else raises a `WrongTypeError` naming `user`."""
    if not isinstance(flow, Flow):
        hint = "" if isinstance(flow, Stage) else ": wrap frames with source(...)"
        raise WrongTypeError(f"{user} takes a flow, not {type(flow).__name__}{hint}")
    return flow._outlet


def specs_of(stage: object) -> tuple[NodeSpec, ...]:
    """The nodes of a stage or an aiostream operator. Anything else raises `WrongTypeError`."""
    if isinstance(stage, Stage):
        return stage._node_specs
    if is_aiostream_operator(stage):
        return (TaskSpec("stage", "aiostream", partial(run_generator, stage)),)
    if isinstance(stage, Connection):
        raise WrongTypeError(
            "only a stage can follow `|`, not a connection: put the duplex itself there, or use "
            "`async with conn.stream(request) as frames` and then source(frames)"
        )
    advice = ": call it if it makes a stage, or wrap it in transform() or stage()"
    hint = advice if callable(stage) else ""
    raise WrongTypeError(f"only a stage can follow `|`, not {type(stage).__name__}{hint}")
