"""One flow for the whole run, with keyed stages and windows, whose callers barge in."""

import asyncio
from contextlib import asynccontextmanager
from itertools import count

import frameweave as fw

from .parts import Mark, misbehave, require

WORDS = 12


@asynccontextmanager
async def voice_line(rng, counts):
    """Yields `speak(name)`, which asks for answers until it has heard one to its end."""

    async def answer(question):
        for word in range(WORDS):
            await asyncio.sleep(rng.random() / 500)
            yield Mark(question.number + word)

    async def say(word):
        await misbehave(rng)
        return word

    microphone, questions = fw.channel()
    voice = fw.map_async(say, 4, retry=fw.Backoff(attempts=50, delay=0, on=ConnectionError))
    flow = fw.source(questions) | fw.flat_map(answer, 8) | fw.per_key(voice, idle=0.5)
    async with (flow | fw.window(0.01)).stream() as out, asyncio.TaskGroup() as group:
        callers = Callers(rng, counts, microphone, out)
        group.create_task(callers.listen())
        with microphone:
            yield callers.speak


class Callers:
    def __init__(self, rng, counts, microphone, out):
        self.rng, self.counts, self.microphone, self.out = rng, counts, microphone, out
        self.heard = {}

    async def listen(self):
        async for window in self.out:
            self.counts["windows"] += 1
            require(window.key in self.heard, "a frame came after its stream's last interruption")
            self.heard[window.key] += (word.number for word in window.frames)

    async def speak(self, name):
        try:
            for first in count(0, WORDS):
                if await self._hear_answer(name, first):
                    self.counts["answers heard"] += 1
                    return
                self.out.interrupt(name)
                self.counts["barge-ins"] += 1
        finally:
            self.out.interrupt(name)
            del self.heard[name]

    async def _hear_answer(self, name, first):
        """Listen to a random part of an answer, and return whether that was all of it."""
        words = self.heard[name] = []
        expected = list(range(first, first + WORDS))
        enough = min(self.rng.randint(1, 2 * WORDS), WORDS)
        await self.microphone.send(Mark(first, stream_id=name))
        while len(words) < enough:
            await asyncio.sleep(self.rng.random() / 100)
            require(words == expected[: len(words)], "a frame was stale, lost or moved")
        return words == expected
