"""Flows and stages: descriptions that are joined with `|`, and run later."""

from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial

from frameweave.frames import Frame, UsageError, WrongTypeError

from ..engine.generators import is_aiostream_operator, run_generator
from ..engine.specs import NodeSpec, Outlet, Site, SourceSpec, name_of
from ..engine.worker import TaskSpec
from ..runtime.tasks import GRACE
from .runner import Output, RunningGraph, read_all

Frames = Iterable[Frame] | AsyncIterable[Frame]


class Stage:
    """Something that frames pass through. It holds no state, so many flows may share one."""

    def __init__(self, *specs: NodeSpec) -> None:
        self._node_specs = specs

    def __or__(self, stage: "Stage") -> "Stage":
        return Stage(*self._node_specs, *_checked(stage)._node_specs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {' | '.join(spec.name for spec in self._node_specs)}>"


class Flow:
    """A description of a stream of frames. Nothing runs until it is streamed or collected."""

    __slots__ = ("_outlet",)

    def __init__(self, site: Site, branch: int = 0) -> None:
        self._outlet = site, branch

    def pipe(self, *stages: Stage) -> "Flow":
        """Return a new flow that continues through these stages. `flow | stage` is the same.

        Raises `WrongTypeError` for anything but a stage or an aiostream pipe operator.
        """
        flow = self
        for stage in stages:
            for spec in _checked(stage)._node_specs:
                flow = Flow(Site(spec, (flow._outlet,)))
        return flow

    def __or__(self, stage: Stage) -> "Flow":
        return self.pipe(stage)

    def stream(
        self, *, name: str | None = None, grace: float = GRACE
    ) -> AbstractAsyncContextManager[Output]:
        """Run the flow for the length of an `async with` block, which owns every task.

        Args:
            name: what scans call the reader.
            grace: seconds that user code gets to clean up when the block is left.

        Raises:
            UsageError: on entering the block, if a branch is unread or read twice, or a one-shot
                source has been used. No task has started by then.
        """
        return RunningGraph([self._outlet], name, grace, next)

    async def collect(self) -> list[Frame]:
        """Run the flow to its end, and return every frame that came out.

        Raises the error that stopped the flow, if any, and what `stream` raises.
        """
        async with self.stream() as out:
            return await read_all(out)

    def __repr__(self) -> str:
        return f"<Flow ending in {self._outlet[0].spec.name}>"


def source(frames: Frames | Callable[[], Frames], *, name: str | None = None) -> Flow:
    """A flow of the frames in an iterable, an async iterable or an anyio receive stream.

    The flow closes it when it stops. A generator or a stream can be run only once; pass the
    function that makes one to get a flow that can be run again.

    Raises `WrongTypeError` for a string, bytes, a mapping, or anything else that is neither
    iterable nor callable.
    """
    readable = isinstance(frames, Iterable | AsyncIterable) or callable(frames)
    if not readable or isinstance(frames, str | bytes | Mapping):
        hint = ": put it in a list" if isinstance(frames, Frame) else ""
        hint = ": it is a flow already" if isinstance(frames, Flow) else hint
        raise WrongTypeError(
            "source() takes an iterable or an async iterable of frames, "
            f"not {type(frames).__name__}{hint}"
        )
    return Flow(Site(SourceSpec(name or (name_of(frames) if callable(frames) else None), frames)))


def run(*flows: Flow, grace: float = GRACE) -> AbstractAsyncContextManager[tuple[Output, ...]]:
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


def _checked(stage: object) -> Stage:
    if isinstance(stage, Stage):
        return stage
    if is_aiostream_operator(stage):
        return Stage(TaskSpec("stage", "aiostream", partial(run_generator, stage)))
    advice = ": call it if it makes a stage, or wrap it in transform() or stage()"
    hint = advice if callable(stage) else ""
    raise WrongTypeError(f"only a stage can follow `|`, not {type(stage).__name__}{hint}")
