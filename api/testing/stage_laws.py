"""Checks that a stage obeys the laws listed in `laws.LAWS`."""

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import anyio
from msgspec.structs import replace

from frameweave.combinators import Flow, Stage, source
from frameweave.frames import (
    Abort,
    Cancel,
    Frame,
    Request,
    Text,
    Tick,
    TopologyScan,
    UsageError,
    new_id,
)

from .laws import checking_law, require
from .probes import Probe, settle

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


async def check_stage(
    stage: Stage | Callable[[Flow], Flow],
    frames: Sequence[Frame] | None = None,
    *,
    ordered: bool = True,
    limit: int = 5000,
    timeout: float = 30,
) -> None:
    """Raise `AssertionError`, naming the law, if a stage breaks one.

    Args:
        stage: a stage, or a function from a flow to a flow.
        frames: a short input that is valid for it, also when repeated. By default, some texts.
        ordered: false if the order of its output may differ from run to run.
        limit: how many frames it may take in while nothing is read from it.
        timeout: seconds for each check.

    Raises:
        UsageError: `frames` is empty.
    """
    sample: list[Frame] = [Text(str(n)) for n in range(20)] if frames is None else list(frames)
    if not sample:
        raise UsageError("check_stage() needs at least one frame")
    check = _StageChecks(stage, sample, ordered, limit)
    for law, run in (
        (6, check.keeps_no_state_between_runs),
        (2, check.loses_nothing_to_cancelled_receives),
        (1, check.stops_its_producer),
        (3, check.propagates_failure),
        (4, check.stops_when_left),
        (5, check.passes_control_frames),
    ):
        async with checking_law(law, timeout):
            await run()


def _without_ids(frame: Frame) -> str:
    """Ids differ from run to run, also those of frames and requests that a stage makes."""
    return _ID.sub("", repr(frame))


class _Tracer(dict[str, Any]):
    """Put in a frame's metadata. A weak reference to it shows whether the frame is still held."""


class _StageChecks:
    """One method for each check that `check_stage` runs. The first records the expected output."""

    def __init__(
        self, stage: Stage | Callable[[Flow], Flow], sample: list[Frame], ordered: bool, limit: int
    ) -> None:
        self._stage = stage
        self._sample = sample
        self._ordered = ordered
        self._limit = limit
        self._expected: list[str] = []

    def _flow(self, probe: Probe) -> Flow:
        flow = source(probe, name="probe")
        return flow | self._stage if isinstance(self._stage, Stage) else self._stage(flow)

    def _view(self, frames: Sequence[Frame]) -> list[str]:
        views = [_without_ids(frame) for frame in frames]
        return views if self._ordered else sorted(views)

    async def keeps_no_state_between_runs(self) -> None:
        self._expected = self._view(await self._flow(Probe(self._sample)).collect())
        again = self._view(await self._flow(Probe(self._sample)).collect())
        require(6, again == self._expected, "a second run of the same input gave other frames")

    async def loses_nothing_to_cancelled_receives(self) -> None:
        got = []
        async with self._flow(Probe(self._sample)).stream() as out:
            while True:
                with anyio.CancelScope() as scope:
                    scope.cancel()
                    got.append(await anext(out, None))
                got.append(await anext(out, None))
                if got[-1] is None:
                    break
        frames = [frame for frame in got if frame is not None]
        require(2, self._view(frames) == self._expected, "cancelled receives changed the output")

    async def stops_its_producer(self) -> None:
        tracers: list[weakref.ref[_Tracer]] = []

        def endless() -> Iterator[Frame]:
            while len(tracers) <= self._limit:
                for frame in self._sample:
                    tracers.append(weakref.ref(tracer := _Tracer()))
                    fresh = {"call_id": new_id()} if isinstance(frame, Request) else {}
                    yield replace(frame, id=new_id(), **fresh).with_metadata(tracer=tracer)

        probe = Probe(endless(), hang=True)
        async with self._flow(probe).stream(name="unread output") as out:
            await settle(lambda: probe.pulled)
            if probe.pulled <= self._limit:
                return
            # It took everything, which is right only for a stage that discards.
            edges = out.scan().edges
            held = sum(tracer() is not None for tracer in tracers)
            require(1, held <= self._limit / 2, f"it holds {held} frames that nobody is reading")
            blocked = any(edge.blocked for edge in edges if edge.target == "unread output")
            full = blocked and not any(edge.dropped for edge in edges)
            require(1, not full, f"it took {probe.pulled} frames while its own output was blocked")

    async def propagates_failure(self) -> None:
        failure, caught = ConnectionError("the probe failed on purpose"), None
        probe = Probe(self._sample, error=failure)
        async with self._flow(probe).stream() as out:
            try:
                async for _ in out:
                    pass
            except Exception as error:
                caught = error
        ended_early = caught is None and await self._ends_by_itself()
        require(
            3, caught is failure or ended_early, f"its input failed, and the reader got {caught!r}"
        )

    async def _ends_by_itself(self) -> bool:
        """Whether it ends, as `take` does, while its input is still open."""
        async with self._flow(Probe(self._sample, hang=True)).stream() as out:
            with anyio.move_on_after(1):
                async for _ in out:
                    pass
                return True
        return False

    async def stops_when_left(self) -> None:
        for passes in (0, 1, 10):
            probe = Probe(self._sample, hang=True)
            async with self._flow(probe).stream():
                for _ in range(passes):
                    await anyio.lowlevel.checkpoint()
            require(4, probe.closed, "the source was not closed")

    async def passes_control_frames(self) -> None:
        early: list[Frame] = [Tick(), Cancel(new_id()), TopologyScan()]
        late: list[Frame] = [Abort(stream_id=new_id())]
        got = await self._flow(Probe([*early, *self._sample, *late])).collect()
        seen = [frame.type for frame in got if frame.is_control]
        wanted = [frame.type for frame in (*early, *self._sample, *late) if frame.is_control]
        if seen != wanted and await self._ends_by_itself():
            wanted = wanted[: max(len(seen), len(early))]
        require(5, seen == wanted, f"{wanted} went in, and {seen} came out")
        after = got[[frame.type for frame in got].index("ABORT") :] if "ABORT" in seen else []
        asked = {frame.call_id for frame in self._sample if isinstance(frame, Request)}
        overtaken = any(isinstance(frame, Request) and frame.call_id in asked for frame in after)
        require(5, not overtaken, "an Abort overtook an earlier request")
