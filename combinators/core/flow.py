"""Flows and stages: inert descriptions, joined with `|`."""

from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from frameweave.frames import Frame, WrongTypeError

from ..engine.specs import Part, Source, name_of
from ..runtime.tasks import GRACE

if TYPE_CHECKING:
    from .runner import Output

Frames = Iterable[Frame] | AsyncIterable[Frame]


class Stage:
    """Something that frames pass through. It holds no state, so many flows may share one."""

    def __init__(self, *parts: Part) -> None:
        self._parts = parts

    def __or__(self, stage: "Stage") -> "Stage":
        return Stage(*self._parts, *_checked(stage)._parts)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {' | '.join(part.name for part in self._parts)}>"


class Site:
    """One use of a part in a graph. The branches of a tee are flows that share a site."""

    __slots__ = ("inputs", "part")

    def __init__(self, part: Part, inputs: "tuple[Flow, ...]" = ()) -> None:
        self.part = part
        self.inputs = inputs


class Flow:
    """A description of a stream of frames. Nothing runs until it is streamed or collected."""

    __slots__ = ("_branch", "_site")

    def __init__(self, site: Site, branch: int = 0) -> None:
        self._site = site
        self._branch = branch

    def pipe(self, *stages: Stage) -> "Flow":
        """A new flow that goes on through these stages. `flow | stage` is the same."""
        flow = self
        for stage in stages:
            for part in _checked(stage)._parts:
                flow = Flow(Site(part, (flow,)))
        return flow

    def __or__(self, stage: Stage) -> "Flow":
        return self.pipe(stage)

    def stream(
        self, *, name: str | None = None, grace: float = GRACE
    ) -> "AbstractAsyncContextManager[Output]":
        """Run the flow for the length of an `async with` block, which owns every task.

        Args:
            name: what scans call the reader.
            grace: seconds that user code gets to clean up when the block is left.
        """
        from .runner import stream  # The runner is built on this module.

        return stream(self, name, grace)

    async def collect(self) -> list[Frame]:
        """Run the flow to its end, and return all that came out."""
        async with self.stream() as out:
            return await out._collect()

    def __repr__(self) -> str:
        return f"<Flow ending in {self._site.part.name}>"


def source(frames: Frames | Callable[[], Frames], *, name: str | None = None) -> Flow:
    """A flow of the frames in an iterable, an async iterable or an anyio receive stream.

    The flow closes it when it stops. A generator or a stream can be run only once; pass the
    function that makes one to get a flow that can be run again.
    """
    readable = isinstance(frames, Iterable | AsyncIterable) or callable(frames)
    if not readable or isinstance(frames, str | bytes | Mapping):
        hint = ": put it in a list" if isinstance(frames, Frame) else ""
        hint = ": it is a flow already" if isinstance(frames, Flow) else hint
        raise WrongTypeError(
            "source() takes an iterable or an async iterable of frames, "
            f"not {type(frames).__name__}{hint}"
        )
    return Flow(Site(Source(name or (name_of(frames) if callable(frames) else None), frames)))


def check_flow(user: str, flow: object) -> Flow:
    if not isinstance(flow, Flow):
        hint = "" if isinstance(flow, Stage) else ": wrap frames with source(...)"
        raise WrongTypeError(f"{user} takes a flow, not {type(flow).__name__}{hint}")
    return flow


def _checked(stage: Any) -> Stage:
    if getattr(stage, "__module__", None) == "aiostream.core" and callable(stage):
        from ..stages.custom import stage as wrap  # That module is built on this one.

        return wrap(stage, name="aiostream")
    if not isinstance(stage, Stage):
        hint = (
            ": call it if it makes a stage, or wrap it in transform() or stage()"
            if callable(stage)
            else ""
        )
        raise WrongTypeError(f"only a stage can follow `|`, not {type(stage).__name__}{hint}")
    return stage
