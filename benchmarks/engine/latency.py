"""Workloads in which frames come one at a time. Each contender returns seconds and its output."""

import asyncio
import gc
import tracemalloc
from collections import deque
from contextlib import asynccontextmanager
from functools import partial
from statistics import median, quantiles
from time import perf_counter

import aiostream
import streamable

import frameweave as fw
from frameweave.tools import ToolRouter

from . import frameworks, handmade, throughput, work


async def _time_lone_frames(frames, put, get):
    delays, out = [], []

    async def read():
        for _ in frames:
            out.append(await get())
            delays.append(perf_counter() - sent)
            arrived.set()

    reader = asyncio.create_task(read())
    for frame in frames:
        await asyncio.sleep(0.001)
        arrived, sent = asyncio.Event(), perf_counter()
        await put(frame)
        await arrived.wait()
    await reader
    return out, median(delays) * len(frames)


async def _lone_ours(frames):
    sender, receiver = fw.channel()
    async with (fw.source(receiver) | fw.transform(work.shout)).stream() as out:
        return await _time_lone_frames(frames, sender.send, out.receive)


async def _lone_by_hand(kind, frames):
    async with kind() as pipes:
        put, get = pipes.pipe()
        result = await _time_lone_frames(frames, put, pipes.through(get, [work.shout]))
        await put(None)
    return result


LONE_FRAME = {
    "frameweave": _lone_ours,
    "anyio streams": partial(_lone_by_hand, handmade.streams),
    "asyncio.Queue": partial(_lone_by_hand, handmade.queues),
}


async def echo(text: str) -> str:
    """Give the text back."""
    return text


async def _call_ours(frames):
    async with ToolRouter([echo]).open() as conn:
        return [(await conn.call(fw.ToolCall("echo", {"text": f.text}))).value for f in frames]


async def _call_by_hand(kind, frames):
    """The same frames go each way, with no routing, checking, limit or cancelling."""

    def answer(call):
        return fw.ToolResult(call.call_id, call.arguments["text"])

    out = []
    async with kind() as pipes:
        put, get = pipes.pipe()
        reply = pipes.through(get, [answer])
        for frame in frames:
            await put(fw.ToolCall("echo", {"text": frame.text}))
            out.append((await reply()).value)
        await put(None)
    return out


CALL = {
    "frameweave": _call_ours,
    "anyio streams": partial(_call_by_hand, handmade.streams),
    "asyncio.Queue": partial(_call_by_hand, handmade.queues),
}


async def _one_flow_each(contender, frames):
    return [each for frame in frames for each in await contender([frame])]


START = {
    name: partial(_one_flow_each, throughput.CHAIN[name])
    for name in (
        "frameweave",
        "one task",
        "streamable",
        "aiostream",
        "asyncio.Queue",
        "anyio streams",
        "langgraph",
    )
}


async def _tokens_ours(tokens, arrive):
    async with (
        fw.source(tokens) | fw.keep(work.wanted) | fw.transform(work.shout)
    ).stream() as out:
        async for frame in out:
            arrive(frame)


async def _tokens_by_hand(kind, tokens, arrive):
    async with kind() as pipes:
        get = pipes.through(*pipes.feed(tokens), [work.only(work.wanted), work.shout])
        while (frame := await get()) is not None:
            arrive(frame)


async def _tokens_one_task(tokens, arrive):
    async def stages(put):
        async for frame in tokens:
            if work.wanted(frame):
                await put(work.shout(frame))

    async with handmade.one_task(stages) as get:
        while (frame := await get()) is not None:
            arrive(frame)


async def _tokens_streamable(tokens, arrive):
    async for frame in streamable.stream(tokens).filter(work.wanted).map(work.shout):
        arrive(frame)


async def _tokens_aiostream(tokens, arrive):
    pipe = aiostream.pipe
    stream = aiostream.stream.iterate(tokens) | pipe.filter(work.wanted) | pipe.map(work.shout)
    async with stream.stream() as out:
        async for frame in out:
            arrive(frame)


async def _tokens_langgraph(tokens, arrive):
    async for frame in frameworks.langgraph_stream(tokens, [work.only(work.wanted), work.shout]):
        arrive(frame)


TOKEN_STREAMS = {
    "frameweave": _tokens_ours,
    "one task": _tokens_one_task,
    "streamable": _tokens_streamable,
    "aiostream": _tokens_aiostream,
    "asyncio.Queue": partial(_tokens_by_hand, handmade.queues),
    "anyio streams": partial(_tokens_by_hand, handmade.streams),
    "langgraph": _tokens_langgraph,
}


class _Speakers:
    """Flows whose sources each wait to be handed a token. No timer is involved."""

    def __init__(self):
        self._loop = asyncio.get_running_loop()
        self._asking = deque()
        self._unread, self._all_read = 0, None
        self.texts = []

    @asynccontextmanager
    async def running(self, contender, streams):
        async with asyncio.TaskGroup() as group:
            for _ in range(streams):
                group.create_task(contender(self._speak(), self._arrive))
            await self._until_asking(streams)
            yield
            await self._until_asking(streams)
            while self._asking:
                self._asking.popleft().set_result(None)

    async def say(self, count):
        """Hand a token to each of the flows that have waited longest, and wait until it is read."""
        await self._until_asking(count)
        self._unread, self._all_read = count, self._loop.create_future()
        for _ in range(count):
            self._asking.popleft().set_result("token")
        await self._all_read

    async def _until_asking(self, count):
        while len(self._asking) < count:  # noqa: ASYNC110  It takes a pass or two of the loop.
            await asyncio.sleep(0)

    async def _speak(self):
        while True:
            self._asking.append(asked := self._loop.create_future())
            if (text := await asked) is None:
                return
            yield fw.Text(text, "user")

    def _arrive(self, frame):
        self.texts.append(frame.text)
        self._unread -= 1
        if not self._unread:
            self._all_read.set_result(None)


async def _paced(contender, frames):
    """As many tokens as there are frames, 20 for each flow, with up to ten on their way at once."""
    speakers, streams = _Speakers(), len(frames) // 20
    at_once = min(10, streams)
    async with speakers.running(contender, streams):
        for _ in range(len(frames) // at_once):
            await speakers.say(at_once)
    return speakers.texts


PACED = {name: partial(_paced, contender) for name, contender in TOKEN_STREAMS.items()}


async def weigh(contender, streams):
    """Bytes for each open flow once its first token has passed, since much is made on first use."""
    speakers = _Speakers()
    gc.collect()
    tracemalloc.start()
    async with speakers.running(contender, streams):
        await speakers.say(streams)
        speakers.texts.clear()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    return size / streams


async def token_streams(contender, streams, tokens, gap, *, cold=False):
    """The median and the p99 of the seconds from when each token was due to when it was read.

    Counting from when it was due includes the time that an overloaded loop kept its source waiting.
    Each flow stops after its last token. A `cold` one is not opened until its first is due.
    """
    delays, go = [], asyncio.Event()

    async def until_due(number, token):
        await go.wait()
        due = began + gap * (token + number / streams)
        await asyncio.sleep(due - perf_counter())
        return due

    async def speak(number):
        for token in range(tokens):
            yield fw.Text("token", "user", metadata={"due": await until_due(number, token)})

    async def flow(number):
        if cold:
            await until_due(number, 0)
        await contender(speak(number), arrive)

    def arrive(frame):
        delays.append(perf_counter() - frame.metadata["due"])

    async with asyncio.TaskGroup() as group:
        for number in range(streams):
            group.create_task(flow(number))
        for _ in range(50):  # Enough passes of the loop for any contender to open.
            await asyncio.sleep(0.001)
        gc.collect()
        began = perf_counter() + 0.1
        go.set()
    if len(delays) != streams * tokens:
        raise SystemExit("tokens were lost")
    return median(delays), quantiles(delays, n=100)[98]
