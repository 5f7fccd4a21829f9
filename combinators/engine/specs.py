"""Descriptions of the nodes of a flow. A spec holds no state: each execution makes its own."""

import sys
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import AsyncGeneratorType, GeneratorType
from typing import Any, ClassVar, Literal, Self

from anyio.streams.memory import MemoryObjectReceiveStream
from msgspec import Struct

from frameweave.frames import Frame, Receiver, WrongTypeError
from frameweave.frames.buffer import Overflow
from frameweave.frames.channel import buffer_of

from .interruption import Interruption

Result = Frame | list[Frame] | None
SourceKind = Literal["channel", "memory stream", "async", "sync"]


@lru_cache(maxsize=1024)
def _is_plumbing(module: str | None) -> bool:
    return module is not None and module.startswith(("frameweave.", "contextlib"))


class NodeSpec:
    """One node's description, with the place in the user's code where it was made."""

    __slots__ = ("file", "groups", "holds", "kind", "line", "name")

    def __init__(self, kind: str, name: str | None) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise WrongTypeError(f"name must be a string that is not empty, not {name!r}")
        self.kind = kind
        self.name = name or kind
        self.holds: Callable[[int], int] | None = None
        self.groups = 1
        # Looking at a frame is not free, and the two callers in between are always ours.
        frame: Any = sys._getframe(3)
        while frame is not None and _is_plumbing(frame.f_globals.get("__name__")):
            frame = frame.f_back
        self.file: str | None = None if frame is None else frame.f_code.co_filename
        self.line: int | None = None if frame is None else frame.f_lineno

    @property
    def origin(self) -> str | None:
        """The file and line at which the user's code made it."""
        return self.file and f"{self.file}:{self.line}"

    def holding(self, items: int, *, frames: int = 0, groups: int = 1) -> Self:
        """State for scans that it holds at most so many input items, and so many frames besides.

        `groups` is the most input items that one of its output items can be made of.
        """
        self.holds, self.groups = lambda width: items * width + frames, groups
        return self


def name_of(function: object) -> str | None:
    """A function's name, which tells more in a scan than the stage's kind. None for a lambda."""
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) and name.isidentifier() else None


def as_frames(result: Any) -> Sequence[Any]:
    """What a user's function returned (a frame, a list of frames or None), as a sequence."""
    if result is None:
        return ()
    return result if isinstance(result, list | tuple) else (result,)


def is_iterator(frames: object) -> bool:
    """Whether reading it uses it up, unlike a collection."""
    return hasattr(frames, "__next__") or hasattr(frames, "__anext__")


@lru_cache(maxsize=256)
def source_kind(cls: type) -> SourceKind | None:
    """How a source of this class is read, or None. Cached, since abstract classes check slowly."""
    if issubclass(cls, Receiver):
        return "channel"
    if issubclass(cls, MemoryObjectReceiveStream):
        return "memory stream"
    if issubclass(cls, AsyncIterable):
        return "async"
    return "sync" if issubclass(cls, Iterable) else None


def is_used_up(frames: Any) -> bool:
    """Whether it is a generator that has ended, or a closed channel. Others cannot tell."""
    cls: type = type(frames)
    if cls is AsyncGeneratorType:
        return frames.ag_frame is None
    if cls is GeneratorType:
        return frames.gi_frame is None
    return source_kind(cls) == "channel" and buffer_of(frames).closed


class SourceSpec(NodeSpec):
    """A source of frames: an iterable, or a function that returns one."""

    __slots__ = ("frames", "one_shot", "parse", "used")

    def __init__(
        self, name: str | None, frames: Any, parse: Callable[[Any], Any] | None = None
    ) -> None:
        NodeSpec.__init__(self, "source", name)
        self.frames = frames
        self.parse = parse
        self.one_shot = is_iterator(frames) and not isinstance(frames, type)
        self.used = False


class StepState:
    """The state of one synchronous stage in one execution of a flow.

    Neighbouring steps are fused into one generated loop. `code` is this step's share of it, and
    sees data frames only. In it, `$step` is this object and `$call` is its `call`.
    """

    __slots__ = ()

    code: ClassVar[str] = "frame = $call(frame)"

    effect: ClassVar[Literal["replace", "derive", "filter", "edit"]] = "replace"
    """What `code` leaves: any `Result` in `frame`; the same from user code, whose frames inherit
    the input's `stream_id`; a flag in `unwanted`; or a data frame."""

    timed: ClassVar[bool] = True
    """Whether it can be slow, as user code can, so that scans need to know how slow."""

    names: ClassVar[Mapping[str, Any]] = {}
    """The globals that `code` uses."""

    open_turns = 0
    late = 0

    def call(self, frame: Frame) -> Any:
        """Process one data frame."""
        raise NotImplementedError

    def control(self, frame: Frame) -> Result:
        """Return the frames to emit in place of a control frame."""
        return frame

    def finish(self) -> Sequence[Frame]:
        """Return the frames to emit when the input has ended cleanly."""
        return []

    def flush_on_error(self) -> list[Frame]:
        """Return the frames to emit before an upstream failure is passed on."""
        return []

    def interrupt(self, interruption: Interruption) -> None:
        """Drop one stream's held frames and state, as `Interruption` describes. Emits nothing."""


class FinalFrames(list[Frame]):
    """A step's last frames. Once they are emitted, everything upstream is stopped."""


class FusedSpec(NodeSpec):
    """A stage that never waits, and so is fused into the loop of the task before it."""

    __slots__ = ("make",)

    def __init__(self, kind: str, name: str | None, make: Callable[[], StepState]) -> None:
        NodeSpec.__init__(self, kind, name)
        self.make = make


class StatelessSpec(FusedSpec, StepState):
    """A fused stage that only calls a function. Having no state, it is every execution's step."""

    __slots__ = ("call",)

    def __init__(self, kind: str, name: str | None, function: Callable[[Any], object]) -> None:
        NodeSpec.__init__(self, kind, name)
        self.call = function  # type: ignore[method-assign, assignment]

    def make(self) -> StepState:
        """Return itself."""
        return self


class ForkSpec(NodeSpec):
    """Ends a task's chain with one buffer for each branch.

    Data frames go to every branch, or to the one that `choose` names. Control frames go to all.
    """

    def __init__(
        self,
        kind: str,
        name: str | None,
        buffers: Sequence[tuple[int, Overflow, int | None]],
        choose: Callable[[Frame], int] | None = None,
    ) -> None:
        super().__init__(kind, name)
        self.buffers = buffers
        self.choose = choose


class JoinSpec(NodeSpec):
    """Reads several buffers in turn. `gather` makes a step that each input passes first."""

    def __init__(self, name: str | None, gather: Callable[[], StepState] | None = None) -> None:
        super().__init__("join", name)
        self.gather = gather


class Site(Struct, eq=False):
    """One use of a spec in a graph. It is compared by identity, since a stage may be used twice.

    A stage reads one `branch` of the site `before` it. A join reads the outlets in `joined`.
    """

    spec: NodeSpec
    before: "Site | None" = None
    branch: int = 0
    joined: "tuple[Outlet, ...]" = ()

    __repr__ = object.__repr__  # The default would recurse through the whole graph.

    @property
    def inputs(self) -> "tuple[Outlet, ...]":
        """The outlets that it reads."""
        return self.joined if self.before is None else ((self.before, self.branch),)


Outlet = tuple[Site, int]
"""One output of a site, by its branch number. Only a fork has a branch other than 0."""
