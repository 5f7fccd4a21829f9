"""Barge-in beside pipecat: `python -m benchmarks.barge_in [ROUNDS]`.

A model streams sentences, a voice makes audio frames of each, and a speaker plays one every 20 ms.
After the fifth, the user interrupts with a new question. Both runtimes await the same functions.
"""

import asyncio
import sys
from dataclasses import dataclass
from statistics import median
from time import perf_counter

import frameweave as fw

SENTENCES, FRAMES_PER_SENTENCE = 20, 25
MODEL_SECONDS = VOICE_SECONDS = 0.01
PLAY_SECONDS = 0.02


async def model(question):
    await asyncio.sleep(MODEL_SECONDS)
    return [question] * SENTENCES


async def voice(sentence):
    await asyncio.sleep(VOICE_SECONDS)
    return [sentence] * FRAMES_PER_SENTENCE


class Speaker:
    """Plays frames, and notes what comes after the interruption."""

    def __init__(self):
        self.played = self.stale = 0
        self.interrupted_at = self.delay = None
        self.user_speaks, self.answered = asyncio.Event(), asyncio.Event()

    async def play(self, answer):
        self.played += 1
        if answer == "new" and self.delay is None:
            self.delay = perf_counter() - self.interrupted_at
            self.answered.set()
        self.stale += answer == "old" and self.interrupted_at is not None
        if self.played == 5:
            self.user_speaks.set()
        await asyncio.sleep(PLAY_SECONDS)

    async def converse(self, ask, interrupt):
        await ask("old")
        await self.user_speaks.wait()
        self.interrupted_at = perf_counter()
        await interrupt()
        await ask("new")
        await self.answered.wait()
        await asyncio.sleep(3 * PLAY_SECONDS)


async def with_frameweave(speaker):
    def staged(function):
        async def call(frame):
            return [fw.Text(text) for text in await function(frame.text) or ()]

        return fw.map_async(call)

    async def interrupt():
        out.interrupt("call")

    sender, receiver = fw.channel()
    flow = fw.source(receiver) | staged(model) | staged(voice) | staged(speaker.play)
    async with flow.stream() as out:
        await speaker.converse(lambda text: sender.send(fw.Text(text, stream_id="call")), interrupt)


async def with_pipecat(speaker):
    from loguru import logger

    logger.disable("pipecat")
    from pipecat.frames.frames import DataFrame, InterruptionFrame
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.frame_processor import FrameProcessor
    from pipecat.workers.runner import WorkerRunner

    @dataclass
    class Piece(DataFrame):
        text: str = ""

    class Staged(FrameProcessor):
        def __init__(self, function):
            super().__init__()
            self._function = function

        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if not isinstance(frame, Piece):
                await self.push_frame(frame, direction)
                return
            for text in await self._function(frame.text) or ():
                await self.push_frame(Piece(text), direction)

    pipeline = Pipeline([Staged(model), Staged(voice), Staged(speaker.play)])
    worker = PipelineWorker(
        pipeline, enable_rtvi=False, enable_turn_tracking=False, idle_timeout_secs=None
    )
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await speaker.converse(
        lambda text: worker.queue_frame(Piece(text)),
        lambda: worker.queue_frame(InterruptionFrame()),
    )
    await worker.cancel()
    await running


async def main(rounds):
    results = {with_frameweave: [], with_pipecat: []}
    for _ in range(rounds):
        for contender, speakers in results.items():
            speakers.append(speaker := Speaker())
            await asyncio.wait_for(contender(speaker), 60)
    print(f"The model and the voice take {(MODEL_SECONDS + VOICE_SECONDS) * 1000:g} ms")
    for contender, speakers in results.items():
        delays = sorted(speaker.delay * 1000 for speaker in speakers)
        print(
            f"{contender.__name__.removeprefix('with_'):10}  "
            f"{sum(speaker.stale for speaker in speakers)} stale frames, first new frame after "
            f"{median(delays):.1f} ms ({delays[0]:.1f} to {delays[-1]:.1f})"
        )


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 15))
