"""`per_key`: a separate execution of a stage for each key."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypedDict, Unpack, overload

from frameweave.frames import Frame, Sender, UsageError
from frameweave.frames.buffer import CAPACITY
from frameweave.frames.channel import hold_open, release
from frameweave.frames.checks import check_choice, check_count, check_plain_function, check_seconds

from ..core.flow import (
    Answering,
    Batching,
    FixedStage,
    In,
    Out,
    Passing,
    Stage,
    Windowing,
    specs_of,
)
from ..engine.capacity import max_frames
from ..engine.graph import MAX_FUSED, Graph
from ..engine.specs import FusedSpec, NodeSpec, SourceSpec
from ..engine.worker import Ports, TaskSpec
from .key_runs import chained
from .key_scheduler import InlineKeys, KeyPlan, TaskKeys
from .windowing import KEY_OVERFLOWS, KeyOverflow

MAX_KEYS = 10_000


class _Options(TypedDict, total=False):
    idle: float | None
    max_keys: int
    overflow: KeyOverflow
    name: str | None


# A stage that takes any frame comes first, so that a lambda's argument is not taken for a `Frame`.
@overload
def per_key(
    stage: Passing[Frame, Out],
    *,
    key: Callable[[In], Hashable] | None = None,
    **options: Unpack[_Options],
) -> Passing[In, Out]: ...
@overload
def per_key(
    stage: Batching[Frame],
    *,
    key: Callable[[In], Hashable] | None = None,
    **options: Unpack[_Options],
) -> Batching[In]: ...
@overload
def per_key(
    stage: Passing[In, Out],
    *,
    key: Callable[[In], Hashable] | None = None,
    **options: Unpack[_Options],
) -> Passing[In, Out]: ...
@overload
def per_key(
    stage: Batching[In], *, key: Callable[[In], Hashable] | None = None, **options: Unpack[_Options]
) -> Batching[In]: ...
@overload
def per_key(
    stage: Windowing[In],
    *,
    key: Callable[[In], Hashable] | None = None,
    **options: Unpack[_Options],
) -> Windowing[In]: ...
@overload
def per_key(
    stage: Answering, *, key: Callable[[Any], Hashable] | None = None, **options: Unpack[_Options]
) -> Answering: ...
@overload
def per_key(
    stage: FixedStage[In, Out],
    *,
    key: Callable[[In], Hashable] | None = None,
    **options: Unpack[_Options],
) -> Stage[In, Out]: ...
def per_key(
    stage: Any,
    *,
    key: Callable[[Any], Hashable] | None = None,
    idle: float | None = None,
    max_keys: int = MAX_KEYS,
    overflow: KeyOverflow = "fail",
    name: str | None = None,
) -> Stage:
    """Run `stage` afresh for each key. A slow key holds up no other until its own buffer is full.

    Each key's frames keep their order. A frame that a run gives with no `stream_id` inherits that
    of the run's input, if all of it had the same. If a run ends by itself, as `take` does, its
    key's later frames are dropped. If one fails, the flow fails.

    A `Cancel` or an `Abort` goes through every run and then comes out once, and the frames that an
    `Abort` would end wait behind it. Other control frames pass by the runs.

    A duplex is opened for each key, with limits of its own. Any stage that waits costs tasks for
    each key, so prefer the `key` of `window`, or `accumulate`, where they will do.

    Args:
        key: gives a frame's key. By default it is the `stream_id`, and a stream's
            `Meta("type", "conversation-end")` is then the last frame of its run.
        idle: a key's input ends after this many seconds without a frame, and the key is forgotten.
        overflow: what a key past `max_keys` does. `"close_oldest"` ends the longest idle one.

    Raises:
        WrongTypeError, UsageError: an argument has the wrong type or is out of range, or `stage`
            has a `feedback` or a `record`.
        ProtocolError: from the flow, past `max_keys`, if `overflow` is `"fail"`.
    """
    specs = specs_of(stage)
    if key is not None:
        check_plain_function("key", key, "work the key out in an earlier map_async()")
    check_choice("overflow", overflow, KEY_OVERFLOWS)
    seconds = math.inf if idle is None else check_seconds("idle", idle)
    plan = KeyPlan(specs, key, seconds, check_count("max_keys", max_keys), overflow)
    for spec in specs:
        if spec.kind in ("feedback", "record"):
            raise UsageError(f"{spec.kind}() cannot run once for each key: put it after per_key()")
    senders = list(_senders(specs))
    inline = len(specs) <= MAX_FUSED and all(isinstance(spec, FusedSpec) for spec in specs)

    async def run(ports: Ports) -> None:
        for sender in senders:  # Else the first run to end would close it.
            hold_open(sender)
            ports.cleanup.callback(release, sender)
        await (InlineKeys if inline else TaskKeys)(plan, ports).run()

    outer = TaskSpec("per_key", name, run, subject=specs, writes_to=next(iter(senders), None))
    if (each := max_frames(Graph([chained(SourceSpec(None, ()), specs)]))) is not None:
        groups = math.prod(spec.groups for spec in specs)
        outer.holding(max_keys * (each + CAPACITY), groups=groups)
    return Stage(outer)


def _senders(specs: Sequence[NodeSpec]) -> Iterator[Sender]:
    for spec in specs:
        if isinstance(spec, TaskSpec) and spec.kind == "per_key":
            yield from _senders(spec.subject)
        elif isinstance(spec, TaskSpec) and spec.writes_to is not None:
            yield spec.writes_to
