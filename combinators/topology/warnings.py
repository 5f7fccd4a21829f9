"""Findings about one node or worker: failures, drops, open turns and event loop blocking."""

from collections.abc import Iterator

from ..engine.nodes import GraphNode, channel_of
from ..engine.specs import ForkSpec, SourceSpec
from ..engine.worker import ChainWorker, TaskSpec
from ..runtime.tasks import BLOCKING
from .render.formatting import count, duration, listing, made
from .render.records import Finding


def notes_on(node: GraphNode, worker: ChainWorker | None) -> Iterator[Finding]:
    """Yield findings for a node's failure, dropped frames and open turns."""
    subject = made(node.name, node.spec.origin)
    if node.failure is not None:
        # Only the error's type: its message may quote a frame.
        error = type(node.failure).__name__
        advice = "The reader gets the error after the frames that came before it."
        yield Finding("failed", (node.name,), f"{subject} raised {error}. {advice}")
    yield from _drops(node)
    if node.step is not None and node.step.late:
        yield Finding(
            "late_frames",
            (node.name,),
            f"{subject} has left out {count(node.step.late, 'frame')} that came too late for any "
            "window. Raise its lateness to wait longer for them.",
        )
    if turns := _open_turns(node, worker):
        yield Finding(
            "open_turns",
            (node.name,),
            f"{subject} has {count(turns, 'open turn')}. If frames are missing after it, check "
            "that each Start is followed by an End with the same stream_id.",
        )


def _drops(node: GraphNode) -> Iterator[Finding]:
    advice = "Make it faster, raise the capacity, or use overflow='block'."
    if (channel := channel_of(node)) is not None and channel.dropped:
        yield Finding(
            "drops",
            (node.name,),
            f"{made(node.name, node.spec.origin)} did not keep up, so its channel has dropped "
            f"{count(channel.dropped, 'frame')}. {advice}",
        )
    for link in node.inputs:
        if link.buffer and link.buffer.dropped and not link.back:
            source = link.source
            yield Finding(
                "drops",
                (node.name, source.name),
                f"{node.name!r} did not keep up, so {made(source.name, source.spec.origin)} has "
                f"dropped {count(link.buffer.dropped, 'frame')} meant for it. {advice}",
            )


def _open_turns(node: GraphNode, worker: ChainWorker | None) -> int:
    if worker is None or worker.phase != "running":
        return 0
    if worker.merge is not None and node is worker.chain.head:
        return sum(step.open_turns for step in worker.merge.gatherers.values())
    return node.step.open_turns if node.step else 0


def long_holds(worker: ChainWorker) -> Iterator[Finding]:
    """Yield findings for the nodes of this worker that have blocked the event loop."""
    chain, head = worker.chain, worker.chain.head
    if head.meter.longest > BLOCKING:
        yield blocking(head.name, head.spec.origin, head.meter.longest)
    if chain.longest <= BLOCKING:
        return
    steps = [node for node in chain.nodes if node.step and node.step.timed]
    if sum(node.longest for node in steps) > chain.longest / 2:
        worst = max(node.longest for node in steps)
        for node in steps:
            if node.longest > min(BLOCKING, worst / 2):
                yield blocking(node.name, node.spec.origin, node.longest)
        return
    suspects = [node for node in chain.members() if _runs_untimed_code(node)]
    suspects += steps if chain.unexplained else []
    if len(suspects) == 1:
        yield blocking(suspects[0].name, suspects[0].spec.origin, chain.longest)
    elif suspects:
        yield Finding(
            "blocking",
            tuple(node.name for node in suspects),
            f"One of {listing([made(node.name, node.spec.origin) for node in suspects])} blocked "
            f"the event loop for {duration(chain.longest)}. Move blocking work to a thread. If it "
            "happens again in a stage, a scan will say which.",
        )


def _runs_untimed_code(node: GraphNode) -> bool:
    spec = node.spec
    if isinstance(spec, SourceSpec):
        return not isinstance(spec.frames, list | tuple) and channel_of(node) is None
    if isinstance(spec, ForkSpec):
        return spec.choose is not None
    return isinstance(spec, TaskSpec) and spec.kind in ("map_async", "stage", "feedback")


def blocking(name: str, origin: str | None, seconds: float, tool: str | None = None) -> Finding:
    """The finding for one node, or a tool in it, that blocked the event loop for `seconds`."""
    subject = made(name, origin) if tool is None else f"{tool!r} in {made(name, origin)}"
    return Finding(
        "blocking",
        (name,),
        f"{subject} blocked the event loop for {duration(seconds)}, and every other "
        "task waited. Move that work to a thread, as with anyio.to_thread.run_sync().",
    )
