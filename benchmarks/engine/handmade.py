"""Pipelines as people write them by hand: a task for each stage, or one task for them all."""

import asyncio
from contextlib import asynccontextmanager

import anyio

from .work import CAPACITY


class Pipes:
    """Builds a pipeline of `(put, get)` pipes, in which None is the end."""

    def __init__(self, group, make_pipe):
        self._group = group
        self.pipe = make_pipe

    def feed(self, frames, count=1):
        pipes = [self.pipe() for _ in range(count)]
        puts = [put for put, _ in pipes]

        async def run():
            async for frame in frames:
                for put in puts:
                    await put(frame)
            for put in puts:
                await put(None)

        self._group.create_task(run())
        return [get for _, get in pipes]

    def through(self, get, steps):
        for step in steps:
            put, onward = self.pipe()
            self._group.create_task(_stage(get, step, put))
            get = onward
        return get

    def merge(self, gets):
        put, onward = self.pipe()
        left = len(gets)

        async def run(get):
            nonlocal left
            while (frame := await get()) is not None:
                await put(frame)
            left -= 1
            if not left:
                await put(None)

        for get in gets:
            self._group.create_task(run(get))
        return onward


async def _stage(get, step, put):
    while (frame := await get()) is not None:
        if (frame := step(frame)) is not None:
            await put(frame)
    await put(None)


@asynccontextmanager
async def one_task(work):
    """frameweave's own shape: `work(put)` runs every stage in one task, ahead of one queue."""
    queue = asyncio.Queue(CAPACITY)

    async def run():
        await work(queue.put)
        await queue.put(None)

    task = asyncio.create_task(run())
    yield queue.get
    await task


async def drain(get):
    frames = []
    while (frame := await get()) is not None:
        frames.append(frame)
    return frames


@asynccontextmanager
async def queues():
    def pipe():
        queue = asyncio.Queue(CAPACITY)
        return queue.put, queue.get

    async with asyncio.TaskGroup() as group:
        yield Pipes(group, pipe)


@asynccontextmanager
async def streams():
    ends = []

    def pipe():
        ends.extend(anyio.create_memory_object_stream(CAPACITY))
        return ends[-2].send, ends[-1].receive

    async with asyncio.TaskGroup() as group:
        yield Pipes(group, pipe)
    for end in ends:
        end.close()
