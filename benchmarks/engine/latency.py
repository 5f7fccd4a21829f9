"""Workloads in which frames come one at a time. Each contender returns seconds and its output."""

import asyncio
import gc
import tracemalloc
from functools import partial
from statistics import median, quantiles
from time import perf_counter

import aiostream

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
    "aiostream": _tokens_aiostream,
    "asyncio.Queue": partial(_tokens_by_hand, handmade.queues),
    "anyio streams": partial(_tokens_by_hand, handmade.streams),
    "langgraph": _tokens_langgraph,
}


async def token_streams(contender, streams, tokens, gap, *, weigh=False):
    """Seconds from when each token was due to when it was read, and bytes for each waiting flow.

    Counting from when it was due includes the time that an overloaded loop kept its source waiting.
    """
    delays, go, all_waiting, waiting = [], asyncio.Event(), asyncio.Event(), []

    async def speak(number):
        waiting.append(None)
        if len(waiting) == streams:
            all_waiting.set()
        await go.wait()
        for n in range(tokens):
            due = began + gap * (n + number / streams)
            await asyncio.sleep(due - perf_counter())
            yield fw.Text("token", "user", metadata={"due": due})

    def arrive(frame):
        delays.append(perf_counter() - frame.metadata["due"])

    gc.collect()
    if weigh:
        tracemalloc.start()
    async with asyncio.TaskGroup() as group:
        for number in range(streams):
            group.create_task(contender(speak(number), arrive))
        await all_waiting.wait()
        await asyncio.sleep(0.05)
        size = tracemalloc.get_traced_memory()[0] / streams
        tracemalloc.stop()
        gc.collect()
        began = perf_counter() + 0.1
        go.set()
    if len(delays) != streams * tokens:
        raise SystemExit("tokens were lost")
    return median(delays), quantiles(delays, n=100)[98], size
