"""Conversations, calls and writes that run side by side, each checking what it gets back."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial

import frameweave as fw
from frameweave import Abort, Cancel, End, Message, ModelCall, ModelResult, Start, Text
from frameweave.harness.models import model_calls

from .parts import STALL, Mark, document, make_agent, make_model, misbehave, phrase, require
from .voice import voice_line
from .web import web_app

# Far longer than any timeout, so reaching it means that something will never be answered.
PATIENCE = 60


class PlannedError(Exception):
    """A source failed because it was told to."""


class Host:
    def __init__(self, rng, store):
        self.rng = rng
        self.store = store
        self.agent = make_agent(rng, store)
        self.critic = make_model(rng, tools=False)
        self.counts = Counter()
        self.running = True

    async def run(self, conversations):
        await self.store.put([document(self.rng, n) for n in range(40)])
        async with (
            self.agent.open() as shared,
            voice_line(self.rng, self.counts) as speak,
            web_app(self.rng, self.counts, self.store) as visit,
            asyncio.TaskGroup() as group,
        ):
            for work in (self._conversation, partial(self._call, shared), speak, visit):
                for n in range(conversations):
                    group.create_task(self._repeat(work, n))
            group.create_task(self._keep_ledger())

    async def _repeat(self, work, client):
        """Run the work again and again, and cancel one run in five at a random moment."""
        number = 0
        while self.running:
            number += 1
            task = asyncio.create_task(work(f"{client}-{number}"))
            if self.rng.random() < 0.2:
                asyncio.get_running_loop().call_later(self.rng.random() ** 3 / 5, task.cancel)
            done, _ = await asyncio.wait([task], timeout=PATIENCE)
            require(done, f"client {client} is still waiting after {PATIENCE} s")
            if task.cancelled():
                self.counts["callers cancelled"] += 1
            else:
                task.result()

    async def _call(self, connection, name):
        request = ModelCall((Message("user", phrase(self.rng)),), stream_id=name)
        if self.rng.random() < 0.1:
            asyncio.get_running_loop().call_later(0.005, connection.cancel, request.call_id)
        reply = await connection.call(request, timeout=self.rng.choice([0.01, STALL, None]))
        require(reply.call_id == request.call_id, "a reply went to the wrong caller")
        self._check_reply(reply, name)
        if self.rng.random() < 0.02:
            str(connection.scan())

    def _check_reply(self, reply, name):
        self.counts[f"replies: {reply.error.code if reply.error else 'ok'}"] += 1
        require(reply.error or reply.value.content == f"for {name}", "a reply has another's text")

    async def _conversation(self, name):
        """One flow: each turn goes to the agent and, through the bumper, to a second model."""
        rng, asked, sent = self.rng, ([], []), []
        fails, leaves = rng.random() < 0.15, rng.random() < 0.15

        def note(calls):
            return fw.tap(
                lambda frame: isinstance(frame, ModelCall) and calls.append(frame.call_id)
            )

        talk, reflect = fw.tee(fw.source(self._speak(name, asked[0], sent, fails)), capacity=2)
        talk |= fw.last_turns(3) | model_calls() | note(asked[0]) | self.agent | fw.stamp()
        reflect |= fw.bumper() | model_calls() | note(asked[1]) | self.critic
        async with fw.run(talk | fw.buffer(4), reflect) as outs, asyncio.TaskGroup() as group:
            readers = [group.create_task(self._read(out, leaves)) for out in outs]
        if leaves:
            self.counts["conversations left early"] += 1
            return
        for reader, calls in zip(readers, asked, strict=True):
            frames, failed = reader.result()
            require(failed == fails, "a failure was lost or made up")
            replies = [frame for frame in frames if isinstance(frame, ModelResult)]
            require(len(calls) == len(sent), "a turn was lost")
            require(sorted(r.call_id for r in replies) == sorted(calls), "not one reply a call")
            for reply in replies:
                self._check_reply(reply, name)
        marks = [frame.number for frame in readers[0].result()[0] if isinstance(frame, Mark)]
        require(marks == sent, "a frame was lost or moved")
        self.counts["conversations failed" if fails else "conversations finished"] += 1

    async def _speak(self, name, calls, sent, fails):
        for number in range(self.rng.randint(1, 5)):
            yield Start(stream_id=name)
            yield Text(phrase(self.rng), "user", stream_id=name)
            yield End(stream_id=name)
            yield Mark(number, stream_id=name)
            sent.append(number)
            await asyncio.sleep(self.rng.random() / 100)
            if calls and self.rng.random() < 0.2:
                yield self.rng.choice([Cancel(calls[-1]), Abort(stream_id=name)])
        if fails:
            raise PlannedError

    async def _read(self, out, leaves):
        frames = []
        try:
            while not (leaves and self.rng.random() < 0.2):
                with suppress(TimeoutError):
                    frames.append(await asyncio.wait_for(anext(out), self.rng.random() / 20))
                if self.rng.random() < 0.01:
                    await asyncio.sleep(STALL)
                    str(out.scan())
        except (StopAsyncIteration, PlannedError) as ending:
            return frames, isinstance(ending, PlannedError)
        await out.aclose()
        return frames, False

    async def _keep_ledger(self):
        """One flow for the whole run, which rewrites the documents that the tools are reading."""
        sent = 0

        async def marks():
            nonlocal sent
            while self.running:
                yield Mark(sent)
                sent += 1

        async def write(mark):
            await misbehave(self.rng)
            if mark.number % 20 == 0:
                await self.store.put([document(self.rng, self.rng.randrange(40))])
                await self.store.memory.for_tenant("soak").write("last", mark.number)
            return mark

        retry = fw.Backoff(attempts=50, delay=0, on=ConnectionError)
        flow = fw.join(fw.tee(fw.source(marks), capacity=8)) | fw.deduplicate(1000)
        async with (flow | fw.map_async(write, 8, retry=retry)).stream() as out:
            async for mark in out:
                require(mark.number == self.counts["ledger frames"], "a frame was lost or moved")
                self.counts["ledger frames"] += 1
        require(sent == self.counts["ledger frames"], "frames were lost at the end")
