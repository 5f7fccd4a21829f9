"""The same work in pipecat and LangGraph, each imported only if it is installed."""

import asyncio
import os
from dataclasses import dataclass
from functools import cache
from time import process_time
from typing import Any, TypedDict

from . import work


@cache
def _pipecat():
    from loguru import logger

    logger.disable("pipecat")
    from pipecat.frames.frames import DataFrame
    from pipecat.processors.frame_processor import FrameProcessor

    @dataclass
    class Carrier(DataFrame):
        frame: Any = None

    class Apply(FrameProcessor):
        def __init__(self, step):
            super().__init__()
            self._step = step

        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, Carrier):
                frame.frame = self._step(frame.frame)
                if frame.frame is None:
                    return
            await self.push_frame(frame, direction)

    return Carrier, Apply


async def _run_pipecat(frames, processors):
    """Timed from the first frame queued to the last one out, so start-up is not counted."""
    from pipecat.frames.frames import EndFrame
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.workers.runner import WorkerRunner

    carrier, apply = _pipecat()
    out, times, started = [], [0, 0], asyncio.Event()

    def sink(frame):
        out.append(frame)
        times[1] = process_time()

    worker = PipelineWorker(
        Pipeline([*processors, apply(sink)]),
        enable_rtvi=False,
        enable_turn_tracking=False,
        idle_timeout_secs=None,
    )

    @worker.event_handler("on_pipeline_started")
    async def on_started(*_):
        started.set()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await started.wait()
    times[0] = process_time()
    async for frame in work.produce(frames):
        await worker.queue_frame(carrier(frame))
    await worker.queue_frame(EndFrame())
    await running
    return out, times[1] - times[0]


async def pipecat_chain(frames):
    _, apply = _pipecat()
    return await _run_pipecat(frames, [apply(step) for step in work.chain_steps()])


async def pipecat_diamond(frames):
    _, apply = _pipecat()
    from pipecat.pipeline.parallel_pipeline import ParallelPipeline

    split = ParallelPipeline([apply(work.unchanged)], [apply(work.unchanged)])
    tail = [apply(work.only(work.first_sight())), apply(work.restamp)]
    return await _run_pipecat(frames, [split, *tail])


class _State(TypedDict):
    frames: Any
    steps: Any


@cache
def _langgraph():
    """One node that does all the work and streams each result: LangGraph at its quickest."""
    os.environ["LANGSMITH_TRACING"] = "false"
    from langgraph.config import get_stream_writer
    from langgraph.graph import StateGraph

    async def node(state):
        write, steps = get_stream_writer(), state["steps"]
        async for frame in state["frames"]:
            for step in steps:
                if (frame := step(frame)) is None:
                    break
            else:
                write(frame)

    return StateGraph(_State).add_node(node).set_entry_point("node").compile()


def langgraph_stream(frames, steps):
    return _langgraph().astream({"frames": frames, "steps": steps}, stream_mode="custom")
